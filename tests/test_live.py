"""scripts/live, against the sandbox."""

import subprocess

import pytest

from tests.harness import REPOSITORY
from trials import topics  # noqa: F401
from trials.run import TRIALS
from trials.table import assumptions


def test_each_trial_is_an_assumption_of_the_manual():
    assert sorted(name for _, name in assumptions() if name) == sorted([*TRIALS, "deploys", "destroys"])


@pytest.mark.engine
def test_every_trial_runs_and_the_table_says_that_it_was_the_sandbox(tmp_path):
    command = [REPOSITORY / "scripts/live", "--sandbox", "--yes", "--out", tmp_path / "table.md"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    table = (tmp_path / "table.md").read_text()
    assert "Ran on the sandbox" in table and table.count("| holds |") == len(TRIALS) + 2
    assert "you@example.com" not in table
