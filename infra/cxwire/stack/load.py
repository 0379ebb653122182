"""Reads a stack file and all that it names, and reports every problem at once."""

import contextlib
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cxwire.document import Node
from cxwire.errors import FileError, Problem
from cxwire.layout import find_root, stack_file
from cxwire.stack.checks import refusals
from cxwire.stack.explain import explain, problem_at
from cxwire.stack.inherit import BLOCKS, SECTIONS, drop_disabled, read_with_parents, relative_to_file
from cxwire.stack.model import Stack
from cxwire.stack.references import Declared

_FILE_KEYS = (("card",), ("openapi",), ("deploy", "source"), ("calls", "*", "tool", "ca_certs", "*"))


def load_stack(name: str, root: Path | None = None) -> Stack:
    """The stack in `stacks/NAME.yaml` of the project at `root`, or of the one around the current folder."""
    return load_stack_file(stack_file(name, root or find_root()))


def load_stack_file(path: Path, content: bytes | None = None) -> Stack:
    """The stack in that file; or the one that it would hold with this `content`."""
    problems: list[Problem] = []
    read: list[Path] = []
    document, switched_off = drop_disabled(read_with_parents(path, problems, read, content), problems)
    data = _expand_shorthand(document)
    declared = Declared(data, switched_off)
    stack = None
    try:
        stack = Stack.model_validate(data, context=declared)
    except ValidationError as error:
        problems += explain(error, document)
        # The sound entries can still be compared with each other.
        with contextlib.suppress(ValidationError):
            stack = Stack.model_validate(_without_faulty(data, error), context=declared)
    if stack:
        stack._name, stack._source = path.stem, document
        stack._card_files = frozenset(each.resolve() for each, _ in declared.files)
        stack._yaml_files = frozenset(read)
        problems += [problem_at(document, each.path, each.cause, each.fix) for each in refusals(stack)]
    if problems or not stack:
        raise FileError(problems)
    return stack


def _expand_shorthand(document: Node) -> dict[str, Any]:
    """Fill in what a value means because of where it stands."""
    data: dict[str, Any] = document.plain()
    for section in SECTIONS:
        for name, node in (document.entries[section].entries if section in data else {}).items():
            entry = data[section][name]
            if not isinstance(entry, dict):
                continue
            entry |= {block: {} for block in BLOCKS if block in entry and entry[block] is None}
            for keys in _FILE_KEYS:
                _resolve_path(entry, node, keys)
            calls = entry.get("calls")
            if section == "apps":
                if not entry.get("id"):
                    full = re.search("/apps/([^/]+)/deployments/", str(entry.get("deployment")))
                    entry["id"] = full[1] if full else name
                for call in calls.values() if isinstance(calls, dict) else ():
                    _shorten_agents(call, str(entry["id"]).rpartition("/")[2])
            elif isinstance(calls, dict) and not any(calls.values()):
                entry["calls"] = list(calls)
    return data


def _resolve_path(holder: Any, parent: Node, keys: tuple[str, ...]) -> None:
    """A path is relative to the file in which it was typed, which may be a base."""
    for key in parent.entries if keys[0] == "*" else parent.entries.keys() & keys[:1]:
        node = parent.entries[key]
        if keys[1:]:
            _resolve_path(holder[key], node, keys[1:])
        elif isinstance(node.value, str):
            holder[key] = relative_to_file(node.value, node)


def _shorten_agents(call: Any, app_id: str) -> None:
    """Accept the full resource name of one of the app's own agents."""
    if isinstance(call, dict) and isinstance(agents := call.get("agents"), str | list):
        prefix = rf"^projects/[^/]+/locations/[^/]+/apps/{re.escape(app_id)}/agents/"
        named = [agents] if isinstance(agents, str) else agents
        call["agents"] = [re.sub(prefix, "", each) if isinstance(each, str) else each for each in named]


def _without_faulty(data: dict[str, Any], error: ValidationError) -> dict[str, Any]:
    faulty = {each["loc"][:2] for each in error.errors() if each["loc"][:1] != ("projects",)}
    return {
        section: {name: entry for name, entry in entries.items() if (section, name) not in faulty}
        for section, entries in data.items()
        if section in SECTIONS and isinstance(entries, dict)
    }
