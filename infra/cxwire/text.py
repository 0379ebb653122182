"""Keeps other people's text from being read as anything but text."""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
KEY_PREFIX = re.compile(
    r"(AIza|ya29\.|GOCSPX-|gh[pousr]_|github_pat_|xox[a-z]-|sk[-_](live|test|proj|ant)|eyJ).{12}"
)
_LOOK_ALIKES = re.compile("[\u00a0\u200b\u2013\u2014\u2018\u2019\u201c\u201d\u3000\uff01-\uff5e]")


def printable(text: str) -> str:
    """Spell out the characters that could drive a terminal. Tabs and line feeds stay."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def printable_json(text: str) -> str:
    """The same for JSON text, whose value does not change."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def nearest(typed: str, choices: Iterable[str]) -> str | None:
    """The choice that was probably meant."""
    by_folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(typed[:100].lower(), by_folded, n=1, cutoff=0.65)
    return by_folded[matches[0]] if matches else None


def suggestion(typed: str, choices: Collection[str]) -> str:
    if match := nearest(typed, choices):
        return f"Did you mean `{match}`?"
    shown = ", ".join(f"`{choice}`" for choice in itertools.islice(choices, 15))
    return f"Use one of {shown}{', ...' if len(choices) > 15 else ''}." if choices else ""


def looks_like_key(text: str) -> bool:
    """Whether a value is more likely a pasted credential than a name."""
    runs = (run for run in re.findall(r"[A-Za-z0-9]{20,}", text) if not _is_words(run))
    return bool(KEY_PREFIX.match(text)) or any(len(re.findall(r"[A-Za-z]\d", run)) > 1 for run in runs)


def _is_words(run: str) -> bool:
    """Whether it is mostly words that can be said, as a2aServicenowApiKeyV1 is."""
    words = (word.lower() for word in re.findall(r"[A-Z][a-z]{2,}|^[a-z]{3,}", run))
    said = (word for word in words if re.search("[aeiouy]", word) and not re.search("[^aeiouy]{4}", word))
    return sum(map(len, said)) >= 0.7 * len(run)


def quoted(text: str) -> str:
    """A user's value for an error message, unless it may be a credential."""
    if looks_like_key(text):
        return "(not shown: it looks like a key)"
    return f"`{text if len(text) <= 80 else text[:77] + '...'}`"


def paste_hint(text: str) -> str:
    """Names what copying from a web page or a chat leaves in a text, which is easy to overlook."""
    if odd := _LOOK_ALIKES.search(text):
        return f" It holds U+{ord(odd[0]):04X} {unicodedata.name(odd[0])}: retype that."
    return " Remove the ``` lines of the Markdown fence." if text.lstrip().startswith("```") else ""
