"""An engine: Google's provider carries it out, except for the arguments that this version lacks."""

import json
from dataclasses import dataclass, replace

from pulumi.runtime.rpc import UNKNOWN

from cxwire.errors import CxwireError
from cxwire.sandbox.adapter.bridged import Bridged
from cxwire.sandbox.adapter.resources import Difference, HalfMade, Live, session
from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.collection import masked

_NEWER = ("spec.agentCard", "spec.containerSpec.port")


@dataclass(frozen=True, kw_only=True)
class BridgedEngine(Bridged):
    def check(self, inputs: Json) -> Json:
        return _with_newer(super().check(_older(inputs)), inputs)

    def compare(self, old: Live, inputs: Json) -> Difference:
        found = super().compare(old, _older(inputs))
        if _newer(old.outputs) == _newer(inputs) or "spec" in found.changed:
            return found
        return replace(found, changed=[*found.changed, "spec"])

    def write(self, old: Live | None, inputs: Json, *, preview: bool) -> Live:
        live = super().write(old, _older(inputs), preview=preview)
        if not preview and (body := _newer(inputs)):
            if card := body["spec"].get("agentCard"):
                body["spec"]["agentCard"] = json.loads(card)
            if port := body["spec"].get("containerSpec", {}).get("port"):
                body["spec"]["containerSpec"]["port"] = int(port)
            url = f"https://{live.outputs['region']}-aiplatform.googleapis.com/v1beta1/{live.id}"
            try:
                session().request("PATCH", url, body, updateMask=",".join(_NEWER))
            except CxwireError as error:
                raise error if old else HalfMade(str(error), live) from None
        return replace(live, outputs=_with_newer(live.outputs, inputs))

    def read(self, old: Live) -> Live | None:
        live = super().read(old)
        return live and replace(live, outputs=_with_newer(live.outputs, old.outputs))

    def inputs_of(self, outputs: Json) -> Json:
        return super().inputs_of(_older(outputs))

    def _state(self, live: Live) -> Json:
        return super()._state(replace(live, outputs=_older(live.outputs)))


def _older(values: Json) -> Json:
    return values if values.get("spec") == UNKNOWN else masked(values, {}, _NEWER)


def _newer(values: Json) -> Json:
    found = _with_newer({}, values)
    return found if any(found.get("spec", {}).values()) else {}


def _with_newer(values: Json, source: Json) -> Json:
    return values if UNKNOWN in (values.get("spec"), source.get("spec")) else masked(values, source, _NEWER)
