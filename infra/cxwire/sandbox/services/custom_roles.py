"""IAM: roles. A deleted custom role can be undeleted, and until then its id is taken."""

from cxwire.sandbox.emulator.cloud import Json, relative
from cxwire.sandbox.emulator.collection import Collection, check_etag, check_id, check_sizes, page
from cxwire.sandbox.emulator.errors import Refusal
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.emulator.roles import PERMISSIONS, PREDEFINED
from cxwire.sandbox.services.accounts import iam


def _check(call: Call, role: Json) -> None:
    check_sizes(role, {"title": 100, "description": 300})
    for permission in role.get("includedPermissions", ()):
        check_id(permission, r"[a-z]+(\.googleapis\.com/|\.)\w+\.\w+")
    if call.method == "PATCH":
        _role(call, deleted=False)


for _methods in ("projects.roles", "organizations.roles"):
    Collection(methods=_methods, permissions="iam.roles", stamps=("etag",), complete=_check).serve(
        iam, "get patch"
    )


@iam.method("roles.get", None)
def _predefined(call: Call) -> Json:
    """Anyone may read one. A seeded sandbox holds the real definition."""
    name = relative(call.resource)
    if call.resource in call.cloud.resources or name not in PREDEFINED:
        return call.cloud.get(call.resource)
    return {"name": name, "stage": "GA", "etag": "AA==", "includedPermissions": sorted(PREDEFINED[name])}


@iam.method("permissions.queryTestablePermissions", None)
def _testable(call: Call) -> Json:
    return page(call, "permissions", [{"name": name, "stage": "GA"} for name in sorted(PERMISSIONS)])


@iam.method("organizations.roles.create", "iam.roles.create")
@iam.method("projects.roles.create", "iam.roles.create")
def _create(call: Call) -> Json:
    role_id, role = call.body.get("roleId", ""), call.body.get("role", {})
    check_id(role_id, r"[A-Za-z0-9_.]{3,64}")
    _check(call, role)
    resource = f"{call.resource}/roles/{role_id}"
    if call.cloud.resources.get(resource, {}).get("deleted"):
        message = f"You can't create a role with role_id ({role_id}) which has been marked for deletion."
        raise Refusal("FAILED_PRECONDITION", message)
    return call.cloud.add(resource, role | {"etag": call.cloud.etag()})


@iam.method("projects.roles.list", "iam.roles.list")
def _list(call: Call) -> Json:
    roles = call.cloud.children(f"{call.resource}/roles")
    everything = call.query.get("showDeleted") == "true"
    return page(call, "roles", [role for role in roles if everything or not role.get("deleted")])


@iam.method("projects.roles.delete", "iam.roles.delete")
def _delete(call: Call) -> Json:
    role = _role(call, deleted=False)
    check_etag(role, call.query.get("etag"))
    role.update(deleted=True, etag=call.cloud.etag())
    return role


@iam.method("projects.roles.undelete", "iam.roles.undelete")
def _undelete(call: Call) -> Json:
    role = _role(call, deleted=True)
    check_etag(role, call.body.get("etag"))
    del role["deleted"]
    role["etag"] = call.cloud.etag()
    return role


def _role(call: Call, *, deleted: bool) -> Json:
    role = call.cloud.get(call.resource)
    if role.get("deleted", False) != deleted:
        raise Refusal("FAILED_PRECONDITION", f"The role is {'not' if deleted else 'already'} deleted.")
    return role
