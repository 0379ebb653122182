"""The architecture page's two modules, added to a copy of cxwire with no other edit."""

import os
import shutil
import sys

import pytest

from tests.harness import REPOSITORY, Running, lay_out, write_files
from tests.review.stacks import git
from tests.stacks import stack_text
from tests.test_docs import blocks

STACK = """
apps: {support: {location: us, calls: {loans: {agents: root-agent}, vendor: {agents: root-agent}}}}
remotes:
  loans: {kind: team, team: loans, card: CARD}
  vendor: {kind: external, url: "https://v.example.com", auth: {kind: vendor_key, secret: key}, card: CARD}
secrets: {key: {source: pulumi}}
waivers:
  - rule: audit-inbound
    subject: roles/editor for serviceAccount:481516234200-compute@developer.gserviceaccount.com
      on projects/acme-support-dev
    reason: Nothing runs as it.
"""


@pytest.mark.engine
def test_a_kind_and_a_way_to_authenticate_are_one_module_each(tmp_path):
    shutil.copytree(REPOSITORY / "infra", tmp_path / "infra")
    modules = blocks(REPOSITORY / "docs/contributing.md", "python")
    write_files(tmp_path, {text.split()[1]: text for text in modules})
    lay_out(root := tmp_path / "project", {"stacks/dev.yaml": stack_text("")})
    for step in (["init"], ["add", "."], ["commit", "-m", "Empty"]):
        git(root, *step)
    write_files(root, {"stacks/dev.yaml": stack_text(STACK)})

    def cxwire(*words):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "infra")}
        result = Running([sys.executable, "-m", "cxwire", *words], root, environment).wait()
        assert result.code == 0, result.output
        return result.stdout

    for output in (cxwire("plan", "-s", "dev"), cxwire("plan", "--against", "HEAD")):
        assert all(each in output for each in ("loans-agent", "roles/run.invoker", "secretAccessor"))
    assert all(f'"{kind}"' in cxwire("schema") for kind in ("team", "vendor_key"))
    cxwire("check")
    steps = [
        "pulumi up --yes --skip-preview --parallel=64",
        *(f"cxwire {each} -s dev" for each in ("verify --strict", "audit --strict", "call vendor Direct")),
        "cxwire call support 'Ask loans and vendor' -s dev",
    ]
    said = cxwire("sandbox", "-s", "dev", "--", "sh", "-c", " && ".join(steps))
    assert all(
        each in said for each in ("2 of 2 connections ok", "] Direct", "loans answered", "vendor answered")
    )
