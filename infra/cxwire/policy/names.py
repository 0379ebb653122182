"""The one name of a Google resource, however a Pulumi resource spells it."""

import importlib
import re
from collections.abc import Mapping

from cxwire.policy.registered import Registered
from cxwire.policy.unknown import UNKNOWN
from cxwire.wiring.iam import Resource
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


def project_id(typed: str, ids: ProjectIds) -> str:
    """The id, or else the number if it is not one that a stack states."""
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
    """A bucket, for one, does not: its name is global, and the provider's project says nothing of it."""
    module, _, name = kind.partition(".")
    try:
        return hasattr(getattr(importlib.import_module(f"pulumi_gcp.{module}"), f"{name}Args"), "project")
    except (ImportError, AttributeError):
        return False
