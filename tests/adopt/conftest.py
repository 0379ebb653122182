import contextlib

import pytest

from tests.console import Console
from tests.harness import PULUMI_YAML, emulated, write_files


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "project"
    write_files(folder, {"Pulumi.yaml": PULUMI_YAML, "stacks/stack.schema.json": "{}"})
    with contextlib.chdir(folder):
        yield folder


@pytest.fixture
def console(root):
    with emulated() as google:
        yield Console(google)
