"""A resource type that Google's provider carries out."""

import json
from dataclasses import dataclass, replace
from typing import Any

from pulumi.runtime.rpc import UNKNOWN

from cxwire.errors import CxwireError, InputError
from cxwire.sandbox.adapter.protocol import Plugin, errors
from cxwire.sandbox.adapter.resources import HalfMade, Live, PropertyDiff, session
from cxwire.sandbox.adapter.schema import Shape, configurable, pack, proposed, to_pulumi, to_terraform, unpack
from cxwire.sandbox.adapter.settings import Attribution, as_stated
from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.collection import masked

_NEWER = ("spec.agentCard", "spec.containerSpec.port")


@dataclass(frozen=True, kw_only=True)
class Bridged:
    plugin: Plugin
    type_name: str
    shape: Shape
    attribution: Attribution | None = None

    def check(self, inputs: Json) -> Json:
        config = to_terraform(self.shape, inputs)
        reply = self.plugin.call(
            "ValidateResourceTypeConfig",
            type_name=self.type_name,
            config=pack(config),
            client_capabilities={"write_only_attributes_allowed": True},
        )
        if errors(reply):
            raise InputError("\n".join(errors(reply)))
        return {key: value for key, value in to_pulumi(self.shape, config).items() if key in inputs}

    def compare(self, old: Live, inputs: Json) -> PropertyDiff:
        prior = self._state(old)
        plan = self._plan(prior, self._config(inputs, prior))
        planned = as_stated(unpack(plan.planned_state), inputs)
        names = {name: shape.pulumi_name(name) for name, shape in self.shape.fields.items() if name != "id"}
        changed = [name for name in names if _significant(planned[name]) != _significant(prior[name])]
        forcing = {path.steps[0].attribute_name for path in plan.requires_replace}
        return PropertyDiff(
            changed=[names[name] for name in changed],
            replacing=[names[name] for name in changed if name in forcing],
        )

    def write(self, old: Live | None, inputs: Json, *, preview: bool) -> Live:
        prior = self._state(old) if old else None
        config = self._config(inputs, prior)
        plan = self._plan(prior, config)
        if preview:
            return self._live(as_stated(unpack(plan.planned_state), inputs))
        reply = self.plugin.call(
            "ApplyResourceChange",
            type_name=self.type_name,
            prior_state=pack(prior),
            planned_state=plan.planned_state,
            config=pack(config),
            planned_private=plan.planned_private,
        )
        state = unpack(reply.new_state) if reply.new_state.msgpack else None
        state = state and as_stated(state, inputs)
        if failure := "\n".join(errors(reply)):
            raise HalfMade(failure, self._live(state)) if state and not old else CxwireError(failure)
        if not state:
            raise CxwireError("Google's provider made the resource, and then could not find it.")
        return self._live(state)

    def read(self, old: Live) -> Live | None:
        if old.outputs:
            current = pack(self._state(old))
        else:
            current = self._call("ImportResourceState", id=old.id).imported_resources[0].state
        state = unpack(self._call("ReadResource", current_state=current).new_state)
        return self._live(state) if state else None

    def inputs_of(self, outputs: Json) -> Json:
        state = to_terraform(self.shape, outputs)
        inputs: Json = to_pulumi(self.shape, configurable(self.shape, state))
        return inputs

    def delete(self, old: Live) -> None:
        nothing = pack(None)
        self._call(
            "ApplyResourceChange", prior_state=pack(self._state(old)), planned_state=nothing, config=nothing
        )

    def _config(self, inputs: Json, prior: Json | None) -> Json:
        config: Json = to_terraform(self.shape, inputs)
        return self.attribution.added(config, prior) if self.attribution else config

    def _plan(self, prior: Json | None, config: Json) -> Any:
        wanted = proposed(self.shape, prior, config)
        return self._call(
            "PlanResourceChange",
            prior_state=pack(prior),
            proposed_new_state=pack(wanted),
            config=pack(config),
        )

    def _call(self, method: str, **fields: Any) -> Any:
        reply = self.plugin.call(method, type_name=self.type_name, **fields)
        if errors(reply):
            raise CxwireError("\n".join(errors(reply)))
        return reply

    def _state(self, live: Live) -> Json:
        state: Json = to_terraform(self.shape, live.outputs | {"id": live.id})
        return state

    def _live(self, state: Json) -> Live:
        outputs = to_pulumi(self.shape, state)
        return Live(id=outputs.pop("id", ""), outputs=outputs)


def _significant(value: Any) -> Any:
    """The provider does not tell an unset value from an empty one."""
    if isinstance(value, dict):
        return {key: _significant(item) for key, item in value.items()} or None
    if isinstance(value, list):
        return [_significant(item) for item in value] or None
    return value or None


@dataclass(frozen=True, kw_only=True)
class BridgedEngine(Bridged):
    """An Agent Engine. The arguments that this version of the provider lacks are sent over REST."""

    def check(self, inputs: Json) -> Json:
        return _with_newer(super().check(_older(inputs)), inputs)

    def compare(self, old: Live, inputs: Json) -> PropertyDiff:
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
