"""IAM: service accounts."""

from cxwire.sandbox.emulator.access import account_resource
from cxwire.sandbox.emulator.api import Api
from cxwire.sandbox.emulator.cloud import Cloud, Json, digits
from cxwire.sandbox.emulator.collection import check_id, check_sizes, masked, page
from cxwire.sandbox.emulator.errors import Refusal, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.emulator.policies import serve_policies

_SIZES = {"displayName": 100, "description": 256}


def canonical(cloud: Cloud, name: str) -> str:
    """An account may be named without its project, as `projects/-/serviceAccounts/EMAIL`."""
    if not name.startswith("projects/-/"):
        return cloud.canonical(name)
    resource = account_resource(cloud, name.rpartition("/")[2])
    if not resource:
        raise Refusal("NOT_FOUND", "Unknown service account.")
    return resource.removeprefix("//iam.googleapis.com/")


iam = Api(
    name="iam", versions=("v1", "v2"), needs_enabling=False, needs_enabling_by_payer=True, canonical=canonical
)
serve_policies(iam, "projects.serviceAccounts", "iam.serviceAccounts")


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


@iam.method("projects.serviceAccounts.create", "iam.serviceAccounts.create")
def _create(call: Call) -> Json:
    account_id, fields = call.body.get("accountId", ""), call.body.get("serviceAccount", {})
    check_id(account_id, r"[a-z][-a-z0-9]{4,28}[a-z0-9]")
    check_sizes(fields, _SIZES)
    fields = masked({}, fields, list(_SIZES))
    return add_account(call.cloud, call.project, account_email(call.project, account_id), fields)


@iam.method("projects.serviceAccounts.get", "iam.serviceAccounts.get")
def _get(call: Call) -> Json:
    return call.cloud.get(call.resource)


@iam.method("projects.serviceAccounts.list", "iam.serviceAccounts.list")
def _list(call: Call) -> Json:
    return page(call, "accounts", call.cloud.children(f"{call.resource}/serviceAccounts"))


@iam.method("projects.serviceAccounts.patch", "iam.serviceAccounts.update")
def _patch(call: Call) -> Json:
    changes = call.body.get("serviceAccount", {})
    check_sizes(changes, _SIZES)
    mask = [
        name for name in _SIZES if name.lower() in call.body.get("updateMask", "").replace("_", "").lower()
    ]
    call.cloud.resources[call.resource] = masked(_get(call), changes, mask)
    return _get(call)


@iam.method("projects.serviceAccounts.disable", "iam.serviceAccounts.disable")
def _disable(call: Call) -> Json:
    _get(call)["disabled"] = True
    return {}


@iam.method("projects.serviceAccounts.enable", "iam.serviceAccounts.enable")
def _enable(call: Call) -> Json:
    _get(call).pop("disabled", None)
    return {}


@iam.method("projects.serviceAccounts.delete", "iam.serviceAccounts.delete")
def _delete(call: Call) -> Json:
    """Its grants stay behind under a `deleted:` name, and a new account does not inherit them."""
    account, cloud = _get(call), call.cloud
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
