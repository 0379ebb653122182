import re

import pytest

from cxwire.policy.pack import INSTALL
from cxwire.policy.rules import RULES
from cxwire.policy.rules.grants import CONNECTION_ROLES
from tests.harness import REPOSITORY

pytestmark = pytest.mark.slow

PAGE = (REPOSITORY / "docs" / "policy.md").read_text("utf-8")


def test_the_page_states_the_rules_as_the_code_does():
    rows = re.findall(r"^\| `([\w-]+)` \| (error|advice) \| (.+) \| (.+) \|$", PAGE, re.MULTILINE)
    assert rows == [(rule.id, rule.severity, rule.reason, rule.fix) for rule in RULES]
    assert all(f"`{role.removeprefix('roles/')}`" in PAGE for role in CONNECTION_ROLES)
    assert INSTALL[-1] in PAGE


def test_the_pages_example_tests_pass(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    names = {}
    exec(re.search(r"```python\n(.+?)```", PAGE, re.DOTALL)[1], names)
    examples = [each for name, each in names.items() if name.startswith("test_")]
    assert examples
    for example in examples:
        example()
