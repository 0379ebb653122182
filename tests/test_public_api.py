"""The API page, and all that the first release exported or documented."""

import ast
import importlib
import re
import subprocess

import pytest

from tests.harness import REPOSITORY

COMMIT = "4317cdd"
ROWS = re.findall(r"^\| `(cxwire[\w.]+)` \| (.*?) \|", (REPOSITORY / "docs/api.md").read_text(), re.MULTILINE)


@pytest.mark.parametrize(("name", "listed"), ROWS, ids=[name for name, _ in ROWS])
def test_the_page_lists_what_a_module_exports(name, listed):
    module, names = importlib.import_module(name), re.findall(r"\w+", listed)
    assert [each for each in names if not hasattr(module, each)] == []
    assert sorted(names) == sorted(getattr(module, "__all__", names))


def test_what_the_first_release_exported_or_documented_is_where_it_was():
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=REPOSITORY, text=True)

    wanted = []
    for path in git("grep", "-l", "^__all__", COMMIT, "--", "infra/cxwire").split():
        (names,) = (
            each.value
            for each in ast.parse(git("show", path)).body
            if ast.unparse(each).startswith("__all__")
        )
        module = path.partition(":infra/")[2].removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        wanted += [(module, each) for each in ast.literal_eval(names)]
    shown = git("grep", "-h", "^from cxwire", COMMIT, "--", "docs", "README.md", "infra/cxwire/templates")
    wanted += [
        (line.split()[1], each)
        for line in shown.splitlines()
        for each in re.findall(r"\w+", line.partition(" import ")[2])
    ]
    assert len(wanted) > 40
    assert [each for each in wanted if not hasattr(importlib.import_module(each[0]), each[1])] == []
