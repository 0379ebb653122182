"""Google's own description of each API: its methods, and what their messages may hold."""

import json
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from typing import Any

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.errors import invalid
from cxwire.sandbox.programs import discovery_documents

_TYPES: dict[str, type | tuple[type, ...]] = {
    "object": dict,
    "array": list,
    "string": str,
    "boolean": bool,
    "integer": (int, str),
    "number": (int, float, str),
    "any": object,
}


def camel(name: str) -> str:
    return re.sub(r"_([a-z0-9])", lambda found: found[1].upper(), name)


class Document:
    def __init__(self, content: Json) -> None:
        self.schemas: Json = content["schemas"]
        self.service_path: str = content["servicePath"]
        self.parameters: Json = content["parameters"]
        self.methods = {method["id"].partition(".")[2]: method for method in _methods(content)}

    def read(self, value: Any, schema: Json, path: str = "") -> Any:
        """`value` as Google would keep it: camelCase, with no empty fields. Refuses what does not fit."""
        schema = self.schemas[schema["$ref"]] if "$ref" in schema else schema
        if type(value) is int and ("enum" in schema or schema.get("format") in ("int64", "uint64")):
            return value if "enum" in schema else str(value)
        if not issubclass(type(value), _TYPES[schema["type"]]) or value not in schema.get("enum", [value]):
            raise invalid(f"Invalid value at '{path}': expected {schema.get('enum', schema['type'])}.")
        if schema["type"] == "array":
            return [self.read(item, schema["items"], f"{path}[{at}]") for at, item in enumerate(value)]
        if "additionalProperties" in schema:
            each = schema["additionalProperties"]
            return {key: self.read(item, each, f"{path}[{key}]") for key, item in value.items()}
        return dict(self._fields(value, schema, path)) if schema["type"] == "object" else value

    def _fields(self, message: Json, schema: Json, path: str) -> Iterator[tuple[str, Any]]:
        for key, item in message.items():
            name = key if key in schema["properties"] else camel(key)
            if name not in schema["properties"]:
                where = f" at '{path}'" if path else ""
                raise invalid(
                    f'Invalid JSON payload received. Unknown name "{key}"{where}: Cannot find field.'
                )
            field = schema["properties"][name]
            if item is not None:
                kept = self.read(item, field, f"{path}.{name}".lstrip("."))
                if kept not in ("", []) and (kept or "additionalProperties" not in field):
                    yield name, kept

    def has_field(self, schema: Json, path: list[str]) -> bool:
        schema = self.schemas[schema["$ref"]] if "$ref" in schema else schema
        if not path or "additionalProperties" in schema:
            return True
        fields = schema.get("properties", {})
        return path[0] in fields and self.has_field(fields[path[0]], path[1:])


def _methods(node: Json) -> Iterator[Json]:
    yield from node.get("methods", {}).values()
    for child in node.get("resources", {}).values():
        yield from _methods(child)


@cache
def document(api: str, version: str) -> Document:
    with zipfile.ZipFile(discovery_documents()) as wheel:
        return Document(
            json.loads(wheel.read(f"googleapiclient/discovery_cache/documents/{api}.{version}.json"))
        )
