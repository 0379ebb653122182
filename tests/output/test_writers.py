"""One document in each format, and which findings fail."""

from pathlib import Path

import pytest

from cxwire.errors import Location
from cxwire.output import (
    Box,
    Bullet,
    Diagram,
    Edge,
    Finding,
    Paragraph,
    Phrase,
    Section,
    Table,
    Verbatim,
    as_markdown,
    as_mermaid,
    as_text,
    joined,
)

DOCUMENT = [
    Section(
        Phrase("Stack {}", "dev"),
        [
            Paragraph(Phrase("It calls {}.", joined(["a", "{b}", "c"], most=2))),
            Diagram([Edge("a", "b"), Edge("@c", "b", mark="finding")]),
            Section(Phrase("Empty"), []),
            Section(
                Phrase("Calls"), [Bullet("one\ntwo", [Phrase("by {}", "\x1b")], lead="+ ", command="ls")]
            ),
            Section(Phrase("Times"), [Table([["a|b", "1"], ["c", "22"]], [Phrase("Tool"), Phrase("ms")])]),
        ],
    ),
    Verbatim("```\nend"),
]


def test_text() -> None:
    assert as_text(DOCUMENT).split("\n\n") == [
        "Stack dev\n  It calls a, {b} and 1 more.",
        "Calls\n  + one\\ntwo\n      by \\x1b\n      ls",
        "Times\n  Tool  ms\n  a|b   1\n  c     22",
        "```\nend",
    ]


def test_markdown() -> None:
    assert as_markdown(DOCUMENT, level=2).split("\n\n") == [
        "## Stack `dev`",
        "It calls `a`, `{b}` and 1 more.",
        '```mermaid\nflowchart LR\n  n0["#64;c"] ==> n1["b"]\n  n2["a"] --> n1["b"]\n'
        "  linkStyle 0 stroke:#cf222e\n```",
        "### Calls",
        "- `one two`\n  - by `\\x1b`\n  ```sh\n  ls\n  ```",
        "### Times",
        "| Tool | ms |\n|---|---|\n| `a\\|b` | `1` |\n| `c` | `22` |\n```\n``\nend\n```",
    ]


def test_a_diagram_that_is_cut_keeps_the_marked_edges() -> None:
    app = Box(("my app", Phrase("an app")), "double")
    edges = [Edge(app, "old"), Edge(app, "fresh", mark="new", words="new")]
    assert as_mermaid(Diagram(edges, most=1, noun="call")).split("\n  ") == [
        "flowchart LR",
        'n0[["my#32;app<br>an app"]]',
        'n0 ==>|new| n1["fresh"]',
        "linkStyle 0 stroke:#1a7f37",
        'more["1 more call not drawn"]',
    ]


@pytest.mark.parametrize(
    ("severity", "tolerated", "waived", "fails", "strictly"),
    [
        ("error", False, None, True, True),
        ("error", False, "We know.", False, False),
        ("advice", False, None, False, False),
        ("unknown", False, None, True, True),
        ("unknown", True, None, False, True),
        ("declared", False, None, False, False),
        ("misspelt", False, None, True, True),
    ],
)
def test_what_fails(severity: str, tolerated: bool, waived: str | None, fails: bool, strictly: bool) -> None:
    finding = Finding(severity=severity, rule="r", subject="s", tolerated=tolerated, waived=waived)
    assert (finding.fails, finding.fails_strictly) == (fails, strictly)


def test_json_has_the_keys_that_are_asked_for() -> None:
    finding = Finding(severity="error", rule="r", subject="s", cause="c", location=Location(Path("a"), 3))
    expected = {"link": "r", "message": "c", "file": "a", "line": 3}
    assert finding.json(*expected) == expected
