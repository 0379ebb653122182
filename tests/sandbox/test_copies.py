"""A sandbox that starts from a snapshot, and so fails as the real run would."""

import json
import sys

import pytest

from tests.console import APP, Console
from tests.harness import Running, emulated, lay_out, project
from tests.stacks import stack_text
from tests.wired import cxwire

pytestmark = pytest.mark.engine
STACK = f"""
apps: {{support: {{id: {APP.rpartition("/")[2]}, location: us, calls: {{desk: {{agents: AGENT}}}}}}}}
remotes:
  desk:
    {{kind: external, url: "https://t.example", auth: {{kind: api_key, header: k, secret: own}}, card: CARD}}
secrets: {{own: {{source: pulumi}}}}
"""
UP = ["pulumi", "up", "--yes", "--skip-preview", "--parallel=64"]


def sandbox(root, *words):
    return Running([sys.executable, "-m", "cxwire", "sandbox", "-s", "dev", *words], root, None).wait()


def test_a_copy_equals_its_snapshot_and_lacks_what_the_project_lacks(tmp_path, monkeypatch):
    lay_out(tmp_path, {"stacks/dev.yaml": stack_text(STACK.replace("AGENT", "not-there"))})
    monkeypatch.chdir(tmp_path)
    with emulated() as google:
        Console(google).with_every_kind()
        (tmp_path / "real.json").write_text(taken := cxwire("snapshot", "-s", "dev").stdout)
    copied = sandbox(tmp_path, "--seed", "real.json", "--", "cxwire", "snapshot", "-s", "dev")
    # The digests stand for what a snapshot withholds, and so for what its copy lacks.
    assert json.loads(copied.stdout)["answers"] == json.loads(taken)["answers"]
    rehearsed = sandbox(tmp_path, "--", *UP)
    assert rehearsed.code and "not-there" in rehearsed.output, rehearsed.output


def test_a_deployed_stack_is_rehearsed_from_its_exported_state_without_its_secrets(tmp_path):
    files = {"stacks/dev.yaml": stack_text(STACK.replace("AGENT", "root-agent"))}
    with project(tmp_path / "real", files) as p:
        p.run("pulumi config set --secret cxwire:own real-Zq81")
        p.up()
        files["real.json"] = p.run("cxwire snapshot -s dev").stdout
        files["state.json"] = p.run("pulumi stack export").stdout
    lay_out(root := tmp_path / "copy", files)
    seeded = sandbox(
        root, "--seed", "real.json", "--state", "state.json", "--", "pulumi", "preview", "--expect-no-changes"
    )
    assert seeded.code == 0, seeded.output
    assert not [path for path in root.rglob("*") if path.is_file() and b"Zq81" in path.read_bytes()]
