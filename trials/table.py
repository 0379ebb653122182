"""The assumptions as the manual lists them, and the Markdown table of what their trials found."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from trials import REPOSITORY

_TOKEN = r"ya29\.[\w.-]+|eyJ[\w-]+\.[\w.-]+"
_MAX_EVIDENCE = 400


@dataclass(frozen=True)
class Outcome:
    result: Literal["holds", "wrong", "unknown"]
    evidence: str


def verdict(holds: object, evidence: str) -> Outcome:
    return Outcome("holds" if holds else "wrong", evidence)


def assumptions() -> list[tuple[str, str | None]]:
    """Each assumption of the manual, with the name of its trial if it has one."""
    page = (REPOSITORY / "docs" / "assumptions.md").read_text("utf-8")
    rows = [line.strip("| ").split(" | ") for line in page.splitlines() if line.startswith("| ")]
    plain = [(re.sub(r"\[(.+?)\]\(.+?\)", r"\1", row[0]), row[-1]) for row in rows if row[0] != "Assumption"]
    return [(text, last.strip("`") if last.startswith("`") else None) for text, last in plain]


def table(where: str, outcomes: Mapping[str, Outcome], private: Iterable[str]) -> str:
    listed, hidden = assumptions(), "|".join([_TOKEN, *map(re.escape, filter(None, private))])
    lines = [where, "", "| Assumption | Result | Evidence |", "|---|---|---|"]
    for text, name in listed:
        if name:
            outcome = outcomes.get(name, Outcome("unknown", "The run ended before this trial."))
            evidence = _as_text(re.sub(hidden, "[hidden]", outcome.evidence, flags=re.IGNORECASE))
            result = outcome.result if outcome.result == "holds" else f"**{outcome.result}**"
            lines.append(f"| {text} (`{name}`) | {result} | {evidence} |")
    untried = sum(name is None for _, name in listed)
    return "\n".join([*lines, "", f"No script can try the other {untried} in docs/assumptions.md.", ""])


def _as_text(evidence: str) -> str:
    """Google's and a model's words, on one line and with no meaning to Markdown."""
    line = " ".join("".join(each if each.isprintable() else " " for each in evidence).split())
    cut = (
        line
        if len(line) <= _MAX_EVIDENCE
        else f"{line[: _MAX_EVIDENCE // 2]} ... {line[-_MAX_EVIDENCE // 2 :]}"
    )
    return f"`{cut.replace('`', chr(39)).replace('|', '¦')}`"
