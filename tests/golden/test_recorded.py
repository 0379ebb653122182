"""What the shipped stacks plan, register and are found to have, held against a recording."""

import contextlib
import json
import re

import pytest
from click.testing import CliRunner

from cxwire.commands.main import main
from tests.golden.recording import assert_recorded
from tests.harness import REPOSITORY, lay_out, write_files

STACKS = ("dev", "staging", "prod")
FORMATS = {"text": "txt", "json": "json", "markdown": "md", "mermaid": "mmd"}
# The real program, with a note of each request that it sends to the engine.
PROGRAM = """
import json, pulumi
from google.protobuf.json_format import MessageToDict
from cxwire.deploy import deploy_stack

monitor = pulumi.runtime.settings.get_monitor()
register = monitor.RegisterResource

def noted(request):
    with open(f"../{pulumi.get_stack()}.jsonl", "ab", buffering=0) as file:
        file.write(json.dumps(MessageToDict(request)).encode() + b"\\n")
    return register(request)

monitor.RegisterResource = noted
deploy_stack()
"""
OPTIONS = ("protect", "retainOnDelete", "deleteBeforeReplace", "ignoreChanges", "additionalSecretOutputs")


def printed(root, *arguments):
    with contextlib.chdir(root):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    root = tmp_path_factory.mktemp("shipped")
    lay_out(root)
    write_files(root, {"infra/__main__.py": PROGRAM})
    return root, printed(root, "check", "--format", "json")


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("form", FORMATS)
def test_the_plan_is_as_recorded(stack, form):
    text = printed(REPOSITORY, "plan", "-s", stack, "--format", form)
    assert_recorded(f"{stack}.plan.{FORMATS[form]}", text)


def test_the_findings_are_as_recorded(checked):
    assert_recorded("findings.json", checked[1])


@pytest.mark.parametrize("stack", STACKS)
def test_the_resources_are_as_recorded(checked, stack):
    lines = []
    for request in map(json.loads, (checked[0] / f"{stack}.jsonl").read_text().splitlines()):
        inputs = {key: value for key, value in request.get("object", {}).items() if key != "__provider"}
        entry = {
            "resource": f"{request['type']}::{request['name']}",
            "after": sorted(urn.rpartition("$")[2] for urn in request.get("dependencies", ())),
            "inputs": inputs,
            "options": {key: request[key] for key in OPTIONS if request.get(key)},
        }
        lines.append(re.sub(r'"H4sI[^"]+"', '"(the source folder)"', json.dumps(entry, sort_keys=True)))
    assert_recorded(f"{stack}.resources.jsonl", "\n".join(sorted(lines)) + "\n")
