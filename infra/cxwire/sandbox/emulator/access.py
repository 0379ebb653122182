"""Who may do what, judged by the allow and deny policies on a resource and on all that is above it."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from cxwire.sandbox.emulator.cloud import Cloud, Json, relative
from cxwire.sandbox.emulator.conditions import admits
from cxwire.sandbox.emulator.errors import Rejection
from cxwire.sandbox.emulator.roles import PREDEFINED

OWNER = "owner"

_IN_DENY_RULES = {
    "user": "principal://goog/subject/",
    "group": "principalSet://goog/group/",
    "serviceAccount": "principal://iam.googleapis.com/projects/-/serviceAccounts/",
}


def allowed(
    cloud: Cloud, member: str | None, permission: str, resource: str, modified: Collection[str] | None = ()
) -> bool:
    """Whether `member` has the permission. None is a caller with no token; `modified` is as for `admits`."""
    if member == OWNER:
        return True
    names = _names(member)
    return any(
        _folded(granted) in names
        and _role_holds(cloud, binding["role"], permission)
        and (
            "condition" not in binding
            or admits(binding["condition"]["expression"], relative(resource), modified)
        )
        for holder in _lineage(cloud, resource)
        for binding in cloud.policies.get(holder, {}).get("bindings", ())
        for granted in binding["members"]
    ) and not any(_denies(rule, member, permission) for rule in _deny_rules(cloud, resource))


def require(
    cloud: Cloud, member: str | None, permission: str, resource: str, modified: Collection[str] | None = ()
) -> None:
    if not allowed(cloud, member, permission, resource, modified):
        message = (
            f"Permission '{permission}' denied on resource '{relative(resource)}' (or it may not exist)."
        )
        raise Rejection("PERMISSION_DENIED", message, "IAM_PERMISSION_DENIED", permission=permission)


def account_resource(cloud: Cloud, email: str) -> str | None:
    """The service account of that address. Service agents have no resource."""
    project = cloud.hidden.get(f"account {email}")
    return f"//iam.googleapis.com/projects/{project}/serviceAccounts/{email}" if project else None


def account_exists(cloud: Cloud, email: str) -> bool:
    return f"account {email}" in cloud.hidden


def add_service_agent(cloud: Cloud, email: str) -> None:
    """An account of Google's: it can be granted roles, and belongs to none of these projects."""
    cloud.hidden.setdefault(f"account {email}", None)


def deny_policies(cloud: Cloud, holder: str) -> dict[str, Json]:
    """By id, those attached to a project, a folder or an organization."""
    attached: dict[str, Json] = cloud.hidden.get(f"deny {holder}", {})
    return attached


def _lineage(cloud: Cloud, resource: str) -> Iterator[str]:
    yield from cloud.ancestors(resource)
    while resource.count("/") > 4:
        yield resource
        resource = resource.rpartition("/")[0]


def _folded(member: str) -> str:
    """Addresses have no case; a `principal://` name has."""
    return member if member.startswith("principal") else member.lower()


def _names(member: str | None) -> set[str]:
    """Every member of a binding that stands for this caller."""
    if not member:
        return {"allusers"}
    kind, _, name = member.partition(":")
    if kind in _IN_DENY_RULES:
        domain = [] if kind == "serviceAccount" else [f"domain:{name.rpartition('@')[2]}"]
        return set(map(_folded, ["allUsers", "allAuthenticatedUsers", member, *domain]))
    return {"allusers", member, f"principalSet:{'/'.join(name.split('/')[:9])}/*"}  # and its whole pool


def _role_holds(cloud: Cloud, role: str, permission: str) -> bool:
    stored = cloud.resources.get(f"//iam.googleapis.com/{role}")
    if stored is None:
        return permission in PREDEFINED.get(role, ())
    usable = not stored.get("deleted") and stored.get("stage") != "DISABLED"
    return usable and permission in stored.get("includedPermissions", ())


def _deny_rules(cloud: Cloud, resource: str) -> Iterator[Json]:
    for holder in cloud.ancestors(resource):
        for policy in deny_policies(cloud, holder).values():
            yield from (rule.get("denyRule", {}) for rule in policy.get("rules", ()))


def _denies(rule: Json, member: str | None, permission: str) -> bool:
    """Whether a deny rule applies. Its condition tests tags, which the sandbox lacks, so it is ignored."""
    kind, _, name = (member or "").partition(":")
    names = {"principalSet://goog/public:all", *_names(member), _IN_DENY_RULES.get(kind, "") + name.lower()}
    service, _, action = permission.partition(".")
    spelled = f"{service.replace('resourcemanager', 'cloudresourcemanager')}.googleapis.com/{action}"

    def lists(principals: str, permissions: str) -> tuple[bool, bool]:
        return (
            not names.isdisjoint(rule.get(principals, ())),
            any(fnmatchcase(spelled, pattern) for pattern in rule.get(permissions, ())),
        )

    return all(lists("deniedPrincipals", "deniedPermissions")) and not any(
        lists("exceptionPrincipals", "exceptionPermissions")
    )
