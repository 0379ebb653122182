"""Evaluates as much of an IAM condition as can be told without the request: names and expiry dates."""

import ast
import operator
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

# With these replaced, CEL's expressions parse as Python's. They are only parsed, never run.
_OPERATORS = {"&&": " and ", "||": " or ", "!": " ~", "\n": " "}
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|!=|&&|\|\||!|\n""")
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def admits(expression: str, names: Collection[str], moment: datetime | None = None) -> bool | None:
    """Whether it admits a request at that moment, or now. None if that cannot be told.

    `names` are what `resource.name` may be; they must all agree.
    """
    moment = moment or datetime.now(UTC)
    if "\\" in expression:  # the two languages read escapes differently
        return None
    python = _TOKEN.sub(lambda token: _OPERATORS.get(token[0], token[0]), expression)
    try:
        tree = ast.parse(python.strip(), mode="eval").body
        verdicts = {_value(tree, name, moment) for name in names} or {_value(tree, None, moment)}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    verdict = verdicts.pop()
    return verdict if isinstance(verdict, bool) and not verdicts else None


def moments_ahead(expression: str) -> list[datetime]:
    """When its answer may yet change: at each date in it that is still to come, and just after."""
    moments = []
    for text in re.findall(r"""timestamp\s*\(\s*["']([^"']*)""", expression):
        with suppress(ValueError, TypeError, OverflowError):  # `admits` cannot tell such a date either
            if (moment := datetime.fromisoformat(text)) > datetime.now(UTC):
                moments += [moment, moment + timedelta(microseconds=1)]
    return moments


def _value(node: ast.expr, name: str | None, now: datetime) -> bool | str | datetime | None:
    match node:
        case ast.BoolOp(op=joiner, values=operands):
            values, decisive = {_value(each, name, now) for each in operands}, isinstance(joiner, ast.Or)
            return decisive if decisive in values else (not decisive if values == {not decisive} else None)
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            value = _value(operand, name, now)
            return not value if isinstance(value, bool) else None
        case ast.Compare(left=left, ops=[comparison], comparators=[right]) if (
            type(comparison) in _COMPARISONS
        ):
            sides = _value(left, name, now), _value(right, name, now)
            return None if None in sides else _COMPARISONS[type(comparison)](*sides)
        case ast.Call(func=ast.Attribute(value=owner, attr="startsWith" | "endsWith" as test), args=[part]):
            text, affix = _value(owner, name, now), _value(part, name, now)
            if isinstance(text, str) and isinstance(affix, str):
                return text.startswith(affix) if test == "startsWith" else text.endswith(affix)
        case ast.Call(func=ast.Name(id="timestamp"), args=[ast.Constant(value=str(moment))]):
            return datetime.fromisoformat(moment)
        case ast.Attribute(value=ast.Name(id="request"), attr="time"):
            return now
        case ast.Attribute(value=ast.Name(id="resource"), attr="name"):
            return name
        case ast.Name(id="true" | "false" as literal):
            return literal == "true"
        case ast.Constant(value=str(literal)):
            return literal
    return None
