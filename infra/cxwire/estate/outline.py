"""The addresses and operations of an OpenAPI document that is stored in an app."""

import contextlib
import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import yaml

Json = dict[str, Any]

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")


def outline(text: str, clean: Callable[[str], str] = str) -> Json:
    """A document with only the servers and operations of `text`. One that cannot be parsed has neither."""

    def servers(owner: Json) -> Json:
        listed = owner.get("servers")
        urls = [_url(_mapping(each)) for each in listed] if isinstance(listed, list) else []
        return {"servers": [{"url": clean(url)} for url in urls]} if urls else {}

    def operation(found: Json) -> Json:
        named = {"operationId": found["operationId"]} if isinstance(found.get("operationId"), str) else {}
        return named | servers(found) | {"responses": {"200": {"description": "OK"}}}

    def path(item: Json) -> Json:
        return servers(item) | {each: operation(_mapping(item[each])) for each in _METHODS if each in item}

    document = _parsed(text)
    paths = {clean(key): path(_mapping(item)) for key, item in _mapping(document.get("paths")).items()}
    head = {"openapi": "3.0.0", "info": {"title": "Outline", "version": "1"}}
    return head | servers(document) | {"paths": paths}


@lru_cache(256)
def addresses(text: str) -> tuple[str, ...]:
    """Every server of the document, of its paths and of its operations."""
    document = outline(text)
    items = list(document["paths"].values())
    owners = [document, *items, *(item[each] for item in items for each in _METHODS if each in item)]
    return tuple(dict.fromkeys(server["url"] for owner in owners for server in owner.get("servers", ())))


def _parsed(text: str) -> Json:
    with contextlib.suppress(ValueError, RecursionError):  # YAML refuses the tabs that may indent JSON
        return _mapping(json.loads(text.encode()))
    with contextlib.suppress(yaml.YAMLError, RecursionError):
        return _mapping(yaml.load(text, yaml.CBaseLoader))
    return {}


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _url(server: Json) -> str:
    variables = _mapping(server.get("variables"))
    return re.sub(
        r"\{([^{}]+)\}",
        lambda name: str(_mapping(variables.get(name[1])).get("default", name[0])),
        str(server.get("url", "")),
    )
