import json

import pytest
import yaml

from tests.harness import REPOSITORY
from tests.wired import cxwire


def test_a_new_project_plans_and_has_this_repositorys_program(tmp_path, monkeypatch):
    folder = tmp_path / "my agents"
    cxwire("init", str(folder))
    monkeypatch.chdir(folder / "stacks")
    assert list(json.loads(cxwire("plan", "-s", "dev", "--format", "json").stdout)["cards"]) == [
        "weather_agent"
    ]
    assert (folder / "infra/__main__.py").read_text() == (REPOSITORY / "infra/__main__.py").read_text()
    assert (folder / "stacks/stack.schema.json").read_text() == cxwire("schema").stdout
    assert list(folder.glob(".github/workflows/*"))
    assert "cxwire @ " in (folder / "requirements.txt").read_text()


def names(folder):
    return [
        yaml.safe_load((folder / each / "Pulumi.yaml").read_bytes())["name"] for each in (".", "bootstrap")
    ]


@pytest.mark.parametrize(("folder", "start"), [("My Agents", "my-agents-"), ("2026 ☂", "agents-")])
def test_two_projects_in_folders_of_one_name_have_names_of_their_own(tmp_path, folder, start):
    found = []
    for team in ("a", "b"):
        cxwire("init", str(tmp_path / team / folder))
        found += names(tmp_path / team / folder)
    assert len(set(found)) == 4 and all(name.startswith(start) for name in found)


def test_a_chosen_name_is_kept_as_text_or_refused(tmp_path):
    assert "cannot be a project's name" in cxwire("init", str(tmp_path), "--name", "a: b", expect=2).stderr
    assert not list(tmp_path.iterdir())
    cxwire("init", str(tmp_path), "--name", "no")
    assert names(tmp_path) == ["no", "no-bootstrap"]


def test_nothing_is_written_if_a_file_is_in_the_way(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    assert "requirements.txt already exists" in cxwire("init", str(tmp_path), expect=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["requirements.txt"]


def test_an_existing_gitignore_is_added_to(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    cxwire("init", str(tmp_path))
    assert {"mine", ".cxwire/"} <= set((tmp_path / ".gitignore").read_text().splitlines())
