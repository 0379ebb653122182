"""Who calls whom, as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from cxwire.commands.plan.changes import Arrow, Mark
from cxwire.commands.plan.words import count
from cxwire.wiring import Connection
from cxwire.wiring.studio import APP_LABEL

# Mermaid's default limits; past either, it draws an error in place of the diagram.
MAX_EDGES = 500
MAX_CHARACTERS = 50_000

_ARROWS = {"": "-->", "new": "==>", "changed": "==>", "removed": "-.->"}
_COLOURS = {"new": "#1a7f37", "changed": "#bf8700", "removed": "#cf222e"}
# Labels are read as Markdown and as HTML. Only what is inert in both stays as it is.
_ACTIVE = re.compile(r"[^A-Za-z0-9._-]|(?<![A-Za-z0-9])[._-]|_(?![A-Za-z0-9])|(?<=(?i:www))\.")


def arrow_of(connection: Connection, mark: Mark = "") -> Arrow:
    target = connection.target
    return Arrow(
        source=connection.source,
        from_app=connection.from_app,
        target=target.name,
        detail=(target.label, target.project or urlsplit(target.url).netloc),
        to_app=target.path[:1] == ("apps",),
        bridged=bool(connection.bridge),
        mark=mark,
    )


def label(text: str) -> str:
    return _ACTIVE.sub(lambda found: f"#{ord(found[0])};", text)


def mermaid(stacks: Mapping[str, Sequence[Arrow]], most: int = MAX_EDGES) -> str:
    """Several stacks get a frame each. If not all calls fit, those that changed are drawn."""
    every = [(name, call) for name, calls in stacks.items() for call in calls]
    every.sort(key=lambda each: not each[1].mark)
    while True:
        drawn: dict[str, list[Arrow]] = {}
        for name, call in every[:most]:
            drawn.setdefault(name, []).append(call)
        lines = ["flowchart LR", *_body(drawn, framed=len(stacks) > 1)]
        if len(every) > most:
            lines.append(f'more["{count(len(every) - most, "more connection")} not drawn"]')
        elif not every:
            lines.append('none["No connections"]')
        if len(text := "\n  ".join(lines)) < MAX_CHARACTERS:
            return text
        most = min(most, len(every)) * 3 // 4


def _body(stacks: Mapping[str, Sequence[Arrow]], *, framed: bool) -> Iterator[str]:
    # Ids are made up, because a name such as `end` or `class` is a keyword.
    ids: dict[tuple[str, bool, str], str] = {}
    for number, (name, calls) in enumerate(stacks.items()):
        if framed:
            yield from (f'subgraph s{number}["{label(name)}"]', "direction LR")
        called = {call.target: call for call in calls}
        for call in calls:
            ends = (
                (name, not (call.from_app or call.source in called), call.source),
                (name, False, call.target),
            )
            for end in ends:
                if end not in ids:
                    ids[end] = f"n{len(ids)}"
                    yield ids[end] + (
                        f'(["{label(end[2])}"])' if end[1] else _node(end[2], called.get(end[2]))
                    )
        for call in calls:
            source, target = (
                ids[name, not (call.from_app or call.source in called), call.source],
                ids[name, False, call.target],
            )
            words = ", ".join(filter(None, (call.mark, "through a bridge" * call.bridged)))
            yield f"{source} {_ARROWS[call.mark]}{words and f'|{words}|'} {target}"
        if framed:
            yield "end"
    marks = [call.mark for calls in stacks.values() for call in calls]
    for mark, colour in _COLOURS.items():
        if edges := [str(index) for index, each in enumerate(marks) if each == mark]:
            yield f"linkStyle {','.join(edges)} stroke:{colour}"


def _node(name: str, called: Arrow | None) -> str:
    """One of the stack's own apps has a double edge, and a remote is a box. A caller is a pill."""
    kind, *places = called.detail if called else (APP_LABEL,)
    text = "<br>".join([label(name), kind, *map(label, places)])
    return f'["{text}"]' if called and not called.to_app else f'[["{text}"]]'
