"""`cxwire upgrade`, on a project that the last release's own `init` wrote."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from cxwire import scaffold
from tests.harness import REPOSITORY
from tests.wired import cxwire

DEPLOY, TEST = ".github/workflows/deploy.yml", ".github/workflows/test.yml"


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    archive = subprocess.check_output(["git", "archive", "4317cdd", "infra"], cwd=REPOSITORY)
    with tarfile.open(fileobj=io.BytesIO(archive)) as release:
        release.extractall(folder)
    environment = os.environ | {"PYTHONPATH": str(folder / "infra")}
    subprocess.run([sys.executable, "-m", "cxwire", "init", "old"], cwd=folder, env=environment, check=True)
    assert "pulumi/actions@v6" in (folder / "old" / DEPLOY).read_text()
    cxwire("init", str(folder / "new"))
    return folder


@pytest.fixture
def old(projects, tmp_path, monkeypatch):
    shutil.copytree(projects / "old", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path / "stacks")
    return tmp_path


def contents(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def upgrade(*flags):
    files = json.loads(cxwire("upgrade", "--format=json", *flags).stdout)["files"]
    return {each["file"]: each["status"] for each in files}


def test_unedited_files_become_those_of_a_new_project_and_the_users_own_stay(old, projects):
    (old / TEST).write_bytes(b"\xef\xbb\xbf" + (old / TEST).read_bytes().replace(b"\n", b"\r\n"))
    before, new = contents(old), contents(projects / "new")
    assert "would be renewed" in cxwire("upgrade", "--dry-run").stdout and contents(old) == before
    assert set(upgrade().values()) == {"added", "renewed"}
    own = ("Pulumi.yaml", "requirements.txt", "bootstrap/", "infra/", "stacks/dev.yaml", "stacks/cards/")
    assert contents(old) == new | {name: data for name, data in before.items() if name.startswith(own)}
    assert cxwire("upgrade").stdout == "Everything is up to date.\n"


def test_an_edited_file_is_shown_and_a_deleted_one_stays_deleted_until_overwritten(old, projects):
    edited = (old / DEPLOY).read_bytes() + b"# caf\xe9\n"
    (old / DEPLOY).write_bytes(edited)
    (old / TEST).unlink()
    for _ in range(2):
        shown = cxwire("upgrade").stdout
        assert "\n-# caf" in shown and "\n+concurrency: deploy" in shown and f"{TEST}: deleted" in shown
        assert (old / DEPLOY).read_bytes() == edited and not (old / TEST).exists()
    assert upgrade("--overwrite", DEPLOY, "--overwrite", TEST) == {DEPLOY: "renewed", TEST: "added"}
    assert contents(old / ".github") == contents(projects / "new/.github")


def test_a_project_without_workflows_is_given_none(old):
    shutil.rmtree(old / ".github")
    upgrade()
    assert not (old / ".github").exists()


def test_a_later_cxwire_knows_what_this_one_wrote(old, monkeypatch):
    upgrade()
    later = scaffold._shipped() | {DEPLOY: "name: Later\n"}
    monkeypatch.setattr(scaffold, "_shipped", lambda: later)
    assert upgrade() == {DEPLOY: "renewed"}


def test_bad_input_changes_nothing(old):
    before = contents(old)
    assert "not a file that" in cxwire("upgrade", "--overwrite", "stacks/dev.yaml", expect=2).stderr
    (old / scaffold.RECORD).write_text("<<<<<<< HEAD")
    assert "Restore it from git" in cxwire("upgrade", expect=2).stderr
    (old / scaffold.RECORD).unlink()
    assert contents(old) == before
