"""Failures as values, each with a cause, a fix and perhaps a place. They never end in a traceback."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

MAX_SHOWN = 50


@dataclass(frozen=True, order=True)
class Location:
    file: Path
    line: int = 1

    def __str__(self) -> str:
        return f"{os.path.relpath(self.file)}:{self.line}"


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong. `location` is None where no file is at fault."""

    location: Location | None
    cause: str
    fix: str = ""

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        return place + self.cause + (f"\n  Fix: {self.fix}" if self.fix else "")

    def __lt__(self, other: "Problem") -> bool:
        return self._rank < other._rank

    @property
    def _rank(self) -> tuple[object, ...]:
        return bool(self.location), self.location or "", self.cause, self.fix

    def json(self) -> dict[str, object]:
        file, line = (os.path.relpath(at.file), at.line) if (at := self.location) else (None, None)
        return {"cause": self.cause, "fix": self.fix or None, "file": file, "line": line}

    def annotation(self, title: str, level: str = "error") -> str:
        """A GitHub workflow command, whose path starts at the repository's root."""
        fields = {"title": title}
        if self.location:
            file = os.path.relpath(self.location.file, os.environ.get("GITHUB_WORKSPACE") or None)
            fields = {"file": file, "line": str(self.location.line), **fields}
        where = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in fields.items())
        return f"::{level} {where}::" + _escaped(self.cause + (f"\nFix: {self.fix}" if self.fix else ""))


def _escaped(text: str, more: str = "") -> str:
    return text.translate({ord(each): f"%{ord(each):02X}" for each in f"%\r\n{more}"})


class CxwireError(Exception):
    """A finding, or a refusal by the other side. `cause` and `fix` are those of its first problem."""

    exit_code = 1

    def __init__(self, cause: str = "", fix: str = "", place: Location | None = None) -> None:
        super().__init__(cause)
        self.cause, self.fix = cause, fix
        self.problems: tuple[Problem, ...] = (Problem(place, cause, fix),)

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        """Several problems at once, in the order given."""
        error = cls.__new__(cls)
        error._hold(problems)
        return error

    def _hold(self, problems: Iterable[Problem]) -> None:
        held = tuple(dict.fromkeys(problems))
        CxwireError.__init__(self, *((held[0].cause, held[0].fix) if held else ()))
        self.problems = held

    def __str__(self) -> str:
        rest = len(self.problems) - MAX_SHOWN
        more = [f"... and {rest:,} more. Correct these first."] if rest > 0 else []
        return "\n".join([*map(str, self.problems[:MAX_SHOWN]), *more])


class InputError(CxwireError):
    """Something the user typed or saved cannot be used."""

    exit_code = 2


class FileError(InputError):
    """Every problem found in a stack file and the files it names."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self._hold(sorted(problems))
