"""Checks on one resource's own settings."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from cxwire.policy.bindings import IAM_KIND
from cxwire.policy.checks.repository import pins_repository
from cxwire.policy.inventory import Docket
from cxwire.policy.names import project_id
from cxwire.policy.registered import TOOL_KINDS, Registered
from cxwire.policy.unknown import UNKNOWN, known
from cxwire.text import looks_like_key
from cxwire.wiring.tool_fields import field_of

_IAM_CHECK_OFF = {
    "cloudrunv2.Service": ("invokerIamDisabled",),
    "cloudrun.Service": ("metadata", "annotations", "run.googleapis.com/invoker-iam-disabled"),
    "ces.Deployment": ("channelProfile", "webWidgetConfig", "securitySettings", "enablePublicAccess"),
}
_RUNS_CODE = ("cloudrun.Service", "cloudrunv2.Service", "cloudrunv2.Job", "vertex.AiReasoningEngine")
_CREDENTIAL_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_GITHUB_ISSUER = re.compile(r"token\.actions\.|/_services/token")


def authoritative_iam(resource: Registered, docket: Docket) -> str | None:
    if resource.kind == "projects.IamMemberRemove":
        return "It revokes a grant that someone else made."
    if (iam := IAM_KIND.fullmatch(resource.kind)) and iam["form"] != "Member":
        return f"It removes every other {'holder of its role' if iam['form'] == 'Binding' else 'grant'}."
    return None


def iam_check_off(resource: Registered, docket: Docket) -> str | None:
    if (path := _IAM_CHECK_OFF.get(resource.kind)) and _is_on(resource, *path):
        return f"`{path[-1]}` lets anyone call it."
    return None


def account_key(resource: Registered, docket: Docket) -> str | None:
    keys = ("serviceaccount.Key", "storage.HmacKey")
    return "It creates a long-lived key for a service account." if resource.kind in keys else None


def api_disabled(resource: Registered, docket: Docket) -> str | None:
    if resource.kind == "projects.Service" and _is_on(resource, "disableOnDestroy"):
        return f"Destroying the stack would disable {resource.get('service')}."
    return None


def plain_secret(resource: Registered, docket: Docket) -> str | None:
    if resource.kind in ("secretmanager.SecretVersion", "secretmanager.RegionalSecretVersion"):
        for key in ("secretData", "secretDataWo"):
            if (value := resource.get(key)) and value not in resource.secrets and known(value, key):
                return f"`{key}` is not marked secret."
    if resource.kind in _RUNS_CODE:
        for name, value in _variables(resource.inputs):
            suspect = _CREDENTIAL_NAME.search(name) and value not in resource.secrets
            if suspect and looks_like_key(known(value, f"variable {name}")):
                return f"The variable {name} holds what looks like a key, and is not marked secret."
    return None


def open_identity_provider(resource: Registered, docket: Docket) -> str | None:
    if resource.kind != "iam.WorkloadIdentityPoolProvider":
        return None
    if not (condition := known(resource.get("attributeCondition"), "condition")):
        return "It has no `attribute_condition`."
    if not _GITHUB_ISSUER.search(known(resource.get("oidc", "issuerUri"), "issuer") or ""):
        return None if re.search("assertion|attribute|google", condition) else "Its condition tests no claim."
    mapping = known(resource.get("attributeMapping"), "mapping") or {}
    if pins_repository(condition, mapping):
        return None
    known(" ".join(claim for name, claim in mapping.items() if name in condition), "mapping")
    return "Its condition can be met without being one named repository."


def widened_role(resource: Registered, docket: Docket) -> str | None:
    """cxwire's custom roles are allowed by name, so their names must keep their meaning."""
    if resource.kind not in ("projects.IAMCustomRole", "cxwire.CustomRole"):
        return None
    project = project_id(resource.setting("project"), docket.own.ids)
    role_id = resource.get("roleId") or resource.get("role_id")
    for role in docket.own.wiring.custom_roles:
        if role_id in (role.id, UNKNOWN) and project in (role.project, UNKNOWN):
            permissions = known(resource.get("permissions"), "list of permissions") or []
            if extra := sorted({*permissions} - {*role.permissions}):
                known(f"{project}/{role_id}", "name")
                return f"It adds {', '.join(extra)} to cxwire's role {role.id}."
    return None


def key_in_query(resource: Registered, docket: Docket) -> str | None:
    variables = dict(_variables(resource.inputs)) if resource.kind in _RUNS_CODE else {}
    if "BRIDGE_KEY_QUERY" in variables:
        return f"The key is sent as the query parameter {variables['BRIDGE_KEY_QUERY']}."
    if resource.kind not in TOOL_KINDS.values():
        return None
    body = json.loads(known(resource.get("body"), "body") or "{}")
    key = (field_of(body, "apiAuthentication") or {}).get("apiKeyConfig", {})
    if key.get("requestLocation") == "QUERY_STRING":
        return f"The key is sent as the query parameter {key.get('keyName')}."
    return None


def _is_on(resource: Registered, *path: str) -> bool:
    return str(known(resource.get(*path), f"`{path[-1]}`")).lower() == "true"


def _variables(value: Any) -> Iterator[tuple[str, str]]:
    """Environment variables, at whatever depth the resource keeps them."""
    if isinstance(value, Mapping):
        if isinstance(value.get("name"), str) and isinstance(value.get("value"), str):
            yield value["name"], value["value"]
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _variables(each)
