import cel
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cxwire.estate.conditions import admits

NAME = "projects/p/apps/a"
YES, NO, UNCLEAR = f'resource.name == "{NAME}"', 'resource.name.endsWith("/b")', 'resource.type == "app"'


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        ('request.time < timestamp("2020-01-01T00:00:00Z")', False),
        ('request.time < timestamp("2999-01-01T00:00:00.000Z")', True),
        (f"{YES} ||\n {UNCLEAR}", True),
        (f"{NO} && {UNCLEAR}", False),
        (f"{YES} && {UNCLEAR}", None),
        (f"{NO} || {UNCLEAR}", None),
        (f"!({UNCLEAR})", None),
        ('resource.name != "a && b || !c"', True),
        ('request.time.getHours("UTC") < 24', None),
        ("resource.matchTag('1/env', 'prod')", None),
        (f"{YES} ? false : true", None),
        ('request.time < timestamp("soon")', None),
        ('request.time < "text"', None),
        ("resource.name", None),
        (r'resource.name != "\x41"', None),
        ("(" * 5000, None),
        ("", None),
    ],
    ids=lambda value: str(value)[:60],
)
def test_what_cannot_be_told_is_neither_admitted_nor_excluded(expression, verdict):
    assert admits(expression, [NAME]) is verdict


def test_a_name_that_is_not_certain_decides_nothing():
    assert admits(YES, []) is None
    assert admits(YES, [NAME, f"{NAME}/sessions/s"]) is None


_TEXTS = st.sampled_from([NAME, "projects/p", "/a", "x || y", "!", ""])
_TESTS = st.sampled_from(['resource.name == "{}"', "resource.name != '{}'"])
_CALLS = st.sampled_from(['resource.name.startsWith("{}")', '!resource.name.endsWith("{}")'])
_EXPRESSIONS = st.recursive(
    st.builds(str.format, _TESTS | _CALLS, _TEXTS),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{} && {}", "{}||{}", "({}) && ({})", "!({}) || {}"]), inner, inner
    ),
    max_leaves=8,
)


@given(_EXPRESSIONS)
def test_it_agrees_with_a_real_evaluator(expression):
    assert admits(expression, [NAME]) is cel.evaluate(expression, {"resource": {"name": NAME}})
