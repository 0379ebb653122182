"""IAM: service accounts, roles, deny policies, and workload identity pools with their providers.

A role, pool or provider that was deleted can be undeleted, and until then its id is taken.
"""

from urllib.parse import quote, unquote

from cxwire.sandbox.emulator.access import account_resource, deny_policies
from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import RESOURCE_MANAGER, Cloud, Json, digits, now, relative
from cxwire.sandbox.emulator.collection import (
    StandardMethods,
    check_etag,
    check_id,
    check_sizes,
    masked,
    operation,
    page,
)
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.emulator.policies import serve_policies
from cxwire.sandbox.emulator.roles import PERMISSIONS, PREDEFINED

_SIZES = {"displayName": 100, "description": 256}
_POOLS = "projects.locations.workloadIdentityPools"
_SHARED_ISSUERS = ("https://token.actions.githubusercontent.com", "https://gitlab.com")


def canonical(cloud: Cloud, name: str) -> str:
    """An account may be named without its project, as `projects/-/serviceAccounts/EMAIL`."""
    if not name.startswith("projects/-/"):
        return cloud.canonical(name)
    resource = account_resource(cloud, name.rpartition("/")[2])
    if not resource:
        raise Rejection("NOT_FOUND", "Unknown service account.")
    return resource.removeprefix("//iam.googleapis.com/")


api = GoogleApi(
    name="iam", versions=("v1", "v2"), needs_enabling=False, needs_enabling_by_payer=True, canonical=canonical
)
serve_policies(api, "projects.serviceAccounts", "iam.serviceAccounts")


def account_email(project: str, account_id: str) -> str:
    return f"{account_id}@{'.'.join(reversed(project.split(':')))}.iam.gserviceaccount.com"


def default_account(cloud: Cloud, project: str) -> str:
    return f"{cloud.project_number(project)}-compute@developer.gserviceaccount.com"


def add_account(cloud: Cloud, project: str, email: str, fields: Json) -> Json:
    identity = digits(f"{email} {cloud.serial()}", 21)
    outputs = {"projectId": project, "email": email, "uniqueId": identity, "oauth2ClientId": identity}
    account = cloud.add(f"//iam.googleapis.com/projects/{project}/serviceAccounts/{email}", fields | outputs)
    cloud.hidden[f"account {email}"] = project
    return account


def require_act_as(call: Call, email: str) -> None:
    """Whoever makes something run as an account must be allowed to act as it."""
    resource = account_resource(call.cloud, email)
    if not resource:
        raise invalid(f"Service account {email} does not exist.")
    call.require("iam.serviceAccounts.actAs", resource)


@api.method("projects.serviceAccounts.create", "iam.serviceAccounts.create")
def _create_account(call: Call) -> Json:
    account_id, fields = call.body.get("accountId", ""), call.body.get("serviceAccount", {})
    check_id(account_id, r"[a-z][-a-z0-9]{4,28}[a-z0-9]")
    check_sizes(fields, _SIZES)
    fields = masked({}, fields, list(_SIZES))
    return add_account(call.cloud, call.project, account_email(call.project, account_id), fields)


@api.method("projects.serviceAccounts.get", "iam.serviceAccounts.get")
def _get_account(call: Call) -> Json:
    return call.cloud.get(call.resource)


@api.method("projects.serviceAccounts.list", "iam.serviceAccounts.list")
def _list_accounts(call: Call) -> Json:
    return page(call, "accounts", call.cloud.children(f"{call.resource}/serviceAccounts"))


@api.method("projects.serviceAccounts.patch", "iam.serviceAccounts.update")
def _patch_account(call: Call) -> Json:
    changes = call.body.get("serviceAccount", {})
    check_sizes(changes, _SIZES)
    mask = [
        name for name in _SIZES if name.lower() in call.body.get("updateMask", "").replace("_", "").lower()
    ]
    call.cloud.resources[call.resource] = masked(_get_account(call), changes, mask)
    return _get_account(call)


@api.method("projects.serviceAccounts.disable", "iam.serviceAccounts.disable")
def _disable_account(call: Call) -> Json:
    _get_account(call)["disabled"] = True
    return {}


@api.method("projects.serviceAccounts.enable", "iam.serviceAccounts.enable")
def _enable_account(call: Call) -> Json:
    _get_account(call).pop("disabled", None)
    return {}


@api.method("projects.serviceAccounts.delete", "iam.serviceAccounts.delete")
def _delete_account(call: Call) -> Json:
    """Its grants stay behind under a `deleted:` name, and a new account does not inherit them."""
    account, cloud = _get_account(call), call.cloud
    member = f"serviceAccount:{account['email']}"
    cloud.remove(call.resource)
    del cloud.hidden[f"account {account['email']}"]
    for policy in cloud.policies.values():
        for binding in policy["bindings"]:
            if member in binding["members"]:
                binding["members"].remove(member)
                binding["members"].append(f"deleted:{member}?uid={account['uniqueId']}")
                policy["etag"] = cloud.etag()
    return {}


def _check_role(call: Call, role: Json) -> None:
    check_sizes(role, {"title": 100, "description": 300})
    for permission in role.get("includedPermissions", ()):
        check_id(permission, r"[a-z]+(\.googleapis\.com/|\.)\w+\.\w+")
    if call.method == "PATCH":
        _role(call, deleted=False)


for _methods in ("projects.roles", "organizations.roles"):
    StandardMethods(methods=_methods, permissions="iam.roles", stamps=("etag",), complete=_check_role).serve(
        api, "get patch"
    )


@api.method("roles.get", None)
def _predefined(call: Call) -> Json:
    """Anyone may read one. A seeded sandbox holds the real definition."""
    name = relative(call.resource)
    if call.resource in call.cloud.resources or name not in PREDEFINED:
        return call.cloud.get(call.resource)
    return {"name": name, "stage": "GA", "etag": "AA==", "includedPermissions": sorted(PREDEFINED[name])}


@api.method("permissions.queryTestablePermissions", None)
def _testable(call: Call) -> Json:
    return page(call, "permissions", [{"name": name, "stage": "GA"} for name in sorted(PERMISSIONS)])


@api.method("organizations.roles.create", "iam.roles.create")
@api.method("projects.roles.create", "iam.roles.create")
def _create_role(call: Call) -> Json:
    role_id, role = call.body.get("roleId", ""), call.body.get("role", {})
    check_id(role_id, r"[A-Za-z0-9_.]{3,64}")
    _check_role(call, role)
    resource = f"{call.resource}/roles/{role_id}"
    if call.cloud.resources.get(resource, {}).get("deleted"):
        message = f"You can't create a role with role_id ({role_id}) which has been marked for deletion."
        raise Rejection("FAILED_PRECONDITION", message)
    return call.cloud.add(resource, role | {"etag": call.cloud.etag()})


@api.method("projects.roles.list", "iam.roles.list")
def _list_roles(call: Call) -> Json:
    roles = call.cloud.children(f"{call.resource}/roles")
    everything = call.query.get("showDeleted") == "true"
    return page(call, "roles", [role for role in roles if everything or not role.get("deleted")])


@api.method("projects.roles.delete", "iam.roles.delete")
def _delete_role(call: Call) -> Json:
    role = _role(call, deleted=False)
    check_etag(role, call.query.get("etag"))
    role.update(deleted=True, etag=call.cloud.etag())
    return role


@api.method("projects.roles.undelete", "iam.roles.undelete")
def _undelete_role(call: Call) -> Json:
    role = _role(call, deleted=True)
    check_etag(role, call.body.get("etag"))
    del role["deleted"]
    role["etag"] = call.cloud.etag()
    return role


def _role(call: Call, *, deleted: bool) -> Json:
    role = call.cloud.get(call.resource)
    if role.get("deleted", False) != deleted:
        raise Rejection("FAILED_PRECONDITION", f"The role is {'not' if deleted else 'already'} deleted.")
    return role


def add_deny_policy(cloud: Cloud, holder: str, policy_id: str, body: Json) -> Json:
    """`holder` is the full name of a project, a folder or an organization."""
    point = cloud.get(holder)["name"]
    name = f"policies/{quote(f'{RESOURCE_MANAGER[2:]}/{point}', safe='')}/denypolicies/{policy_id}"
    policy = body | {"name": name, "kind": "DenyPolicy", "etag": cloud.etag(), "createTime": now()}
    cloud.hidden.setdefault(f"deny {holder}", {})[policy_id] = policy
    return policy


def _holder(call: Call, verb: str) -> str:
    _, point, kind, *_ = relative(call.resource).split("/")
    service, _, name = unquote(point).partition("/")
    if f"//{service}" != RESOURCE_MANAGER or kind != "denypolicies" or name.count("/") != 1:
        raise invalid("A deny policy is attached to a project, a folder or an organization.")
    holder = f"{RESOURCE_MANAGER}/{call.cloud.canonical(name)}"
    call.require(f"iam.denypolicies.{verb}", holder)
    return holder


@api.method("policies.createPolicy", None)
def _create_deny_policy(call: Call) -> Json:
    holder, policy_id = _holder(call, "create"), call.query.get("policyId", "")
    check_id(policy_id, r"[a-z][-.a-z0-9]{2,62}")
    if policy_id in deny_policies(call.cloud, holder):
        raise Rejection("ALREADY_EXISTS", f"The policy {policy_id} already exists.")
    return operation(call, add_deny_policy(call.cloud, holder, policy_id, call.body))


@api.method("policies.listPolicies", None)
def _list_deny_policies(call: Call) -> Json:
    policies = deny_policies(call.cloud, _holder(call, "list")).values()
    return page(call, "policies", [{k: v for k, v in each.items() if k != "rules"} for each in policies])


@api.method("policies.get", None)
def _get_deny_policy(call: Call) -> Json:
    attached = deny_policies(call.cloud, _holder(call, "get"))
    return attached.get(call.resource.rpartition("/")[2]) or call.cloud.get(call.resource)


def _complete_pool(call: Call, body: Json) -> None:
    check_sizes(body, {"displayName": 32, "description": 256})
    if "oidc" in body and "google.subject" not in body.get("attributeMapping", {}):
        raise invalid("The attribute mapping must map google.subject.")
    if body.get("oidc", {}).get("issuerUri") in _SHARED_ISSUERS and "attributeCondition" not in body:
        raise invalid("The attribute condition must reference one of the provider's claims.")
    body.update(name=call.cloud.numbered(body["name"]), state=body.get("state", "ACTIVE"))


def _set_state(call: Call) -> Json:
    body = call.cloud.get(call.resource)
    body["state"] = "DELETED" if call.method == "DELETE" else "ACTIVE"
    return operation(call, body)


for _methods, _kind in (
    (_POOLS, "workloadIdentityPool"),
    (f"{_POOLS}.providers", "workloadIdentityPoolProvider"),
):
    StandardMethods(
        methods=_methods,
        permissions=f"iam.{_kind}s",
        id_parameter=f"{_kind}Id",
        id_pattern=r"(?!gcp-)[-a-z0-9]{4,32}",
        stamps=(),
        long_running=True,
        nested=_methods != _POOLS,
        complete=_complete_pool,
    ).serve(api, "create get patch")
    for _verb in ("delete", "undelete"):
        api.method(f"{_methods}.{_verb}", f"iam.{_kind}s.{_verb}")(_set_state)

api.method(f"{_POOLS}.listAttestationRules", "iam.workloadIdentityPools.get")(lambda call: {})
