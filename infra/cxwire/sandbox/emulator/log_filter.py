"""Logging's query language, as far as comparisons, AND, OR, NOT and brackets go."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.errors import invalid

Test = Callable[[Json], bool]

MAX_LENGTH = 20_000
_STRING = r'"(?:[^"\\]|\\.)*"'
_FIELD = rf"\w+|{_STRING}"
_COMPARISON = re.compile(rf"((?:{_FIELD})(?:\.(?:{_FIELD}))*)\s*(=~|!=|>=|<=|[=<>:])\s*({_STRING}|[\w*.-]+)")
_TOKEN = re.compile(rf"[()]|(?:AND|OR|NOT)\b|{_COMPARISON.pattern}|\S+")
_ORDER = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}


def compiled(text: str) -> Test:
    if len(text) > MAX_LENGTH:
        raise invalid(f"A filter has at most {MAX_LENGTH} characters.")
    tokens = [each[0] for each in _TOKEN.finditer(text)][::-1]
    test = _all(tokens)
    if tokens:
        raise invalid("Unparseable filter: a bracket is not opened.")
    return test


def _all(tokens: list[str]) -> Test:
    """In this language OR binds more tightly than AND, which may be left out."""
    tests: list[Test] = []
    while tokens and tokens[-1] != ")":
        if tests and tokens[-1] == "AND":
            tokens.pop()
        choices = [_one(tokens)]
        while tokens and tokens[-1] == "OR":
            tokens.pop()
            choices.append(_one(tokens))
        tests.append(partial(_meets, any, choices))
    return partial(_meets, all, tests)


def _meets(how_many: Callable[[Iterator[bool]], bool], tests: list[Test], entry: Json) -> bool:
    return how_many(each(entry) for each in tests)


def _one(tokens: list[str]) -> Test:
    token = tokens.pop() if tokens else ""
    if token == "NOT":
        negated = _one(tokens)
        return lambda entry: not negated(entry)
    if token == "(":
        inner = _all(tokens)
        if not tokens:
            raise invalid("Unparseable filter: a bracket is not closed.")
        tokens.pop()
        return inner
    if not (found := _COMPARISON.fullmatch(token)):
        raise invalid(f"Unparseable filter at '{token}'.")
    path = [each.strip('"') for each in re.findall(_FIELD, found[1])]
    return lambda entry: any(_compare(each, found[2], found[3]) for each in _values(entry, path))


def _values(value: Any, path: list[str]) -> Iterator[Any]:
    """A test of a list is met by any of its items, and a missing field meets none."""
    if isinstance(value, list):
        yield from (each for item in value for each in _values(item, path))
    elif not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        yield from _values(value[path[0]], path[1:])


def _compare(value: Any, sign: str, typed: str) -> bool:
    if sign == "=~":
        return bool(re.search(typed[1:-1], str(value)))
    wanted = json.loads(typed) if typed.startswith('"') else typed
    if sign == ":":
        return typed == "*" or wanted.lower() in str(value).lower()
    if type(value) in (int, float):
        return bool(re.fullmatch(r"-?\d+(\.\d+)?", wanted) and _ORDER[sign](value, float(wanted)))
    return bool(_ORDER[sign](str(value).lower(), wanted.lower()))
