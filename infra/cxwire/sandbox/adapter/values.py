"""Values in Pulumi's form and in Terraform's."""

from collections.abc import Callable
from typing import Any

import msgpack
from pulumi.runtime.rpc import UNKNOWN

from cxwire.errors import InputError
from cxwire.policy.registered import SECRET_MARK
from cxwire.sandbox.adapter.schema import Shape


def pack(value: Any) -> dict[str, bytes]:
    return {"msgpack": msgpack.packb(_unknowns_as_extensions(value))}


def unpack(value: Any) -> Any:
    return msgpack.unpackb(value.msgpack, ext_hook=lambda code, data: UNKNOWN)


def _unknowns_as_extensions(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unknowns_as_extensions(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unknowns_as_extensions(item) for item in value]
    return msgpack.ExtType(0, b"\0") if value == UNKNOWN else value


def _each(shape: Shape, value: Any, convert: Callable[[Shape, Any], Any]) -> Any:
    item = Shape(kind="object" if shape.fields else "scalar", fields=shape.fields)
    if shape.kind == "map":
        return {key: convert(item, each) for key, each in value.items()}
    return [convert(item, each) for each in value]


def to_terraform(shape: Shape, value: Any) -> Any:
    """Every field of the schema is present in the result."""
    if isinstance(value, dict) and SECRET_MARK.keys() <= value.keys():
        value = value["value"]
    if value is None or value == UNKNOWN:
        return [] if shape.block and value is None else value
    if shape.kind == "scalar":
        return int(value) if isinstance(value, float) and value.is_integer() else value
    if shape.kind != "object":
        return _each(shape, [value] if shape.single else value, to_terraform)
    names = {each.pulumi_name(name): name for name, each in shape.fields.items()}
    if strange := [key for key in value if key not in names and not key.startswith("__")]:
        raise InputError(f"The sandbox's version of Google's provider has no argument {', '.join(strange)}.")
    return {name: to_terraform(shape.fields[name], value.get(key)) for key, name in names.items()}


def to_pulumi(shape: Shape, value: Any) -> Any:
    if value is None or value == UNKNOWN:
        return value
    if shape.kind == "object":
        pairs = (
            (each.pulumi_name(name), to_pulumi(each, value[name])) for name, each in shape.fields.items()
        )
        value = {key: item for key, item in pairs if item is not None}
    elif shape.kind != "scalar":
        value = _each(shape, value, to_pulumi)
        value = next(iter(value), None) if shape.single else value
    return SECRET_MARK | {"value": value} if shape.sensitive else value


def proposed(shape: Shape, prior: Any, config: Any) -> Any:
    """The configuration, with what the provider computed earlier filled in where it says nothing."""
    if shape.write_only:
        return None
    if config is None:
        return prior if shape.computed else None
    if not prior or config == UNKNOWN:
        prior = {} if shape.kind == "object" else []
    if shape.kind == "object" and config != UNKNOWN:
        return {name: proposed(each, prior.get(name), config[name]) for name, each in shape.fields.items()}
    if shape.block and config != UNKNOWN:
        item, earlier = Shape(kind="object", fields=shape.fields), dict(enumerate(prior))
        return [proposed(item, earlier.get(at), each) for at, each in enumerate(config)]
    return config


def configurable(shape: Shape, state: Any) -> Any:
    """The arguments that would give this state, for an import."""
    if shape.kind == "object" and state:
        return {
            name: configurable(each, state[name]) if each.settable else None
            for name, each in shape.fields.items()
        }
    return (_each(shape, state, configurable) if shape.block else state) or None
