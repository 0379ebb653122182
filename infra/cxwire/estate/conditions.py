"""Evaluates as much of an IAM condition as can be told without the request: names and expiry dates."""

import ast
import operator
import re
from collections.abc import Callable, Collection
from datetime import UTC, datetime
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


def admits(expression: str, names: Collection[str]) -> bool | None:
    """None if it cannot be told. `names` are what `resource.name` may be; they must all agree."""
    if "\\" in expression:  # the two languages read escapes differently
        return None
    python = _TOKEN.sub(lambda token: _OPERATORS.get(token[0], token[0]), expression)
    try:
        tree = ast.parse(python.strip(), mode="eval").body
        verdicts = {_value(tree, name) for name in names} or {_value(tree, None)}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    verdict = verdicts.pop()
    return verdict if isinstance(verdict, bool) and not verdicts else None


def _value(node: ast.expr, name: str | None) -> bool | str | datetime | None:
    match node:
        case ast.BoolOp(op=joiner, values=operands):
            values, decisive = {_value(each, name) for each in operands}, isinstance(joiner, ast.Or)
            return decisive if decisive in values else (not decisive if values == {not decisive} else None)
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            value = _value(operand, name)
            return not value if isinstance(value, bool) else None
        case ast.Compare(left=left, ops=[comparison], comparators=[right]) if (
            type(comparison) in _COMPARISONS
        ):
            sides = _value(left, name), _value(right, name)
            return None if None in sides else _COMPARISONS[type(comparison)](*sides)
        case ast.Call(func=ast.Attribute(value=owner, attr="startsWith" | "endsWith" as test), args=[part]):
            text, affix = _value(owner, name), _value(part, name)
            if isinstance(text, str) and isinstance(affix, str):
                return text.startswith(affix) if test == "startsWith" else text.endswith(affix)
        case ast.Call(func=ast.Name(id="timestamp"), args=[ast.Constant(value=str(moment))]):
            return datetime.fromisoformat(moment)
        case ast.Attribute(value=ast.Name(id="request"), attr="time"):
            return datetime.now(UTC)
        case ast.Attribute(value=ast.Name(id="resource"), attr="name"):
            return name
        case ast.Name(id="true" | "false" as literal):
            return literal == "true"
        case ast.Constant(value=str(literal)):
            return literal
    return None
