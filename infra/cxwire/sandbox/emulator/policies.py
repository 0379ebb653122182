"""Reading and writing IAM policies, with the checks that Google makes on them."""

import re

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Json, digits, relative
from cxwire.sandbox.emulator.conditions import limits
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.emulator.roles import PREDEFINED

_EMPTY: Json = {"etag": "ACAB", "bindings": []}
_MAX_PRINCIPALS = 1500
_MAX_OPERATORS = 12
_MAX_GRANTABLE = 10
# Only these tell a condition which roles a request changes. Elsewhere a limited administrator is refused.
_TELL_MODIFIED_ROLES = ("cloudkms", "cloudresourcemanager", "iam", "run", "secretmanager", "storage")
_MEMBER = re.compile(
    r"allUsers|allAuthenticatedUsers|domain:\S+|(deleted:)?(user|group|serviceAccount):\S+@\S+|principal(Set)?://.+"
)
_POOL = re.compile(r"principal(?:Set)?://iam\.googleapis\.com/(projects/.+?/workloadIdentityPools/[^/]+)/.+")


def serve_policies(api: GoogleApi, methods: str, permissions: str) -> None:
    """The three IAM methods of a collection; the arguments are as for a `Collection`."""
    api.method(f"{methods}.getIamPolicy", f"{permissions}.getIamPolicy")(get_policy)
    api.method(f"{methods}.testIamPermissions", None)(_test_permissions)

    @api.method(f"{methods}.setIamPolicy", f"{permissions}.setIamPolicy")
    def _set(call: Call) -> Json:
        require_grantable(call, call.body.get("policy", {}), f"{permissions}.setIamPolicy")
        return set_policy(call, call.body.get("policy", {}))


def require_grantable(call: Call, policy: Json, permission: str) -> None:
    """The caller must hold `permission` for all the roles whose bindings `policy` changes, at once."""

    def entries(of: Json) -> set[tuple[str, str, str]]:
        return {
            (binding.get("role", ""), member, str(sorted(binding.get("condition", {}).items())))
            for binding in of.get("bindings", ())
            for member in binding.get("members", ())
        }

    stored = call.cloud.policies.get(call.resource, _EMPTY)
    if policy.get("etag", stored["etag"]) == stored["etag"]:  # a stale write is a conflict, whatever it holds
        told = call.resource[2:].partition(".")[0] in _TELL_MODIFIED_ROLES
        modified = {role for role, *_ in entries(stored) ^ entries(policy)} if told else None
        access.require(call.cloud, call.token, permission, call.resource, modified)


def get_policy(call: Call) -> Json:
    call.cloud.get(call.resource)
    asked = (
        call.body.get("options", {}).get("requestedPolicyVersion")
        or call.query.get("options.requestedPolicyVersion")
        or call.query.get("optionsRequestedPolicyVersion")
    )
    return _shown(call.cloud.policies.get(call.resource, _EMPTY), conditions=str(asked) == "3")


def set_policy(call: Call, policy: Json) -> Json:
    cloud = call.cloud
    cloud.get(call.resource)
    stored, bindings = cloud.policies.get(call.resource, _EMPTY), policy.get("bindings", [])
    if policy.get("etag", stored["etag"]) != stored["etag"]:
        message = "There were concurrent policy changes. Please retry the whole read-modify-write."
        raise Rejection("ABORTED", message)
    if any("condition" in each for each in (*bindings, *stored["bindings"])) and policy.get("version") != 3:
        raise invalid("A policy with conditions must be written as version 3.")
    if sum(len(each.get("members", ())) for each in bindings) > _MAX_PRINCIPALS:
        raise invalid(f"The policy has more than {_MAX_PRINCIPALS} principals.")
    for binding in bindings:
        _check_binding(call, binding, stored)
    cloud.policies[call.resource] = {"etag": cloud.etag(), "bindings": []}
    for binding in bindings:
        for member in binding.get("members", ()):
            grant(cloud, call.resource, binding["role"], member, binding.get("condition"))
    return _shown(cloud.policies[call.resource], conditions=True)


def grant(cloud: Cloud, resource: str, role: str, member: str, condition: Json | None = None) -> None:
    """Add one member, unchecked."""
    policy = cloud.policies.setdefault(resource, {"bindings": []})
    policy["etag"] = cloud.etag()
    for binding in policy["bindings"]:
        if (binding["role"], binding.get("condition")) == (role, condition):
            binding["members"] = sorted({*binding["members"], member})
            return
    policy["bindings"].append(
        {"role": role, "members": [member]} | ({"condition": condition} if condition else {})
    )


def _check_binding(call: Call, binding: Json, stored: Json) -> None:
    role = binding.get("role", "")
    held = {member for each in stored["bindings"] if each["role"] == role for member in each["members"]}
    custom = call.cloud.resources.get(f"//iam.googleapis.com/{role}")
    if role.startswith("roles/"):
        if not (role in PREDEFINED or custom or held):
            raise invalid(f"Role {role} is not supported for this resource, or is unknown to the sandbox.")
    elif not held:
        definers = map(relative, call.cloud.ancestors(call.resource))
        if not custom or custom.get("deleted") or role.partition("/roles/")[0] not in definers:
            raise invalid(f"Role ({role}) does not exist in the resource's hierarchy.")
    if (condition := binding.get("condition")) is not None:
        if not {"title", "expression"} <= condition.keys():
            raise invalid("A condition needs a title and an expression.")
        if len(re.findall(r"&&|\|\|", condition["expression"])) > _MAX_OPERATORS:
            raise invalid(f"A condition has more than {_MAX_OPERATORS} logic operators.")
        for roles in limits(condition["expression"]):
            if not call.resource.startswith("//cloudresourcemanager."):
                raise invalid("Only a project, a folder or an organization accepts a limit on granting.")
            if len(roles) > _MAX_GRANTABLE:
                raise invalid(f"A limit on granting lists more than {_MAX_GRANTABLE} roles.")
    for member in set(binding.get("members", ())) - held:
        _check_member(call.cloud, member)


def _check_member(cloud: Cloud, member: str) -> None:
    kind, _, email = member.partition(":")
    if not _MEMBER.fullmatch(member):
        raise invalid(f"The member {member} is of an unknown type.")
    if kind == "serviceAccount" and not access.account_exists(cloud, email):
        raise invalid(f"Service account {email} does not exist.")
    if pool := _POOL.fullmatch(member):
        name = cloud.canonical(pool[1])
        if pool[1] != cloud.numbered(name) or f"//iam.googleapis.com/{name}" not in cloud.resources:
            raise invalid(f"Identity Pool does not exist ({pool[1]}).")


def _shown(policy: Json, *, conditions: bool) -> Json:
    bindings = [each if conditions else _without_condition(each) for each in policy["bindings"]]
    version = 3 if any("condition" in each for each in bindings) else 1
    return {"version": version, "etag": policy["etag"]} | ({"bindings": bindings} if bindings else {})


def _without_condition(binding: Json) -> Json:
    """How a reader who did not ask for version 3 sees a binding."""
    suffix = f"_withcond_{digits(str(binding['condition']), 20)}" if "condition" in binding else ""
    return {"role": binding["role"] + suffix, "members": binding["members"]}


def _test_permissions(call: Call) -> Json:
    asked = call.body.get("permissions", ())
    held = [each for each in asked if access.allowed(call.cloud, call.token, each, call.resource)]
    return {"permissions": held} if held else {}
