"""The addresses, operations and session markers of an OpenAPI document that is stored in an app."""

import contextlib
import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import yaml

from cxwire.cards.openapi.markers import MARKER, expression_of, input_of, is_marker
from cxwire.cards.openapi.model import target

Json = dict[str, Any]

UNKNOWN = "$context.(unknown)"
"""Stands for what a document sends, where that cannot be told."""

# An earlier cxwire wrote this into its outlines, and dropped the markers.
_WITHOUT_MARKERS = {"title": "Outline", "version": "1"}
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")


def outline(text: str, clean: Callable[[str], str] = str) -> Json:
    """A document with only the servers, the operations and the markers' values of `text`."""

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
    head = {"openapi": "3.0.0", "info": {"title": "Outline", "version": "2"}}
    sent = [{MARKER: expression_of(each)} for each in marked_values(text)]
    return head | servers(document) | {"paths": paths} | ({"x-markers": sent} if sent else {})


@lru_cache(256)
def marked_values(text: str) -> tuple[str, ...]:
    """What the document asks CES to send, as `inputs` spells it. A component that nothing uses is skipped."""
    document = _parsed(text)
    is_unknown = document.get("info") == _WITHOUT_MARKERS or (not document and MARKER in text.lower())
    values, seen = {UNKNOWN} if is_unknown else set(), set()
    components = _mapping(document.get("components"))
    waiting: list[object] = [each for key, each in document.items() if key != "components"]
    values |= {input_of(each) or UNKNOWN for key, each in document.items() if is_marker(key)}
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):  # a reference, or a discriminator's name for a schema
            waiting.append(
                _mapping(target(document, value) or _mapping(components.get("schemas")).get(value)) or None
            )
        elif isinstance(value, dict | list) and id(value) not in seen:  # YAML's aliases may form a circle
            seen.add(id(value))
            waiting += value.values() if isinstance(value, dict) else value
            values |= {input_of(each) or UNKNOWN for key, each in _mapping(value).items() if is_marker(key)}
            for reference in filter(None, map(_mapping(value).get, ("$ref", "$dynamicRef"))):
                waiting.append(target(document, str(reference)) or components)
    return tuple(sorted(values))


@lru_cache(256)
def addresses(text: str) -> tuple[str, ...]:
    """Every server of the document, of its paths and of its operations."""
    document = outline(text)
    items = list(document["paths"].values())
    owners = [document, *items, *(item[each] for item in items for each in _METHODS if each in item)]
    return tuple(dict.fromkeys(server["url"] for owner in owners for server in owner.get("servers", ())))


@lru_cache(8)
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
