"""What a resource creates and later deletes, and so cannot share with another stack."""

from dataclasses import dataclass

from cxwire.policy.names import ProjectIds, named, project_id
from cxwire.policy.registered import TOOL_KINDS, Registered
from cxwire.wiring.iam import Resource, account_email


@dataclass(frozen=True)
class Possession:
    """Something that a stack owns, by its full resource name."""

    subject: str


def account_of(resource: Registered, ids: ProjectIds) -> Resource | None:
    if resource.kind != "serviceaccount.Account":
        return None
    project = project_id(resource.setting("project"), ids)
    return Resource("account", project, account_email(project, resource.get("accountId") or resource.name))


def owned_by(resource: Registered, ids: ProjectIds) -> Possession | None:
    if account := account_of(resource, ids):
        return Possession(account.full_name)
    if resource.kind == "cxwire.Secret" and resource.get("owned"):
        return Possession(named(resource, "secret", "secret_id", None, ids).full_name)
    if resource.kind == "secretmanager.Secret" and resource.get("secretId"):
        return Possession(named(resource, "secret", "secretId", None, ids).full_name)
    if resource.kind == "cloudrunv2.Service" and resource.get("name"):
        return Possession(named(resource, "run_service", "name", "location", ids).full_name)
    if resource.kind == "cxwire.App":
        return Possession(in_ces(resource.get("app")))
    for collection in (key for key, kind in TOOL_KINDS.items() if kind == resource.kind):
        return Possession(in_ces(f"{resource.get('app')}/{collection}/{resource.get('tool_id')}"))
    if resource.kind == "ces.Tool" and resource.get("toolId"):
        project, app = project_id(resource.setting("project"), ids), str(resource.get("app"))
        app = f"projects/{project}/locations/{resource.get('location')}/apps/{app.rpartition('/')[2]}"
        return Possession(in_ces(f"{app}/tools/{resource.get('toolId')}"))
    return None


def in_ces(name: str) -> str:
    return f"//ces.googleapis.com/{name}"
