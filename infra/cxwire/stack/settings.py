"""The settings of a stack that no grant, call or address reflects, as text for `plan` to compare."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from cxwire.cards import Card
from cxwire.cards.mcp import McpDocument
from cxwire.stack.model import Stack

# The entry's path, such as ("remotes", "crm") or ("apps", "support", "calls", "crm"): dotted key: text.
Settings = dict[tuple[str, ...], dict[str, str]]

_COMPARED = {
    "apps": ("tools", "create", "card", "release"),
    "remotes": ("deploy", "card", "mcp", "via", "bridge"),
    "secrets": ("source", "version", "on_destroy", "locations"),
}


def flat_settings(stack: Stack) -> Settings:
    folder = stack.locate().file.parent
    found: Settings = {}
    for section, keys in _COMPARED.items():
        for name, entry in getattr(stack, section).items():
            found[section, name] = dict(_flat({key: getattr(entry, key, None) for key in keys}, folder))
    for name, app in stack.apps.items():
        for remote, call in app.calls.items():
            found["apps", name, "calls", remote] = dict(_flat(call, folder))
    return found


def _flat(value: object, folder: Path, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, Card):
        value = {
            **{key: getattr(value, key) for key in ("description", "version", "input_modes", "output_modes")},
            "streaming": value.streaming,
            "protocolVersion": value.interface.version,
            "skills": {skill.id: vars(skill) | {"id": None} for skill in value.skills},
        }
    if isinstance(value, McpDocument):
        value = {
            name: {key: json.dumps(inner, sort_keys=True) for key, inner in tool.items() if key != "name"}
            for name, tool in value.tools.items()
        }
    if isinstance(value, BaseModel | dict):
        for key, inner in dict(value).items():
            yield from _flat(inner, folder, f"{path}.{key}" if path else key)
    elif isinstance(value, Path):
        yield path, os.path.relpath(value, folder)
    elif isinstance(value, bytes):
        yield path, f"SHA-256 {hashlib.sha256(value).hexdigest()}"
    elif isinstance(value, bool):
        yield path, str(value).lower()
    elif value not in (None, ()):
        yield path, ", ".join(value) if isinstance(value, tuple) else str(value)
