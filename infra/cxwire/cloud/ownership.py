"""The mark on what cxwire creates, which names its owner: `PROJECT/STACK`, in Pulumi's names.

It is the end of a description or of an alert's text or, on a secret, an annotation.
 The first release named no owner on accounts,
secrets and apps. A custom role still names none, since stacks share it and none deletes it.
"""

import re
from collections.abc import Mapping
from typing import Any

from cxwire.errors import Problem

MARK = "Created by cxwire."
LABELS = {"managed-by": "cxwire"}
ANNOTATION = "cxwire-owner"
UNNAMED = ""

_MARKS = re.compile(r"Created by cxwire(?: for (\S+))?\.(?!\S)")


def mark(owner: str) -> str:
    return f"Created by cxwire for {owner}." if owner else MARK


def owner_of(body: Mapping[str, Any]) -> str | None:
    """The owner that a resource's mark names, or `UNNAMED`; None if it bears no mark."""
    if marks := _MARKS.findall(
        body.get("description") or (body.get("documentation") or {}).get("content") or ""
    ):
        return str(marks[-1])
    if named := (body.get("annotations") or {}).get(ANNOTATION):
        return str(named)
    return UNNAMED if LABELS.items() <= (body.get("labels") or {}).items() else None


def marked(description: str, owner: str) -> str:
    """The description with this owner's mark in place of any other."""
    return f"{_MARKS.sub('', description).strip()} {mark(owner)}".lstrip()


def not_ours(name: str, found: str | None, owner: str, instead: str) -> Problem:
    """The error for a name that another owner has taken. `instead` says how to use it without owning it."""
    whose = f"belongs to {found}" if found else "was not created by cxwire"
    if found == UNNAMED:
        whose = "was created by an earlier cxwire, for a stack that its mark does not name"
    marking = f"end its description with: {mark(owner)}"
    if "/secrets/" in name:
        marking = f"give it the annotation {ANNOTATION}={owner}"
    taking = marking
    if found:
        taking = (
            f"have {found} deploy it with `hand_over: {owner}`. If that stack is gone or renamed, {marking}"
        )
    return Problem(None, f"{name} {whose}, and this is {owner}.", f"{instead} To take it over, {taking}")
