"""The JSON Schema of a stack file, for editors.

The models describe a whole stack. A file may be only a part of one and may use shorthand, so here nothing
is required, and the shorthand is added. Loading the stack is what checks it.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from cxwire.stack.base import WAYS, models_in
from cxwire.stack.model import Stack

Schema = dict[str, Any]

_ENABLED = {"type": "boolean", "description": "`false` drops this entry, such as one that is inherited."}
_NEVER_SWITCHED = ("Stack", "WaiverEntry", "ToolSettings", "BridgeHosting")
_EXTENDS = {
    "type": ["string", "array"],
    "description": "A file to inherit from, or several. Maps merge by key; lists and values replace.",
}


class _AsTyped(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> Schema:
        return {"type": ["string", "number", "boolean", "null"]}  # what an editor takes unquoted text for

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def tuple_schema(self, schema: Any) -> Schema:
        return {"type": ["array", "string", "null"], "items": super().tuple_schema(schema)["items"]}

    def dict_schema(self, schema: Any) -> Schema:
        return {
            "type": ["object", "null"],
            "additionalProperties": self.generate_inner(schema["values_schema"]),
        }

    def tagged_union_schema(self, schema: Any) -> Schema:
        return {"anyOf": [self.generate_inner(choice) for choice in schema["choices"].values()]}


def stack_schema() -> Schema:
    schema = Stack.model_json_schema(schema_generator=_AsTyped)
    fixed = {*_NEVER_SWITCHED, *(way.__name__ for way in models_in(WAYS).values())}
    for name, model in {**schema["$defs"], "Stack": schema}.items():
        model["x-required"] = model.pop("required", [])
        model["type"] = ["object", "null"]
        if name not in fixed:
            model["properties"]["enabled"] = _ENABLED
            model["type"].append("boolean")
        for field in model["properties"].values():
            if field.get("default") in (None, [], {}):
                field.pop("default", None)
    schema["$defs"]["AppEntry"]["x-required"].remove("id")
    schema["$defs"]["AppEntry"]["properties"]["calls"]["type"] += ["array", "string"]
    schema["$defs"]["Caller"]["properties"]["calls"]["type"].append("object")
    schema["properties"] = {"extends": _EXTENDS, **schema["properties"]}
    schema["patternProperties"] = {"^x-": {"description": "Ignored: a place for YAML anchors."}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
