"""The manual grants, as Terraform's JSON, for the teams that own the targets."""

import re
from typing import Any

from cxwire.errors import InputError
from cxwire.wiring.iam import CustomRole, Grant
from cxwire.wiring.model import Wiring
from cxwire.wiring.names import digest
from cxwire.wiring.targets import Json
from cxwire.wiring.unknowns import ProjectNumber, references

_ROLE = "google_project_iam_custom_role"


def by_project(wiring: Wiring) -> dict[str, Json]:
    """One configuration for each project that has a target."""
    projects = sorted({grant.resource.project for grant in wiring.grants if grant.manual})
    return {project: configuration(wiring, project) for project in projects}


def configuration(wiring: Wiring, project: str | None = None) -> Json:
    """Additive members only, so that applying it takes nothing from anyone."""
    blocks: dict[str, Json] = {}
    for grant in (each for each in wiring.grants if each.manual and project in (None, each.resource.project)):
        _require_known(grant, wiring)
        row, role = grant.resource.type, grant.custom_role
        block = {key: getattr(grant.resource, field) for key, field in row.member_inputs.items()}
        block |= {"role": grant.role, "member": grant.member}
        block |= {"condition": grant.condition.body} if grant.condition else {}
        block = {"//": "; ".join(grant.because), **_as_text(block)}
        if role:
            name = _name(f"{role.project} {role.id}")
            blocks.setdefault(_ROLE, {})[name] = _role(role)
            block["depends_on"] = [f"{_ROLE}.{name}"]
        blocks.setdefault(row.terraform, {})[_name(wiring.stack, *grant.key)] = block
    about = (
        f"Grants that the cxwire stack {wiring.stack} needs. Remove one only when no served version uses it."
    )
    return {"//": about} | ({"resource": blocks} if blocks else {})


def _role(role: CustomRole) -> Json:
    settings = {
        "project": role.project,
        "role_id": role.id,
        "title": role.title,
        "permissions": [*role.permissions],
    }
    return {"//": "If this role exists already, import it or leave it out.", **_as_text(settings)}


def _require_known(grant: Grant, wiring: Wiring) -> None:
    for reference in references(grant.member, grant.resource.id):
        fix = "Use the command that `pulumi up` prints for it."
        if isinstance(reference, ProjectNumber):
            fix = f"State the `number` of {reference.project} under `projects`."
        raise InputError(
            f"The grant for {grant.because[0]} needs {reference}.", fix, wiring.locate("projects")
        )


def _name(readable: str, *more: str) -> str:
    """It is made only of what the grant is, so that Terraform never replaces one with itself."""
    words = re.sub(r"\W+", "_", readable, flags=re.ASCII)
    return f"cxwire_{words}_{digest(chr(10).join((readable, *more)))[:10]}"


def _as_text(value: Any) -> Any:
    """To Terraform, every string is a template."""
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    return [*map(_as_text, value)] if isinstance(value, list) else re.sub(r"([$%])\{", r"\1\1{", value)
