"""What a registered resource grants and owns in Google Cloud.

Pulumi accepts several spellings of one name. Each becomes one subject here, which rules compare, findings
show and waivers repeat.
"""

import importlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cxwire.policy.registered import TOOL_KINDS, Registered
from cxwire.policy.unknown import UNKNOWN
from cxwire.wiring import Grant, ProjectNumber, Resource
from cxwire.wiring.iam import account_email
from cxwire.wiring.resource_types import ResourceKind

# Project ids by project number.
ProjectIds = Mapping[str, str]

_HIERARCHY = "//cloudresourcemanager.googleapis.com/"
# For the IAM types of each kind: the input that names the resource, and the one that names its place.
_NAMED: dict[str, tuple[ResourceKind, str, str | None]] = {
    "cloudrun.": ("run_service", "service", "location"),
    "cloudrunv2.Service": ("run_service", "name", "location"),
    "vertex.AiReasoningEngine": ("engine", "reasoningEngine", "region"),
    "artifactregistry.Repository": ("repository", "repository", "location"),
    "secretmanager.Secret": ("secret", "secretId", None),
}
_NOT_THE_TARGET = {"role", "member", "members", "condition", "policyData", "project", "etag", "__defaults"}
_ACCOUNT_HOMES = re.compile(
    r"service-([^@]+)@.*|(\d+)(?:-compute)?@\w+\.gserviceaccount\.com|([^@]+)@appspot\.gserviceaccount\.com"
)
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
    """The grant that a `Bindable` makes to test a new role, before the grant's own resource is judged."""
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
    """What an IAM resource grants, in the shape of a policy's bindings."""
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


@dataclass(frozen=True)
class OwnedResource:
    """What a resource creates and later deletes, and so cannot share with another stack."""

    subject: str


def account_of(resource: Registered, ids: ProjectIds) -> Resource | None:
    if resource.kind != "serviceaccount.Account":
        return None
    project = project_id(resource.setting("project"), ids)
    return Resource("account", project, account_email(project, resource.get("accountId") or resource.name))


def owned_by(resource: Registered, ids: ProjectIds) -> OwnedResource | None:
    if account := account_of(resource, ids):
        return OwnedResource(account.full_name)
    if resource.kind == "cxwire.Secret" and resource.get("owned"):
        return OwnedResource(named(resource, "secret", "secret_id", None, ids).full_name)
    if resource.kind == "secretmanager.Secret" and resource.get("secretId"):
        return OwnedResource(named(resource, "secret", "secretId", None, ids).full_name)
    if resource.kind == "cloudrunv2.Service" and resource.get("name"):
        return OwnedResource(named(resource, "run_service", "name", "location", ids).full_name)
    if resource.kind == "cxwire.App":
        return OwnedResource(in_ces(resource.get("app")))
    for collection in (key for key, kind in TOOL_KINDS.items() if kind == resource.kind):
        return OwnedResource(in_ces(f"{resource.get('app')}/{collection}/{resource.get('tool_id')}"))
    if resource.kind == "ces.Tool" and resource.get("toolId"):
        project, app = project_id(resource.setting("project"), ids), str(resource.get("app"))
        app = f"projects/{project}/locations/{resource.get('location')}/apps/{app.rpartition('/')[2]}"
        return OwnedResource(in_ces(f"{app}/tools/{resource.get('toolId')}"))
    return None


def in_ces(name: str) -> str:
    return f"//ces.googleapis.com/{name}"


def project_id(typed: str, ids: ProjectIds) -> str:
    """A project's id, given its id, number or placeholder. A number that no stack states stays a number."""
    project = typed.removeprefix("projects/")
    project = project.removeprefix("<project-number:").removesuffix(">") if project != UNKNOWN else project
    return ids.get(project, project)


def home_of_account(email: str, ids: ProjectIds) -> str:
    """The project that a service account belongs to."""
    domain = email.partition("@")[2]
    found = _ACCOUNT_HOMES.fullmatch(email)
    if found and (not found[1] or found[1].isdigit() or found[1].startswith("<")):
        return project_id(next(filter(None, found.groups())), ids)
    if not domain.endswith(".iam.gserviceaccount.com"):
        return UNKNOWN
    name, _, scope = domain.removesuffix(".iam.gserviceaccount.com").partition(".")
    return f"{scope}:{name}" if scope else name


def is_hierarchy(full_name: str) -> bool:
    """Whether it is a whole project, folder or organization."""
    return full_name.startswith(_HIERARCHY)


def iam_target(resource: Registered, family: str, ids: ProjectIds) -> tuple[str, str | None]:
    """What an IAM resource grants on, and that thing's project.

    `family` is its kind less the `IamMember`. The project is None for a folder or an organization, and
    empty if it is left to whoever deploys.
    """
    if family in ("folder.", "organizations."):
        plural, key = ("folders", "folder") if family == "folder." else ("organizations", "orgId")
        return f"{_HIERARCHY}{plural}/{str(resource.get(key)).rpartition('/')[2]}", None
    if family == "projects.":
        target = Resource("project", project_id(resource.setting("project"), ids))
    elif family == "serviceaccount.":
        email = str(resource.get("serviceAccountId")).rpartition("/")[2]
        target = Resource("account", home_of_account(email, ids), email)
    elif family in _NAMED:
        target = named(resource, *_NAMED[family], ids)
    else:
        return _any_other(resource, family, ids)
    return target.full_name, target.project


def named(resource: Registered, kind: ResourceKind, key: str, place: str | None, ids: ProjectIds) -> Resource:
    """The provider takes ID, PLACE/ID, PROJECT/PLACE/ID or a full name, and these win over other inputs."""
    typed = str(resource.get(key) or "")
    if typed == UNKNOWN:
        defaults = [resource.get("project") or UNKNOWN, (resource.get(place) if place else "") or UNKNOWN]
    else:
        located = resource.get(place) if place else ""
        defaults = [resource.setting("project"), located or resource.provider.get("region") or ""]
    parts = typed.split("/")[1::2] if typed.startswith("projects/") else typed.split("/")
    if place:
        project, location, name = [*defaults[: max(0, 3 - len(parts))], *parts][-3:]
    else:
        project, location, name = parts[0] if len(parts) > 1 else defaults[0], "", parts[-1]
    return Resource(kind, project_id(project, ids), name, location)


def _any_other(resource: Registered, family: str, ids: ProjectIds) -> tuple[str, str]:
    """`iam_target` for a type that cxwire does not know. Its name is made of the resource's other inputs."""
    values = [str(v) for key, v in sorted(resource.inputs.items()) if key not in _NOT_THE_TARGET and v]
    if full := next(filter(None, (re.search(r"(?:^|/)projects/([^/]{2,})/", v) for v in values)), None):
        project = project_id(full[1], ids)
    elif any("/" in value for value in values) or not _takes_project(resource.kind):
        project = UNKNOWN
    else:
        project = project_id(resource.setting("project"), ids)
        values.insert(0, project)
    return f"{family.rstrip('.')}:{'/'.join(values)}", project


def _takes_project(kind: str) -> bool:
    """Whether the type has a `project` input. A bucket's grant has none, because its name is global."""
    module, _, name = kind.partition(".")
    try:
        return hasattr(getattr(importlib.import_module(f"pulumi_gcp.{module}"), f"{name}Args"), "project")
    except (ImportError, AttributeError):
        return False
