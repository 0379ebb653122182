"""Who calls whom, as the edges of a diagram."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from cxwire.output import Box, Edge, Phrase
from cxwire.output.diagram import Mark
from cxwire.wiring import Connection, Target
from cxwire.wiring.studio import APP_LABEL


def edges_of(calls: Iterable[tuple[Connection, Mark]]) -> tuple[Edge, ...]:
    """One of the stack's own apps has a double edge, a remote is a plain box, and a caller is a pill."""
    calls = list(calls)
    # A target that is still called is drawn as it is now.
    removed_first = sorted(calls, key=lambda call: call[1] != "removed")
    boxes = {connection.target.name: _box(connection.target) for connection, _ in removed_first}
    edges = []
    for connection, mark in calls:
        name = connection.source
        source = Box((name, Phrase(APP_LABEL)), "double") if connection.from_app else Box((name,), "pill")
        words = ", ".join(filter(None, (mark, "through a bridge" if connection.bridge else "")))
        edges.append(Edge(boxes.get(name, source), boxes[connection.target.name], mark=mark, words=words))
    return tuple(edges)


def _box(target: Target) -> Box:
    lines = target.name, Phrase(target.label), target.project or urlsplit(target.url).netloc
    return Box(lines, "double" if target.path[:1] == ("apps",) else "plain")
