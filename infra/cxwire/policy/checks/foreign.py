"""Checks on resources that can give access, or send data, in some other way than a grant."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from cxwire.policy.inventory import Docket
from cxwire.policy.owned import owned_by
from cxwire.policy.registered import TOOL_KINDS, Registered
from cxwire.policy.unknown import UNKNOWN, Undecided, known, may_be_same

# Packages whose resources exist in Pulumi's state alone.
_INERT_PACKAGES = {"pulumi", "random", "time", "tls"}
_OTHER_ACCESS = re.compile(
    r"\w+\.\w*(Acl|ACL|AccessControl|DatasetAccess|AccessPolicy|PolicyBinding|RbacRoleBinding)\w*"
    r"|cloudidentity\.GroupMembership|privilegedaccessmanager\.\w+|deploymentmanager\.Deployment"
)
_ACCESS_INPUTS = {"bigquery.Dataset": "accesses", "storage.Bucket": "acl"}
_PUBLIC_ENTRY = re.compile(r"(\w+:)?all(Authenticated)?Users|public-?[rR]ead.*|authenticated-?[rR]ead")


def public_list(resource: Registered, docket: Docket) -> str | None:
    if _has_access_list(resource):
        for text in filter(_PUBLIC_ENTRY.fullmatch, _texts(resource.inputs)):
            return f"{text} lets anyone in."
    return None


def unjudged(resource: Registered, docket: Docket) -> None:
    if resource.package not in {"gcp", "cxwire", "", *_INERT_PACKAGES}:
        raise Undecided("The rules know only the resources of pulumi-gcp and cxwire.")
    if _has_access_list(resource):
        raise Undecided("It gives access by other means than an IAM member, binding or policy.")
    if resource.kind.startswith("ces.") and resource.kind != "ces.Toolset":
        raise Undecided("It changes what an app does or sends, outside the stack file.")


def stray_tool(resource: Registered, docket: Docket) -> str | None:
    if resource.kind == "ces.Toolset":
        return "No call in the stack makes this toolset."
    if resource.kind not in TOOL_KINDS.values():
        return None
    owned = owned_by(resource, docket.own.ids)
    if not (tool := owned and docket.own.tools.get(known(owned.subject, "name"))):
        return "No call in the stack makes this tool."
    if docket.own.deploying and resource.get("body") == UNKNOWN and tool.pending:
        return None  # a preview lacks an id that Google generates; `up` judges the whole body
    if docket.own.deploying and (tool.hand_over or not tool.managed):
        return None  # it stays as the state has it
    bodies = json.loads(known(resource.get("body"), "body") or "{}"), tool.body
    if bodies[0] == bodies[1] or may_be_same(*(json.dumps(each, sort_keys=True) for each in bodies)):
        return None
    return "It differs from the tool that the stack's call makes."


def _has_access_list(resource: Registered) -> bool:
    key = _ACCESS_INPUTS.get(resource.kind)
    return bool(resource.get(key) if key else _OTHER_ACCESS.fullmatch(resource.kind))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
