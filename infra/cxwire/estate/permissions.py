"""Who holds a permission on a resource: by what each role includes, and from every policy above it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from cxwire.estate import ask
from cxwire.estate.conditions import admits
from cxwire.estate.model import Estate, UnreadableError
from cxwire.estate.policies import ancestor, grants_on
from cxwire.wiring import Grant, Resource
from cxwire.wiring.iam import QUOTA_CONSUMER, SECRET_ACCESSOR, TOKEN_CREATOR
from cxwire.wiring.values import Member

COLLECTIVE = ("group:", "domain:", "principalSet:")

_GRANTED_FOR = {
    "roles/agentregistry.viewer": "agentregistry.agents.list",
    "roles/aiplatform.user": "aiplatform.reasoningEngines.query",
    "roles/ces.client": "ces.sessions.runSession",
    "roles/run.invoker": "run.routes.invoke",
    "roles/servicedirectory.pscAuthorizedService": "servicedirectory.networks.access",
    "roles/servicedirectory.viewer": "servicedirectory.services.resolve",
    QUOTA_CONSUMER: "serviceusage.services.use",
    SECRET_ACCESSOR: "secretmanager.versions.access",
    TOKEN_CREATOR: "iam.serviceAccounts.getAccessToken",
}


@dataclass(frozen=True)
class Permitted:
    """Each grant whose role has the permission, with whether its condition admits a call (None: unclear).

    `unread` has what may hide more: a policy by its holder's name, and a role by its own.
    """

    grants: dict[Grant, bool | None]
    unread: dict[str, UnreadableError]


def permission_behind(grant: Grant) -> str | None:
    """The one permission that a grant is made for, where there is one."""
    return grant.custom_role.permissions[0] if grant.custom_role else _GRANTED_FOR.get(grant.role)


def includes(estate: Estate, role: str, permission: str) -> bool:
    """Whether a grant of `role` gives `permission` now."""
    if _GRANTED_FOR.get(role) == permission:
        return True
    found = estate[ask.role(role)] or {}
    usable = not found.get("deleted") and found.get("stage") != "DISABLED"
    return usable and permission in found.get("includedPermissions", ())


def access_to(
    estate: Estate,
    resource: Resource,
    permission: str,
    names: Collection[str] = (),
    members: Callable[[Member], bool] = lambda member: True,
) -> Permitted:
    """`names` are what a condition may see as `resource.name`. Only the roles of `members` are looked up."""
    access = Permitted({}, {})
    for holder in holders(estate, resource, access.unread):
        try:
            listed = grants_on(estate, holder)
        except UnreadableError as error:
            access.unread[holder.name] = error
            continue
        for grant in (each for each in listed if members(each.member)):
            try:
                if includes(estate, grant.role, permission):
                    access.grants[grant] = (
                        admits(grant.condition.expression, names) if grant.condition else True
                    )
            except UnreadableError as error:
                access.unread[grant.role] = error
    return access


def holders(estate: Estate, resource: Resource, unread: dict[str, UnreadableError]) -> Iterator[Resource]:
    """The resource, its project, that project's folders and its organization."""
    resource = estate.with_project_id(resource)
    yield from dict.fromkeys((resource, Resource("project", resource.project)))
    parent = None
    try:
        if parent := (estate[ask.project(resource.project)] or {}).get("parent"):
            yield Resource.named(parent)
        if parent and parent.startswith("folders/"):
            yield from map(ancestor, estate[ask.ancestry(resource.project)][2:])
    except UnreadableError as error:
        unread[f"what is above {parent or resource.project}"] = error
