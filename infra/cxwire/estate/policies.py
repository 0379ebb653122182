"""Live policies as grants, and who holds a permission by them and by the policies above them."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import product

from cxwire.estate import ask
from cxwire.estate.bodies import Ancestor, BindingBody
from cxwire.estate.conditions import admits
from cxwire.estate.model import Estate, UnreadableError
from cxwire.wiring import Condition, Grant, Resource
from cxwire.wiring.iam import QUOTA_CONSUMER, SECRET_ACCESSOR, TOKEN_CREATOR, GrantKey
from cxwire.wiring.values import Member

# Google's own agents, which no customer can read, are `service-NUMBER@...`.
_ACCOUNT = re.compile(
    r"(?!service-(?:org-|folder-)?\d+@)[\w-]+@([a-z0-9-]+)(?:\.([a-z0-9.-]+))?\.iam\.gserviceaccount\.com"
)
_DEFAULT_ACCOUNT = re.compile(
    r"(\d+)-compute@developer\.gserviceaccount\.com|([a-z0-9-]+)@appspot\.gserviceaccount\.com"
)


def key_of(grant: Grant) -> GrantKey:
    """Its key as IAM compares it, in which an address has no case."""
    resource, role, _, expression = grant.key
    return resource, role, grant.member.folded, expression


def grants_on(estate: Estate, resource: Resource) -> list[Grant]:
    """Those in its own policy, with each member as it is written; none if it does not exist."""
    return [
        Grant(resource=resource, role=binding["role"], member=Member(member), condition=_condition(binding))
        for binding in (estate[ask.policy(resource)] or {}).get("bindings", ())
        for member in binding.get("members", ())
    ]


def _condition(binding: BindingBody) -> Condition | None:
    if not (body := binding.get("condition")):
        return None
    return Condition(
        title=body.get("title", ""), expression=body["expression"], description=body.get("description", "")
    )


def ancestor(body: Ancestor) -> Resource:
    return Resource.named(f"{body['resourceId']['type']}s/{body['resourceId']['id']}")


def account_named(address: str) -> Resource | None:
    """The service account that an email or a member names; None for a person, or an agent of Google's."""
    email = address.removeprefix("serviceAccount:").lower()
    if found := _ACCOUNT.fullmatch(email):
        return Resource("account", f"{found[2]}:{found[1]}" if found[2] else found[1], email)
    if found := _DEFAULT_ACCOUNT.fullmatch(email):
        return Resource("account", found[1] or found[2], email)
    return None


def secret_named(version: str) -> Resource | None:
    """The secret that a version's name is in."""
    found = re.fullmatch(r"projects/([\w.:-]+)/secrets/([\w-]+)/versions/[\w-]+", version)
    return Resource("secret", found[1], found[2]) if found else None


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
        for grant in grants_with(estate, holder, [permission], access.unread, members):
            access.grants[grant] = admits(grant.condition.expression, names) if grant.condition else True
    return access


def grants_with(
    estate: Estate,
    holder: Resource,
    permissions: Collection[str],
    unread: dict[str, UnreadableError],
    members: Callable[[Member], bool] = lambda member: True,
) -> list[Grant]:
    """Those in one policy whose role has any of the permissions. `unread` is as in `Permitted`."""
    try:
        listed = [each for each in grants_on(estate, holder) if members(each.member)]
    except UnreadableError as error:
        unread[holder.name] = error
        return []
    giving = set()
    for role, permission in product(dict.fromkeys(each.role for each in listed), permissions):
        try:
            if role not in giving and includes(estate, role, permission):
                giving.add(role)
        except UnreadableError as error:
            unread[role] = error
    return [each for each in listed if each.role in giving]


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
