"""A plan or a difference as one GitHub comment. Users' text appears only as code, which is inert."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cxwire.commands.plan.changes import FILES_TITLE, TITLES, Arrow, Difference
from cxwire.commands.plan.diagram import arrow_of, mermaid
from cxwire.commands.plan.words import facts, grant_phrase, operations
from cxwire.text import printable
from cxwire.wiring import Connection, Tool, Wiring
from cxwire.wiring.gcloud import gcloud_command

COMMENT_LIMIT = 65_536
# The rest is for the note on what was left out, and for the lines that `cxwire ci comment` adds.
_BUDGET = COMMENT_LIMIT - 2_000
_READABLE_EDGES = 40
# Every topic shows this many lines before any shows more, so that a flood of one hides no other.
_FIRST_LINES = 20

_VERDICT, _DIAGRAM = "Stacks", "Diagrams"
_CALLS, _MANUAL, _WARNINGS = "Connections", "Manual grants", "Warnings"
*_URGENT, _ADVICE, _REST = TITLES.values()
_PRIORITY = [_VERDICT, FILES_TITLE, *_URGENT, _WARNINGS, _MANUAL, _DIAGRAM, _CALLS, _ADVICE, _REST]


@dataclass(frozen=True)
class _Item:
    stack: str
    topic: str
    text: str


def code(text: str) -> str:
    """One line of inline code, which nothing in `text` can end."""
    inert = " ".join(printable(text).split()) or "(empty)"
    if "`" not in inert:
        return f"`{inert}`"
    # GitHub's parser pairs no run longer than 80, so a longer one in the text is broken up.
    inert = re.sub("(`{32})(?=`)", r"\1 ", inert)
    fence = "`" * (1 + max(map(len, re.findall("`+", inert))))
    return f"{fence} {inert} {fence}"


def plan_markdown(wiring: Wiring) -> str:
    tools = {tool.path: tool for tool in wiring.toolsets}
    topics = {
        _DIAGRAM: [_diagram([arrow_of(connection) for connection in wiring.connections])],
        _CALLS: (_connection(each, tools.get(each.path)) for each in wiring.connections),
        _MANUAL: (_bullet(code(g.because[0]), gcloud_command(g)) for g in wiring.grants if g.manual),
        _WARNINGS: (_bullet(code(warning)) for warning in wiring.warnings),
    }
    return _fitted([_Item(wiring.stack, topic, text) for topic, texts in topics.items() for text in texts])


def difference_markdown(differences: Iterable[Difference], commits: tuple[str, str] | None = None) -> str:
    """`commits` are the one that is checked out, and the earlier one."""
    differences = list(differences)
    files = dict.fromkeys(file for difference in differences for file in difference.files)
    items = [_Item("", FILES_TITLE, _bullet(code(file))) for file in files]
    items += [item for difference in differences for item in _items(difference)]
    head = "Commit {:.12} against {:.12}.\n\n".format(*commits) if commits else ""
    return head + (_fitted(items) or "No stacks.")


def _items(difference: Difference) -> Iterator[_Item]:
    name = difference.stack
    problem = f" {code(difference.problem[:500])}" if difference.problem else ""
    yield _Item(name, _VERDICT, difference.verdict + problem)
    for kind, title in TITLES.items():
        for change in difference.of_kind(kind):
            yield _Item(name, title, _bullet(change.sentence(code), change.command))
    if difference.shows_access:
        yield _Item(name, _DIAGRAM, _diagram(difference.calls))


def _connection(connection: Connection, toolset: Tool | None) -> str:
    target = connection.target
    details = [
        *([f"URL: {code(target.send_url)}"] if target.url else []),
        *([f"Through the bridge: {code(connection.first_hop.url)}"] if connection.bridge else []),
        *([f"Operations: {code(operations(toolset))}"] if toolset else []),
        f"Authentication: {code(connection.auth.label)}",
        *(f"Grant: {code(grant_phrase(grant))}" for grant in connection.grants),
    ]
    return "\n  - ".join(
        [f"- {code(connection.source)} calls {code(target.name)} ({facts(connection)})", *details]
    )


def _bullet(text: str, command: str = "") -> str:
    return f"- {text}" + (f"\n  ```sh\n  {printable(command)}\n  ```" if command else "")


def _diagram(calls: Sequence[Arrow]) -> str:
    return f"\n```mermaid\n{mermaid({'': calls}, _READABLE_EDGES)}\n```"


def _headings(item: _Item) -> dict[tuple[str, ...], str]:
    if item.topic == FILES_TITLE:
        return {(): f"\n### {FILES_TITLE}\n"}
    headings: dict[tuple[str, ...], str] = {(item.stack,): f"\n### Stack {code(item.stack)}\n"}
    if item.topic not in (_VERDICT, _DIAGRAM):
        headings[item.stack, item.topic] = f"\n#### {item.topic}\n"
    return headings


def _fitted(items: list[_Item]) -> str:
    """Keeps what matters most, taking from each stack in turn, and counts the rest."""
    turns: Counter[tuple[str, str]] = Counter()
    ranked = []
    for position, item in enumerate(items):
        turn = turns[item.stack, item.topic] = turns[item.stack, item.topic] + 1
        ranked.append((turn > _FIRST_LINES, _PRIORITY.index(item.topic), turn, position))
    room, kept = _BUDGET, []
    opened: set[tuple[str, ...]] = set()
    left_out: Counter[str] = Counter()
    for *_, position in sorted(ranked):
        item = items[position]
        headings = {key: text for key, text in _headings(item).items() if key not in opened}
        # Bytes, because no way of counting characters gives more.
        size = sum(len(text.encode()) + 1 for text in (*headings.values(), item.text))
        if size > room:
            left_out[item.topic] += 1
        else:
            room -= size
            opened.update(headings)
            kept.append(position)
    lines: dict[object, str] = {}  # keyed, so that a heading appears once
    for position in sorted(kept):
        lines.update(_headings(items[position]).items())
        lines[position] = items[position].text
    return (_notice(left_out) + "\n".join(lines.values())).strip()


def _notice(left_out: Counter[str]) -> str:
    counts = "; ".join(f"{topic.lower()}: {number:,}" for topic, number in left_out.items())
    advice = "`cxwire plan` prints everything in its text format."
    return counts and f"> [!WARNING]\n> Left out to fit one comment ({counts}). {advice}\n"
