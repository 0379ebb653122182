"""A `pulumi stack export`, made fit for a rehearsal: no secret of it is read, or kept."""

import json
from pathlib import Path
from typing import Any

from cxwire.errors import InputError
from cxwire.policy.registered import SECRET_MARK
from cxwire.sandbox.launcher import STAND_IN_VALUE

_STAND_IN = SECRET_MARK | {"plaintext": json.dumps(STAND_IN_VALUE)}


def without_secrets(path: Path, stack: str) -> dict[str, Any]:
    try:
        export = json.loads(path.read_bytes())
        resources = export["deployment"]["resources"]
        stacks = {each["urn"].removeprefix("urn:pulumi:").partition("::")[0] for each in resources}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cause = f"{path} is not a whole export of a deployed stack."
        raise InputError(cause, f"Make it with `pulumi stack export -s {stack} > FILE`.") from None
    if stacks != {stack}:
        raise InputError(
            f"{path} is not an export of the stack {stack}.", f"Use `pulumi stack export -s {stack}`."
        )
    for each in resources:
        each |= {part: _replaced(each[part]) for part in ("inputs", "outputs") if part in each}
    return {
        "version": export.get("version", 3),
        "deployment": {"manifest": export["deployment"].get("manifest", {}), "resources": resources},
    }


def _replaced(value: Any) -> Any:
    """pulumi-gcp's own notes go, and the labels that it marks secret: no text can stand in for a map."""
    if isinstance(value, list):
        return [_replaced(each) for each in value]
    if not isinstance(value, dict):
        return value
    if SECRET_MARK.items() <= value.items():
        return _STAND_IN
    dropped = ("__meta", "__defaults", "__pulumi_raw_state_delta", "effectiveLabels", "pulumiLabels")
    return {key: _replaced(inner) for key, inner in value.items() if key not in dropped}
