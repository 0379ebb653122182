"""Values that only a deployment reveals. A rule that needs one says so, and does not pass."""

import functools
import re
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

UNKNOWN = "<unknown>"
_PLACEHOLDER = re.compile(r"(<unknown>|<(?:project-number|engine-id|secret-version):[^>]*>)")


class Undecided(Exception):
    """A check needs a value that is not known yet. The text says which."""


def known(value: T, what: str) -> T:
    """The value, unless a part of it is unknown. `what` names it for the reader."""
    if isinstance(value, str) and UNKNOWN in value:
        raise Undecided(f"Its {what} is not known until deployment.")
    return value


def may_be_same(one: str, other: str) -> bool:
    """Whether two subjects could turn out equal once their placeholders are filled in."""
    return stands_for(one, other) or stands_for(other, one)


class Subjects:
    """A set of subjects that can be asked about one with placeholders."""

    def __init__(self, subjects: Iterable[str]) -> None:
        self._all = set(subjects)
        self._open = [subject for subject in self._all if "<" in subject]

    def __contains__(self, subject: str) -> bool:
        return subject in self._all and UNKNOWN not in subject

    def has(self, subject: str, undecided: str) -> bool:
        """As `in`, but it raises Undecided where the answer may yet be yes."""
        if subject in self:
            return True
        if any(may_be_same(subject, each) for each in (self._all if "<" in subject else self._open)):
            raise Undecided(undecided)
        return False


def stands_for(template: str, text: str) -> bool:
    """Whether filling in the template's placeholders can give the text."""
    return template == text or ("<" in template and bool(_pattern(template).fullmatch(text)))


@functools.cache
def _pattern(template: str) -> re.Pattern[str]:
    def part(text: str) -> str:
        if text == UNKNOWN:
            return r"(?:[^\s<]|<[^>]*>)+"
        return rf"(?:\d+|{re.escape(text)})" if _PLACEHOLDER.fullmatch(text) else re.escape(text)

    if template.endswith(f" if {UNKNOWN}"):  # a condition may have spaces, or turn out to be absent
        return re.compile(_pattern(template.removesuffix(f" if {UNKNOWN}")).pattern + "(?: if .+)?", re.S)
    return re.compile("".join(map(part, _PLACEHOLDER.split(template))))
