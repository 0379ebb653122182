"""Turns pydantic's errors into problems with a line, a cause and a fix."""

import re
from collections.abc import Iterator

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from cxwire.cards import CardError
from cxwire.document import KeyPath, Node
from cxwire.errors import FileError, Problem
from cxwire.stack.base import UnknownKey
from cxwire.stack.file_fields import UnusableFile
from cxwire.stack.refusal import Refusal
from cxwire.text import looks_like_key, nearest, paste_hint, quoted, suggestion

_MAP = ("This must be a map.", "Write `key: value` lines below it, indented, with a space after each colon.")
_WRONG_TYPE = {
    "model_type": _MAP,
    "dict_type": _MAP,
    "model_attributes_type": _MAP,
    "tuple_type": ("This must be a list.", "Write it as [a, b]."),
    "string_type": ("This must be text.", "Write one value; quote it if it starts with { or [."),
    "bool_parsing": ("This is not true or false.", "Write one of the two."),
    "int_parsing": ("This is not a whole number.", "Write digits only."),
    "too_short": ("This is empty.", "Add an entry."),
}
_IF_MISSING = {
    "auth": "Add `auth` with a `kind` such as api_key, oauth, id_token or none. "
    "Without it, CES may send a Google access token to the URL.",
    "projects": "Add `projects: {default: {id: PROJECT}}`. Use a base through a stack that extends it.",
    "location": "Add `location: us` or `location: eu`.",
}


def explain(error: ValidationError, document: Node) -> list[Problem]:
    details = error.errors(include_url=False)
    # A misspelt key is one mistake, not an unknown key and a missing one.
    misspelt = {
        (*each["loc"][:-1], nearest(str(each["loc"][-1]), each["input"].valid))
        for each in details
        if isinstance(each["input"], UnknownKey)
    }
    return [
        problem
        for each in details
        if each["type"] != "missing" or each["loc"] not in misspelt
        for problem in _problems(each, _typed_path(each["loc"], document), document)
    ]


def problem_at(document: Node, path: KeyPath, cause: str, fix: str) -> Problem:
    where = ".".join("?" if looks_like_key(str(key)) else str(key)[:80] for key in path)
    return Problem(document.locate(path), f"{where}: {cause}" if where else cause, fix)


def _typed_path(loc: KeyPath, document: Node) -> KeyPath:
    """pydantic's path, less the steps that it adds for keys and for kinds."""
    path: list[str | int] = []
    node: Node | None = document
    for index, key in enumerate(loc):
        kind = node.child("kind") if node else None
        if key != "[key]" and not (kind and kind.value == key and loc[index - 1] != key):
            path.append(key)
            node = node.child(key) if node else None
    return path


def _problems(error: ErrorDetails, path: KeyPath, document: Node) -> Iterator[Problem]:
    raised = error.get("ctx", {}).get("error")
    if isinstance(raised, UnusableFile) and isinstance(raised.error, FileError):
        yield from raised.error.problems
    elif isinstance(raised, UnusableFile) and isinstance(raised.error, CardError):
        for fault in raised.error.faults:
            yield problem_at(document, (*path, *fault.path), fault.cause, fault.fix)
    else:
        inner, cause, fix = _describe(error, str(path[-1]) if path else "")
        typed = error["loc"][-1] if isinstance(error["input"], UnknownKey) else error["input"]
        fix += paste_hint(typed) if isinstance(typed, str) else ""
        if path[:1] == ["secrets"] and error["loc"][-1] == "[key]":
            yield Problem(document.locate(path), f"secrets: {cause}", fix)
        else:
            yield problem_at(document, (*path, *inner), cause, fix)


def _describe(error: ErrorDetails, key: str) -> tuple[KeyPath, str, str]:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    if isinstance(refusal := context.get("error"), Refusal):
        return refusal.path, refusal.cause, refusal.fix
    if isinstance(value, UnknownKey):
        comma = " Put a space after each colon, and quote text that has a comma." if value.blank else ""
        return (), f"Unknown key {quoted(key)}.", suggestion(key, value.valid) + comma
    if kind == "missing":
        return (
            (),
            f"`{key}` is missing.",
            _IF_MISSING.get(key, "Add it; `cxwire schema` describes every key."),
        )
    if kind == "union_tag_not_found":
        typo = nearest("kind", value) if isinstance(value, dict) else None
        fix = (
            f"Did you mean `kind` by {quoted(typo)}?" if typo else "Add it; `cxwire schema` lists the kinds."
        )
        return (typo,) if typo else (), "`kind` is missing.", fix
    if kind in ("literal_error", "union_tag_invalid"):
        choices = re.findall(r"'(\w+)'", context.get("expected") or context["expected_tags"])
        typed = str(context.get("tag", value))
        inner = ("kind",) if "tag" in context else ()
        shown = "This" if key == "source" else quoted(typed)
        return inner, f"{shown} is not one of {', '.join(choices)}.", suggestion(typed, choices)
    if value is None or (isinstance(value, str) and not value.strip()):
        return (), "This is blank.", "Fill it in, or remove it."
    return (), *_WRONG_TYPE.get(kind, (f"{error['msg']}.", "Correct the value."))
