"""A diagram of who reaches whom, and its writer: a Mermaid flowchart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from cxwire.output.phrases import Text, count, written

# Mermaid's default limits; past either, it draws an error in place of the diagram.
MAX_EDGES = 500
MAX_CHARACTERS = 50_000

Mark = Literal["", "new", "changed", "removed", "finding", "failing"]
_ARROWS = {"": "-->", "new": "==>", "changed": "==>", "removed": "-.->", "finding": "==>", "failing": "==>"}
_COLOURS = {"new": "#1a7f37", "changed": "#bf8700"} | dict.fromkeys(
    ("removed", "finding", "failing"), "#cf222e"
)
_SHAPES = {"plain": '["{}"]', "double": '[["{}"]]', "pill": '(["{}"])'}
_LONGEST_NAME = 120
# Labels are read as Markdown and as HTML. Only what is inert in both stays as it is.
_ACTIVE = re.compile(r"[^A-Za-z0-9._-]|(?<![A-Za-z0-9])[._-]|_(?![A-Za-z0-9])|(?<=(?i:www))\.")


@dataclass(frozen=True)
class Box:
    """A node of several lines or of a special shape. Equal boxes in one frame are one node."""

    lines: tuple[Text, ...]
    shape: Literal["plain", "double", "pill"] = "plain"


@dataclass(frozen=True)
class Edge:
    """An arrow between boxes or bare names. `words` are our own, and `frame` names a frame around it."""

    source: Box | str
    target: Box | str
    _: KW_ONLY
    mark: Mark = ""
    words: str = ""
    frame: str = ""


@dataclass(frozen=True)
class Diagram:
    """At most `most` edges are drawn, those with a mark first. `noun` is what an edge is called."""

    edges: Sequence[Edge]
    _: KW_ONLY
    most: int = MAX_EDGES
    noun: str = ""


def as_mermaid(diagram: Diagram) -> str:
    edges, most = sorted(diagram.edges, key=lambda edge: not edge.mark), diagram.most
    while True:
        lines = ["flowchart LR", *_body(edges[:most])]
        if (rest := len(edges) - most) > 0:
            more = count(rest, f"more {diagram.noun}") if diagram.noun else f"{rest:,} more"
            lines.append(f'more["{more} not drawn"]')
        elif diagram.noun and not edges:
            lines.append(f'none["No {diagram.noun}s"]')
        if len(text := "\n  ".join(lines)) < MAX_CHARACTERS:
            return text
        most = min(most, len(edges)) * 3 // 4


def label(text: str) -> str:
    return _ACTIVE.sub(lambda found: f"#{ord(found[0])};", text)


def _body(edges: Sequence[Edge]) -> Iterator[str]:
    frames: dict[str, list[Edge]] = {}
    for edge in edges:
        frames.setdefault(edge.frame, []).append(edge)
    # Ids are made up, because a name such as `end` or `class` is a keyword.
    ids: dict[tuple[str, Box | str], int] = {}

    def node(frame: str, end: Box | str) -> str:
        name = f'["{label(end[:_LONGEST_NAME])}"]' if isinstance(end, str) else ""
        return f"n{ids.setdefault((frame, end), len(ids))}{name}"

    for number, (frame, inside) in enumerate(frames.items()):
        if frame:
            yield from (f'subgraph s{number}["{label(frame)}"]', "direction LR")
        for end in dict.fromkeys(end for edge in inside for end in (edge.source, edge.target)):
            if isinstance(end, Box):
                text = "<br>".join(written(line, label) for line in end.lines)
                yield node(frame, end) + _SHAPES[end.shape].format(text)
        for edge in inside:
            arrow = _ARROWS[edge.mark] + (edge.words and f"|{edge.words}|")
            yield f"{node(frame, edge.source)} {arrow} {node(frame, edge.target)}"
        if frame:
            yield "end"
    marks = [edge.mark for inside in frames.values() for edge in inside]
    for mark, colour in _COLOURS.items():
        if marked := [str(index) for index, each in enumerate(marks) if each == mark]:
            yield f"linkStyle {','.join(marked)} stroke:{colour}"
