"""The document that a toolset gets: one address, the listed operations, and only what those refer to."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from cxwire.cards.openapi import scalars
from cxwire.cards.openapi.faults import upload_faults
from cxwire.cards.openapi.markers import Marker, add_markers, markers_in, unmarked, with_places
from cxwire.cards.openapi.model import CUT, METHODS, ApiDocument, Tree, keys_of, objects, path_items, target
from cxwire.cards.openapi.parse import data_of
from cxwire.cards.openapi.read import address, completed
from cxwire.errors import MAX_SHOWN, FileError, InputError, Location, Problem

MAX_UPLOAD_BYTES = 2 * 2**20
_SECTIONS = ("parameters", "responses", "headers", "examples", "requestBodies")


@dataclass(frozen=True)
class Inputs:
    """The markers in what would be uploaded, and the names of the arguments that could be given one."""

    markers: list[Marker]
    unmarked: set[str]

    def key_of(self, marker: Marker) -> str:
        """Its key in `inputs`. That has the operation if the name alone would say more than the document."""
        is_shared = marker.name in self.unmarked or len(self._values[marker.name]) > 1
        return marker.full_name if is_shared else marker.name

    @cached_property
    def entries(self) -> dict[str, str]:
        """The `inputs` that state the markers, and add none."""
        return {self.key_of(marker): marker.value for marker in self.markers if marker.value}

    @cached_property
    def _values(self) -> dict[str, set[str | None]]:
        values: dict[str, set[str | None]] = {}
        for marker in self.markers:
            values.setdefault(marker.name, set()).add(marker.value)
        return values


def require_sound(document: ApiDocument, operations: Collection[str] | None) -> None:
    """Raises `FileError` unless these operations, or all, can be uploaded."""
    if faults := dict.fromkeys(islice(upload_faults(document.data, operations), MAX_SHOWN)):
        more = " Or leave that operation out, with `operations`." * (len(document.operations) > 1)
        raise FileError(
            Problem(document.source.locate(keys), cause, fix + more) for keys, cause, fix in faults
        )


def inputs_of(document: ApiDocument, operations: Collection[str] | None = None) -> Inputs:
    require_sound(document, operations)
    upload = _cut_down(with_places(document.data), operations)
    return Inputs(markers_in(upload), {name for name, _ in unmarked(upload)})


def upload_text(
    document: ApiDocument,
    url: str,
    operations: Collection[str] | None = None,
    inputs: Mapping[str, str] | None = None,
) -> str:
    """YAML for a toolset that calls `url`, cut down to `operations` unless that is None.

    Each argument that `inputs` names gets a marker. Loading a stack checks those that the document has.
    """
    if problems := document.unknown(operations or ()):
        raise InputError.of(problems)
    require_sound(document, operations)
    upload = _cut_down(document.data, operations)
    add_markers(upload, inputs or {})
    head = {"openapi": upload["openapi"], "info": upload["info"], "servers": [{"url": str(url)}]}
    if (size := len((text := scalars.dump(head | upload)).encode())) > MAX_UPLOAD_BYTES:
        cause = (
            f"These operations take {size / 2**20:.1f} MiB; a toolset may have {MAX_UPLOAD_BYTES >> 20} MiB."
        )
        raise FileError(
            [Problem(Location(document.file), cause, "List those that the app needs, in `operations`.")]
        )
    return text


def same_api(uploaded: str, live: str) -> bool:
    """Whether two documents offer the same operations at the same address, however they are written."""

    def essence(text: str) -> object:
        data = completed(data_of(text, Path()))
        holders = [each for _, each in objects(data) if isinstance(each.get("servers"), list)]
        servers = {address(server).rstrip("/") for each in holders for server in each["servers"]}
        return servers, _cut_down(data, None)

    try:
        return uploaded == live or essence(uploaded) == essence(live)
    except (
        InputError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ):
        return False  # anything may have been typed into the console


def _cut_down(data: Tree, operations: Collection[str] | None) -> Tree:
    paths = {}
    for path, item in path_items(data).items():
        cut = [
            m
            for m in METHODS
            if m in item and operations is not None and item[m]["operationId"] not in operations
        ]
        if kept := (item.keys() & METHODS) - set(cut):
            paths[path] = {
                k: v for k, v in item.items() if k in kept or k in ("summary", "description", "parameters")
            }
    upload = copy.deepcopy({"openapi": data["openapi"], "info": data["info"], "paths": paths})
    components = _referred_to(data, upload)
    return upload | ({"components": components} if components else {})


def _referred_to(data: Tree, upload: Tree) -> dict[str, Tree]:
    """Copies of the components that `upload` refers to. The keys in `CUT` are removed from both."""
    components: dict[str, Tree] = {}
    moved: dict[str, str] = {}
    waiting: list[object] = [upload]

    def keep(reference: str) -> str:
        if reference not in moved and (found := target(data, reference)) is not None:
            keys = keys_of(reference)
            if len(keys) == 3 and keys[0] == "components" and keys[1] in ("schemas", *_SECTIONS):
                section, name, moved[reference] = keys[1], keys[2], reference
            else:  # It may be part of something that is cut, so it becomes a component.
                section, name = _section(keys), f"cxwire.{len(moved)}"
                moved[reference] = f"#/components/{section}/{name}"
            components.setdefault(section, {})[name] = copy.deepcopy(found)
            waiting.append(components[section][name])
        return moved.get(reference, reference)

    while waiting:
        for keys, each in objects(waiting.pop()):
            if keys[-2:] == ("discriminator", "mapping"):
                for name, to in each.items():
                    keep(f"#/components/schemas/{to}")
                    each[name] = keep(to) if isinstance(to, str) else to
                continue
            for key in CUT:
                each.pop(key, None)
            if isinstance(each.get("$ref"), str):
                each["$ref"] = keep(each["$ref"])
    return components


def _section(keys: list[str]) -> str:
    if keys[-1] == "requestBody":
        return "requestBodies"
    return keys[-2] if len(keys) > 1 and keys[-2] in _SECTIONS and "properties" not in keys else "schemas"
