"""What a comparison finds, and how it and a plan name a grant."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from cxwire.output import Edge, Phrase
from cxwire.wiring import Grant
from cxwire.wiring.iam import CES_CLIENT
from cxwire.wiring.targets import Json

Kind = Literal["destructive", "gained", "redirected", "policy", "finding", "code", "lost", "advice", "other"]
# In the order that a reviewer should read them.
TITLES: dict[Kind, str] = {
    "destructive": "Destructive",
    "gained": "New access",
    "redirected": "Destinations and credentials",
    "policy": "Policy loosened",
    "finding": "Policy findings",
    "code": "Resources from code",
    "lost": "Access lost",
    "advice": "Advice",
    "other": "Other changes",
}
FILES_TITLE = "Changed files that can alter what is deployed or checked"
ADMITTED_ANYWAY = "The service agent's own role admits it to every Cloud Run service of its project."
Status = Literal["new", "gone", "changed", "unchanged", "not comparable", "broken"]


@dataclass(frozen=True)
class Change:
    """One line of a difference. `template` is our own sentence; each format quotes the `values`."""

    kind: Kind
    template: str
    values: tuple[str, ...] = ()
    command: str = ""

    def sentence(self) -> Phrase:
        return Phrase(self.template, *self.values)


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One stack against its earlier self.

    `problem` says why the earlier one does not load, or this one if it is `broken`. `files` are the changed
    files that no comparison of stacks covers.
    """

    stack: str
    status: Status
    changes: tuple[Change, ...]
    calls: tuple[Edge, ...]
    problem: str = ""
    files: tuple[str, ...] = ()
    program_changed: bool = False

    @property
    def shows_access(self) -> bool:
        return any(change.kind in ("gained", "redirected", "lost") for change in self.changes)

    @property
    def changes_access(self) -> bool:
        """Whether it does, or may."""
        doubts = (change.kind in ("finding", "code", "policy") for change in self.changes)
        return bool(self.shows_access or self.problem or self.files or any(doubts))

    @property
    def verdict(self) -> str:
        why = "the program's code changed" if self.program_changed else "read the changed files"
        changed = f"Access may change: {why}." if self.files else "Access may change."
        verdicts: Mapping[Status, str] = {
            "new": "The stack is new.",
            "gone": "The stack's file is gone. That removes nothing by itself: what follows happens when "
            "someone destroys the stack.",
            "not comparable": "Everything is shown as new.",
            "broken": "The stack does not load, so nothing in it was compared.",
            "unchanged": "No changes.",
            "changed": changed if self.changes_access else "No access changes.",
        }
        if self.status == "changed" and self.shows_access:
            return "Access changes."
        if self.problem and self.status != "broken":
            unknown = "The earlier stack does not load, so what is lost or deleted is unknown."
            return f"{verdicts[self.status]} {unknown}"
        return verdicts[self.status]

    def of_kind(self, kind: Kind) -> list[Change]:
        return [change for change in self.changes if change.kind == kind]

    def json(self) -> Json:
        return {
            "stack": self.stack,
            "status": self.status,
            "changes_access": self.changes_access,
            "program_changed": self.program_changed,
            "problem": self.problem or None,
            "changes": [
                {"kind": change.kind, "text": str(change.sentence()), "command": change.command or None}
                for kind in TITLES
                for change in self.of_kind(kind)
            ],
        }


def place(grant: Grant) -> str:
    """Where a grant holds."""
    where = grant.resource.label
    if grant.condition:
        return f"{where}, only for {grant.condition.title.removeprefix('cxwire: ')}"
    return where + (", for all its apps" if grant.role == CES_CLIENT else "")
