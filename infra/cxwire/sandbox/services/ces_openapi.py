"""An OpenAPI document as CX Agent Studio reads it. It shares no code with cxwire's own reader."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import yaml

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.errors import invalid

_MARKER = "x-ces-session-context"
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")


@dataclass(frozen=True, kw_only=True)
class ApiMethod:
    method: str
    url: str
    """With `{name}` for each parameter in the path."""
    description: str
    places: dict[str, str]
    """Where each parameter goes: `path`, `query` or `header`."""
    has_body: bool
    injected: dict[str, str]
    """The arguments that CES fills in from the session, each with its `$context` value."""

    def request(self, arguments: Json) -> tuple[str, Json]:
        """The URL and the options of a request. Its body is `requestBody`, or whatever is no parameter."""

        def placed(place: str) -> dict[str, str]:
            return {
                name: value if isinstance(value, str) else json.dumps(value)
                for name, value in arguments.items()
                if self.places.get(name) == place
            }

        path = placed("path")
        if missing := set(re.findall(r"\{([^}]+)\}", self.url)) - path.keys():
            raise invalid(f"The argument '{min(missing)}' is required.")
        url = re.sub(r"\{([^}]+)\}", lambda found: quote(path[found[1]], safe=""), self.url)
        rest = {name: value for name, value in arguments.items() if name not in self.places}
        body = rest.get("requestBody", rest) if self.has_body else None
        return url, {"params": placed("query"), "headers": placed("header"), "json": body}


@lru_cache(maxsize=256)
def operations(schema: str) -> dict[str, ApiMethod]:
    """By operation id. Refuses a document that says too little to make a call."""
    try:
        document = json.loads(schema) if schema.lstrip().startswith("{") else yaml.safe_load(schema)
        if not str(document["openapi"]).startswith("3."):
            raise invalid("The OpenAPI schema must be of version 3.")
        return {
            str(
                item[method].get("operationId", f"{method}_{re.sub(r'[^A-Za-z0-9]+', '_', path).strip('_')}")
            ): (_operation(document, path, item, method))
            for path, entry in document["paths"].items()
            if path.startswith("/")
            for item in [_followed(document, entry)]
            for method in _METHODS
            if method in item
        }
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise invalid(f"The OpenAPI schema cannot be read: {error!r}.") from None


def _operation(document: Json, path: str, item: Json, method: str) -> ApiMethod:
    operation = item[method]
    server = (operation.get("servers") or item.get("servers") or document["servers"])[0]
    base = re.sub(r"\{([^}]+)\}", lambda found: str(server["variables"][found[1]]["default"]), server["url"])
    listed = (*item.get("parameters", ()), *operation.get("parameters", ()))
    parameters = {each["name"]: each for each in (_followed(document, each) for each in listed)}
    marked = [*parameters.items(), *((name, each.get("schema", {})) for name, each in parameters.items())]
    for media in _followed(document, operation.get("requestBody", {})).get("content", {}).values():
        marked += _followed(document, media.get("schema", {})).get("properties", {}).items()
    followed = ((name, _followed(document, each)) for name, each in marked if isinstance(each, dict))
    return ApiMethod(
        method=method.upper(),
        url=base.rstrip("/") + path,
        description=str(operation.get("description") or operation.get("summary", "")),
        places={name: each["in"] for name, each in parameters.items()},
        injected={name: each[_MARKER] for name, each in followed if _MARKER in each},
        has_body="requestBody" in operation,
    )


def _followed(document: Json, node: Json) -> Any:
    if "$ref" not in node:
        return node
    if not node["$ref"].startswith("#/"):
        raise invalid(f"The reference '{node['$ref']}' is outside the OpenAPI schema.")
    for step in node["$ref"].split("/")[1:]:
        document = document[step.replace("~1", "/").replace("~0", "~")]
    return document
