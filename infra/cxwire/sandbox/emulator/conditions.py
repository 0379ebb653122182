"""IAM conditions: tests of `resource.name`, `request.time` and the roles that a request grants or revokes.

They may be joined with `&&`, `||` and `!`. A condition with anything else admits nothing.
"""

import operator
import re
from collections.abc import Collection
from datetime import UTC, datetime

_TEXT = r"""(?:"[^"\\]*"|'[^'\\]*')"""
_LIMIT = re.compile(
    r"""api\.getAttribute\(\s*["']iam\.googleapis\.com/modifiedGrantsByRole["']\s*,\s*\[\s*\]\s*\)"""
    rf"\s*\.hasOnly\(\s*\[(?P<roles>\s*(?:{_TEXT}\s*(?:,\s*{_TEXT}\s*)*)?)\]\s*\)"
)
_TEST = re.compile(
    rf"resource\.name\s*(?P<equality>[=!]=)\s*(?P<whole>{_TEXT})"
    rf"|resource\.name\.(?P<end>starts|ends)With\(\s*(?P<part>{_TEXT})\s*\)"
    rf"|request\.time\s*(?P<order>[<>])=?\s*timestamp\(\s*(?P<moment>{_TEXT})\s*\)"
    rf"|{_LIMIT.pattern}"
    r"|\b(?P<literal>true|false)\b"
)
_GROUP = re.compile(r"\(([TF](?:(?:&&|\|\|)[TF])*)\)")


def limits(expression: str) -> list[list[str]]:
    """The roles of each limit on granting that it holds."""
    return [[role[1:-1] for role in re.findall(_TEXT, listed)] for listed in _LIMIT.findall(expression)]


def admits(expression: str, name: str, modified: Collection[str] | None = ()) -> bool:
    """`modified` has the roles whose bindings the request changes; None if its service does not tell."""

    def reduced(group: re.Match[str]) -> str:
        return "T" if any("F" not in alternative for alternative in group[1].split("||")) else "F"

    # `!resource.name == "x"` negates the name, which is an error.
    if not re.fullmatch(r"[\s()&|!]*", _TEST.sub("", expression)) or re.search(
        r"!\s*(resource\.name\s*[=!]|request)", expression
    ):
        return False
    try:
        tested = _TEST.sub(lambda test: "T" if _passes(test, name, modified) else "F", expression)
    except (ValueError, TypeError):  # not a moment, or one without a zone
        return False
    formula, before = "".join(f"({tested})".split()), ""
    while formula != before:
        formula, before = _GROUP.sub(reduced, formula.replace("!T", "F").replace("!F", "T")), formula
    return formula == "T"


def _passes(test: re.Match[str], name: str, modified: Collection[str] | None) -> bool:
    if test["roles"] is not None:
        return modified is not None and set(modified) <= set(limits(test[0])[0])
    if test["equality"]:
        return (name == test["whole"][1:-1]) == (test["equality"] == "==")
    if test["end"]:
        return (name.startswith if test["end"] == "starts" else name.endswith)(test["part"][1:-1])
    if test["order"]:
        compare = operator.lt if test["order"] == "<" else operator.gt
        return bool(compare(datetime.now(UTC), datetime.fromisoformat(test["moment"][1:-1])))
    return test["literal"] == "true"
