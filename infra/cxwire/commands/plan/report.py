"""What the job that runs a pull request's program hands to the job that comments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from cxwire.commands.plan.changes import Change
from cxwire.files import write_atomically

MAX_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Report:
    """`changes` has an entry for each stack that was run. `opened` are the files that the program read."""

    changes: Mapping[str, Sequence[Change]] = field(default_factory=dict)
    opened: Sequence[str] = ()


def save_report(report: Report, path: Path) -> None:
    write_atomically(path, TypeAdapter(Report).dump_json(report).decode())


def load_report(path: Path) -> Report:
    """Empty if it is missing or garbled. The program could have written it, so all its words are quoted."""
    try:
        with path.open("rb") as file:
            report = TypeAdapter(Report).validate_json(file.read(MAX_BYTES))
    except (OSError, ValidationError):
        return Report()
    changes = {name: [*map(_as_quotation, found)] for name, found in report.changes.items()}
    return Report(changes=changes, opened=report.opened)


def _as_quotation(change: Change) -> Change:
    words = change.template.split("{}")
    return Change(
        change.kind, "{}", ("".join(a + b for a, b in zip(words, (*change.values, ""), strict=False)),)
    )
