"""The API page."""

import importlib
import re

import pytest

from tests.harness import REPOSITORY

ROWS = re.findall(r"^\| `(cxwire[\w.]+)` \| (.*?) \|", (REPOSITORY / "docs/api.md").read_text(), re.MULTILINE)


@pytest.mark.parametrize(("name", "listed"), ROWS, ids=[name for name, _ in ROWS])
def test_the_page_lists_what_a_module_exports(name, listed):
    module, names = importlib.import_module(name), re.findall(r"\w+", listed)
    assert [each for each in names if not hasattr(module, each)] == []
    assert sorted(names) == sorted(getattr(module, "__all__", names))
