"""Users' text stays text, and the output stays within what GitHub and Mermaid accept."""

import html
import re
import subprocess

import cmarkgfm
from cmarkgfm.cmark import Options
from hypothesis import example, given
from hypothesis import strategies as st

from cxwire.commands.plan.changes import Change, Difference
from cxwire.commands.plan.difference import compare
from cxwire.commands.plan.document import (
    difference_markdown,
    difference_mermaid,
    difference_text,
    plan_markdown,
    plan_text,
)
from cxwire.output import Box, Edge
from cxwire.output.diagram import label
from cxwire.output.markdown import code
from cxwire.wiring import wire
from tests.review.stacks import WEATHER, compared, loaded

PIECES = [
    *"`*_~[]()<>!#|\\&\"'$;{}%@: \t\n\r\x1b\x9b\u202e\u2028é",
    *("```", "\n# ", "\n- ", "<img src=x>", "<!--", "-->", "www.example.com", "https://example.com", "@team"),
]
AWKWARD = st.lists(st.sampled_from(PIECES), max_size=12).map(lambda pieces: f"zq{''.join(pieces)}zq")
NAMES = st.from_regex(r"zq[a_-]{0,8}zq", fullmatch=True)
PRINCIPALS = st.text("`$(){}'\"\\;&|<>*#!a", max_size=12).map("principal://zq{}".format)


def rendered(markdown):
    """As GitHub's own parser renders it, with raw HTML let through."""
    return cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)


def edits(text, name, member):
    return {
        f"remotes/{name}": {"kind": "gemini_enterprise", "location": "us", "display_name": text},
        "remotes/crm/card/description": text,
        "remotes/weather/grant": "manual",
        "callers/qa": {"member": member, "calls": ["weather", name]},
        "waivers": [{"rule": text, "subject": text, "reason": text}],
    }


@given(text=AWKWARD, name=NAMES, member=PRINCIPALS)
def test_users_text_is_inert_in_markdown_and_in_a_terminal(tmp_path, text, name, member):
    stack = loaded(tmp_path, edits(text, name, member))
    difference = compare(text, loaded(tmp_path), stack)
    for markdown in (difference_markdown([difference]), plan_markdown(wire(stack))):
        page = rendered(markdown)
        prose = re.sub(r"<code>[^<]*</code>", "", page)
        assert "zq" in page and "zq" not in prose
        assert set(re.findall(r"<([^\s/>]+)", prose)) <= {"h3", "h4", "p", "ul", "li", "pre"}
    for output in (difference_text([difference]), plan_text(wire(stack))):
        assert not re.search("[\x1b\x9b\r\u202e]", re.sub(r"\x1b\[\d+m", "", output))


@given(member=PRINCIPALS)
def test_a_printed_command_hands_gcloud_the_member_as_typed(tmp_path, member):
    stack = loaded(tmp_path, edits("a", "a", member))
    blocks = re.findall(r'<pre lang="sh"><code>([^<]*)', rendered(plan_markdown(wire(stack))))
    lines = [line for line in plan_text(wire(stack)).splitlines() if line.startswith("  gcloud")]
    for commands in (map(html.unescape, blocks), lines):
        script = "\n".join(["gcloud() { printf '%s\\n' \"$@\"; }", *commands])
        words = subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True).splitlines()
        assert f"--member={member}" in words


@given(text=AWKWARD | NAMES)
@example(text="www.example.com")
@example(text="a-_b_-c")
def test_a_mermaid_label_is_plain_or_spelled_as_entities(text):
    written = label(text)
    assert re.sub(r"#(\d+);", lambda entity: chr(int(entity[1])), written) == text
    assert re.fullmatch(r"(#\d+;|[A-Za-z0-9.-]|(?<=[A-Za-z0-9])_(?=[A-Za-z0-9]))*", written)
    assert "www." not in written


def call(target, mark="", source="app"):
    return Edge(Box((source,), "double"), Box((target, "external", "example.com")), mark=mark)


def mermaid(stacks):
    return difference_mermaid(
        [Difference(stack=name, status="changed", changes=(), calls=calls) for name, calls in stacks.items()]
    )


def test_several_stacks_are_framed_and_share_no_node():
    lines = mermaid({"dev": [call("a")], "prod": [call("a")]}).split("\n  ")
    assert [line for line in lines if re.match("subgraph|end|.*-->", line)] == [
        *('subgraph s0["dev"]', "n0 --> n1", "end"),
        *('subgraph s1["prod"]', "n2 --> n3", "end"),
    ]


def test_a_name_that_is_a_mermaid_keyword_is_never_an_id():
    assert not re.search("end|class", re.sub(r'"[^"]*"', "", mermaid({"dev": [call("end", source="class")]})))


def test_a_large_diagram_keeps_within_mermaids_limits_and_draws_the_changes():
    for width in (3, 60):
        calls = [call(f"{'a' * width}{n}") for n in range(999)]
        diagram = mermaid({"dev": [*calls, call("last", "new")]})
        edges = len(re.findall("-->|==>", diagram))
        assert 100 < edges <= 500 and len(diagram) < 50_000
        assert '"last<br>' in diagram and f"{1000 - edges} more connections not drawn" in diagram


def test_a_large_comment_keeps_what_is_destructive_and_counts_what_it_left_out(tmp_path):
    many = {f"remotes/r{n}": WEATHER | {"service": f"s{n}"} for n in range(600)}
    for app in range(3):
        many[f"apps/a{app}"] = {"location": "us", "calls": [f"r{n}" for n in range(app, 600, 3)]}
    large = compared(tmp_path, {}, many | {"remotes/crm/url": "https://elsewhere.example.com"})
    comment = difference_markdown([large, compared(tmp_path, {}, {"callers/front-desk": None})])
    assert len(comment) < 65_536 and "#### Destructive" in comment
    assert "elsewhere.example.com/message:send" in comment and "```mermaid" in difference_markdown([large])
    left_out = int(re.search(r"new access: ([\d,]+)", comment)[1].replace(",", ""))
    assert left_out + len(re.findall("can now call|can also call| gains ", comment)) == len(
        large.of_kind("gained")
    )
    plan = plan_markdown(wire(loaded(tmp_path, many)))
    assert len(plan) < 65_536 and "connections: " in plan and "```mermaid" in plan


@given(stacks=st.integers(1, 1500), changes=st.integers(0, 3), size=st.integers(0, 70_000))
def test_no_difference_passes_the_comment_limit(stacks, changes, size):
    change = Change("gained", "{}", ("😀" * (size // stacks),))
    comment = difference_markdown(
        [
            Difference(stack=f"s{n}", status="changed", changes=(change,) * changes, calls=(call("a"),))
            for n in range(stacks)
        ]
    )
    assert len(comment.encode()) < 64_500
    assert ("Left out" in comment) or comment.count("\n- ") == stacks * changes


@given(text=st.text("`a \\", min_size=1).map(lambda text: f"a{text}`"))
def test_a_backtick_is_shown_as_a_backtick(text):
    assert rendered(f"- {code(text)}") == f"<ul>\n<li><code>{' '.join(text.split())}</code></li>\n</ul>\n"
