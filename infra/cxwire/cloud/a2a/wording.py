"""The text of an answer, said once, from the passages in which an agent sent it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Carrier = Literal["artifact", "message", "progress", "outcome"]


@dataclass(eq=False)
class Passage:
    """The text of one artifact, of the direct messages, or of one status. `shown` has been passed on."""

    carrier: Carrier
    text: str = ""
    shown: str = ""


def squashed(text: str) -> str:
    """A text without its spacing, in which a repeat often differs."""
    return "".join(text.split())


def said_once(passages: Sequence[Passage]) -> str:
    """Agents repeat their answer: in statuses while they work, in an artifact, and in the last status."""
    words = {each: said for each in passages if (said := squashed(each.text))}
    progress = [each for each in words if each.carrier == "progress"]
    wholes: set[str] = set()
    kept: list[Passage] = []
    for carrier in ("artifact", "message", "outcome"):
        for each in (each for each in words if each.carrier == carrier):
            if words[each] not in wholes:
                kept = [*_without_ending(kept, words[each], words), each]
                wholes.add(words[each])
        wholes.add("".join(words[each] for each in kept))
    if not kept and progress:
        kept = [progress.pop()]
        wholes.add(words[kept[0]])
    progress = [each for each in progress if words[each] not in wholes]
    for whole in sorted(wholes):
        progress = _without_ending(progress, whole, words)
    chosen = {*kept, *progress}
    return "\n".join(each.text for each in words if each in chosen)


def _without_ending(pieces: list[Passage], whole: str, words: dict[Passage, str]) -> list[Passage]:
    """`pieces` without the last few, if those add up to `whole`."""
    end = len(whole)
    for index in reversed(range(len(pieces))):
        if not whole.endswith(words[pieces[index]], 0, end):
            break
        if not (end := end - len(words[pieces[index]])):
            return pieces[:index]
    return pieces


class LiveText:
    """Decides what of an unfinished answer can be shown. What may prove a repeat is held back."""

    def __init__(self) -> None:
        self._shown = ""
        self._last: Passage | None = None

    def more(self, passage: Passage) -> str:
        if not passage.text.startswith(passage.shown):
            return ""  # a correction, which cannot be shown as an addition
        piece = passage.text[len(passage.shown) :]
        words = squashed(piece)
        repeats = self._shown.endswith if passage.carrier == "progress" else self._shown.__contains__
        if not piece or (not passage.shown and repeats(words)):
            return ""
        gap = "" if self._last in (None, passage) else "\n"
        passage.shown, self._last = passage.text, passage
        self._shown += words
        return gap + piece

    def rest(self, answer: str) -> str:
        """The end of `answer` that was held back, if what has been shown is its start."""
        if not squashed(answer).startswith(self._shown):
            return ""
        ends = [0, *(at for at, character in enumerate(answer, 1) if not character.isspace())]
        rest = answer[ends[len(self._shown)] :]
        return rest if rest.strip() else ""
