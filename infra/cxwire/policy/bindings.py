"""The grants that a resource makes, for every IAM type of pulumi-gcp."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cxwire.policy.names import ProjectIds, iam_target
from cxwire.policy.registered import Registered
from cxwire.policy.unknown import UNKNOWN
from cxwire.wiring import Grant, ProjectNumber, Resource

IAM_KIND = re.compile(r"(?P<family>\w+\.\w*?)(?:Iam|IAM)(?P<form>Member|Binding|Policy)")


@dataclass(frozen=True, kw_only=True)
class Binding:
    """One member holding one role on one resource. `project` is as `iam_target` gives it."""

    resource: str
    role: str
    member: str
    condition: str | None
    project: str | None

    @property
    def subject(self) -> str:
        condition = f" if {self.condition}" if self.condition else ""
        return f"{self.role} for {self.member} on {self.resource}{condition}"


def wanted(grant: Grant) -> Binding:
    resource, role, member, condition = grant.key
    return Binding(
        resource=resource,
        role=role,
        member=member,
        condition=condition or None,
        project=grant.resource.project,
    )


def bindings_of(resource: Registered, ids: ProjectIds) -> list[Binding]:
    if not (iam := IAM_KIND.fullmatch(resource.kind)):
        return []
    target, project = iam_target(resource, iam["family"], ids)
    return [
        Binding(
            resource=target,
            role=str(entry.get("role")),
            member=_as_iam_spells_it(str(member), ids),
            condition=_expression(entry.get("condition")),
            project=project,
        )
        for entry in _entries(resource, iam["form"])
        for member in ([UNKNOWN] if entry.get("members") == UNKNOWN else entry.get("members") or [])
    ]


def made_early(resource: Registered, ids: ProjectIds) -> list[Binding]:
    """The grant that a `Bindable` makes ahead of its member resource, and so must be judged ahead of it."""
    if resource.kind != "cxwire.Bindable" or not isinstance(record := resource.get("grant"), dict):
        return []
    on, member = Resource(**record["resource"]), _as_iam_spells_it(record["member"], ids)
    condition = _expression(record.get("condition"))
    return [
        Binding(
            resource=on.full_name, role=record["role"], member=member, condition=condition, project=on.project
        )
    ]


def _entries(resource: Registered, form: str) -> Iterator[Any]:
    """In the shape of an IAM policy's bindings."""
    if form == "Member":
        yield {**resource.inputs, "members": [resource.get("member")]}
    elif form == "Binding":
        yield resource.inputs
    else:
        try:
            yield from [dict(each) for each in json.loads(resource.get("policyData")).get("bindings") or []]
        except (ValueError, TypeError, AttributeError):
            yield {"role": UNKNOWN, "members": UNKNOWN}


def _expression(condition: Any) -> str | None:
    expression = condition.get("expression") if isinstance(condition, dict) else condition
    return str(expression) if expression else None


def _as_iam_spells_it(member: str, ids: ProjectIds) -> str:
    for number, project in ids.items() if "<project-number:" in member else ():
        member = member.replace(str(ProjectNumber(project)), number)
    kind, _, address = member.partition(":")
    return f"{kind}:{address.lower()}" if kind in ("user", "group", "serviceAccount", "domain") else member
