"""`x-ces-session-context` markers, with which an OpenAPI document asks CES for values of the session."""

import copy
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from cxwire.cards.openapi.model import METHODS, Keys, Tree, followed, target

MARKER = "x-ces-session-context"
BUILT_IN = ("project_id", "project_number", "location", "app_id", "session_id", "turn_index", "variables")
_VARIABLE = "$context.variables."
_EXPRESSION = re.compile(
    rf"\$context\.({'|'.join(BUILT_IN)}|variables\.[A-Za-z_]\w{{0,127}}(\.\w{{1,128}})*)", re.ASCII
)
_NO_NAME = "document"


@dataclass(frozen=True, kw_only=True)
class Marker:
    """One marker, as one operation reaches it. `keys` lead to it in the file.

    `name` is that of the parameter or property around it. `value` is as `inputs` spells it, or None if
    it is nothing that CES offers.
    """

    operation: str
    name: str
    value: str | None
    keys: Keys

    @property
    def full_name(self) -> str:
        return f"{self.operation}.{self.name}"


def input_of(expression: object) -> str | None:
    """A marker's value as `inputs` spells it: a variable's name, or `$context.` and a built-in value."""
    known = isinstance(expression, str) and _EXPRESSION.fullmatch(expression)
    return known[0].removeprefix(_VARIABLE) if known else None


def expression_of(value: str) -> str:
    return value if value.startswith("$") else _VARIABLE + value


def is_marker(key: object) -> bool:
    return str(key).lower() == MARKER


def with_places(value: object, keys: Keys = ()) -> Any:
    """A copy in which each marker's value is paired with its keys, so that it can be traced once moved."""
    pair = [(input_of(value), keys)] if keys and is_marker(keys[-1]) else []
    # A marker that is a list or a map keeps its contents, since a reference may lead into them.
    if isinstance(value, list):
        return [with_places(item, (*keys, index)) for index, item in enumerate(value)] + pair
    if isinstance(value, dict):
        inner = {key: with_places(each, (*keys, key)) for key, each in value.items()}
        return inner | ({MARKER: [inner.get(MARKER), *pair]} if pair else {})
    return pair[0] if pair else value


def markers_in(upload: Tree) -> list[Marker]:
    """Every marker in an upload that was made from `with_places`.

    Examples, responses and extensions count too, since Google does not say where CES stops looking.
    """

    @cache
    def behind(reference: str) -> list[tuple[str, object]]:
        return list(_finds(upload, target(upload, reference)))

    def reached(operation: str, start: object) -> Iterator[Marker]:
        waiting = list(_finds(upload, start))
        seen = set(waiting)
        for name, found in waiting:
            if isinstance(found, tuple):
                yield Marker(operation=operation, name=name or _NO_NAME, value=found[0], keys=found[1])
                continue
            for each in ((inner or name, what) for inner, what in behind(str(found))):
                if each not in seen:
                    seen.add(each)
                    waiting.append(each)

    if not (everywhere := [each for each in _finds(upload, upload) if isinstance(each[1], tuple)]):
        return []
    markers = [
        marker
        for item, operation in _operations(upload)
        for marker in reached(operation["operationId"], [item.get("parameters"), operation])
    ]
    placed = {marker.keys for marker in markers}
    rest = (
        Marker(operation=_NO_NAME, name=name or _NO_NAME, value=found[0], keys=found[1])
        for name, found in everywhere
        if isinstance(found, tuple) and found[1] not in placed
    )
    return list(dict.fromkeys([*markers, *rest]))


def _finds(upload: Tree, value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Each marker's pair and each reference in `value`, with the name around it, if it has one there."""
    if isinstance(value, tuple):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _finds(upload, item, name)
    elif isinstance(value, dict):
        if isinstance(reference := value.get("$ref"), str):
            yield name, reference
        whole = followed(upload, value)
        if isinstance(whole.get("in"), str) and isinstance(whole.get("name"), str):
            name = whole["name"]
        for key, inner in value.items():
            if key == "properties" and isinstance(inner, dict):
                for each, schema in inner.items():
                    yield from _finds(upload, schema, each)
            else:
                yield from _finds(upload, inner, key if key == "requestBody" else name)


def unmarked(upload: Tree) -> Iterator[tuple[str, Tree]]:
    """The parameters, and the properties at the top of a body, that have no marker; each with its name."""
    for item, operation in _operations(upload):
        parameters = [*item.get("parameters", ()), *operation.get("parameters", ())]
        arguments = [(followed(upload, each).get("name", ""), each) for each in parameters]
        content = followed(upload, operation.get("requestBody", {})).get("content")
        for media in content.values() if isinstance(content, dict) else ():
            for properties in (schema.get("properties") for schema in _alike(upload, media)):
                arguments += properties.items() if isinstance(properties, dict) else ()
        for name, each in arguments:
            if isinstance(each, dict) and not any(
                is_marker(k) for part in _alike(upload, each) for k in part
            ):
                yield name, each


def _alike(upload: Tree, value: object) -> list[Tree]:
    """The objects that describe the same value as this one: itself, its schema, and what they are made of."""
    found: dict[int, Tree] = {}
    waiting = [value]
    for each in waiting:
        if isinstance(each, dict) and id(each) not in found:
            found[id(each)] = each
            waiting += [target(upload, str(each.get("$ref"))), each.get("schema")]
            for parts in map(each.get, ("allOf", "oneOf", "anyOf")):
                waiting += parts if isinstance(parts, list) else ()
    return list(found.values())


def add_markers(upload: Tree, inputs: Mapping[str, str]) -> None:
    for name, argument in list(unmarked(upload)) if inputs else ():
        if name in inputs:
            # OpenAPI 3.0 ignores what stands beside a `$ref`, and other names may share its target.
            whole = copy.deepcopy(followed(upload, argument))
            argument.clear()
            argument |= whole | {MARKER: expression_of(inputs[name])}


def _operations(upload: Tree) -> Iterator[tuple[Tree, Tree]]:
    return ((item, item[method]) for item in upload["paths"].values() for method in item if method in METHODS)
