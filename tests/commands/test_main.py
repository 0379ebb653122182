import os
import subprocess
import sys

import click
import pytest
from click.shell_completion import ShellComplete

from cxwire.commands.main import main
from tests.harness import REPOSITORY
from tests.wired import cxwire


def leaves(command, path=()):
    if not isinstance(command, click.Group):
        yield path
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from leaves(command.get_command(context, name), (*path, name))


@pytest.mark.parametrize("path", list(leaves(main)), ids=" ".join)
def test_every_commands_help_has_an_example(path):
    assert f"cxwire {' '.join(path)}" in cxwire(*path, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(
    ("before", "typed", "offered"), [([], "pl", ["plan"]), (["plan", "-s"], "", ["dev", "prod", "staging"])]
)
def test_the_shell_completes_commands_and_stacks(monkeypatch, before, typed, offered):
    monkeypatch.chdir(REPOSITORY)
    completions = ShellComplete(main, {}, "cxwire", "_CXWIRE_COMPLETE").get_completions(before, typed)
    assert [each.value for each in completions] == offered


def test_a_piped_plan_has_no_colour_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cxwire", "plan", "-s", "prod"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True)
    assert "support -> weather_agent" in done.stdout
    assert "\x1b" not in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"pulumi", "google.auth", "requests", "grpc", "cxwire.sandbox"}


def test_the_plan_is_the_same_bytes_in_every_process():
    command = [sys.executable, "-m", "cxwire", "plan", "-s", "prod", "--format", "json"]
    outputs = {
        subprocess.check_output(command, cwd=REPOSITORY / "stacks", env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(outputs) == 1


def test_outside_a_project_the_message_says_how_to_start_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "cxwire init DIR" in cxwire("plan", "-s", "dev", expect=2).stderr
