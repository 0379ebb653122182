"""IAM: deny policies, on projects, folders and organizations."""

from urllib.parse import quote, unquote

from cxwire.sandbox.emulator.access import deny_policies
from cxwire.sandbox.emulator.cloud import RESOURCE_MANAGER, Cloud, Json, now, relative
from cxwire.sandbox.emulator.collection import check_id, operation, page
from cxwire.sandbox.emulator.errors import Refusal, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services.accounts import iam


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


@iam.method("policies.createPolicy", None)
def _create(call: Call) -> Json:
    holder, policy_id = _holder(call, "create"), call.query.get("policyId", "")
    check_id(policy_id, r"[a-z][-.a-z0-9]{2,62}")
    if policy_id in deny_policies(call.cloud, holder):
        raise Refusal("ALREADY_EXISTS", f"The policy {policy_id} already exists.")
    return operation(call, add_deny_policy(call.cloud, holder, policy_id, call.body))


@iam.method("policies.listPolicies", None)
def _list(call: Call) -> Json:
    policies = deny_policies(call.cloud, _holder(call, "list")).values()
    return page(call, "policies", [{k: v for k, v in each.items() if k != "rules"} for each in policies])


@iam.method("policies.get", None)
def _get(call: Call) -> Json:
    attached = deny_policies(call.cloud, _holder(call, "get"))
    return attached.get(call.resource.rpartition("/")[2]) or call.cloud.get(call.resource)
