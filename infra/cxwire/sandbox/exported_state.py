"""A `pulumi stack export`, made fit for a rehearsal: no secret of it is read, or kept."""

import base64
import json
from pathlib import Path
from typing import Any

from cxwire.deploy.archive import source_archive
from cxwire.deploy.state import name_of
from cxwire.errors import InputError
from cxwire.policy.registered import SECRET_MARK
from cxwire.sandbox.launcher import STAND_IN_VALUE
from cxwire.wiring import load_wiring
from cxwire.wiring.owned import Engine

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
    for each in resources:
        if each["urn"].split("::")[2].endswith("$gcp:vertex/aiReasoningEngine:AiReasoningEngine"):
            _restore_spec(each, resources, stack)
    return {
        "version": export.get("version", 3),
        "deployment": {"manifest": export["deployment"].get("manifest", {}), "resources": resources},
    }


def _restore_spec(engine: Any, resources: list[Any], stack: str) -> None:
    """Fills in an engine's source, which the export holds as a secret, from its folder as it is now."""
    inputs, outputs = engine.get("inputs", {}), engine.get("outputs", {})
    if outputs.get("spec") == _STAND_IN:  # secret as a whole, since it was once in plain text
        members = (str(each.get("inputs", {}).get("member")) for each in resources)
        own = next((each for each in members if each.endswith(f"/reasoningEngines/{outputs['name']}")), "")
        outputs["spec"] = inputs["spec"] | {"effectiveIdentity": own.removeprefix("principal://")}
    for declared in load_wiring(stack).owned_of(Engine):
        if declared.source and engine["urn"].endswith(f"::{name_of(declared)}"):
            archive = json.dumps(base64.b64encode(source_archive(declared.source)).decode())
            for part in (inputs, outputs):
                inline = part.get("spec", {}).get("sourceCodeSpec", {}).get("inlineSource", {})
                if inline.get("sourceArchive") == _STAND_IN:
                    inline["sourceArchive"] = SECRET_MARK | {"plaintext": archive}


def _replaced(value: Any) -> Any:
    """The value without secrets or pulumi-gcp's own keys. The stated labels replace its secret ones."""
    if isinstance(value, list):
        return [_replaced(each) for each in value]
    if not isinstance(value, dict):
        return value
    if SECRET_MARK.items() <= value.items():
        return _STAND_IN
    dropped = ("__meta", "__defaults", "__pulumi_raw_state_delta")
    kept = {key: _replaced(inner) for key, inner in value.items() if key not in dropped}
    stated = {} if kept.get("labels") == _STAND_IN else kept.get("labels") or {}
    return kept | dict.fromkeys(kept.keys() & {"effectiveLabels", "pulumiLabels"}, stated)
