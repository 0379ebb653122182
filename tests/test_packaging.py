"""Installed into a clean environment outside the checkout, as a stranger would."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.harness import REPOSITORY

pytestmark = pytest.mark.engine

UV = [sys.executable, "-m", "uv", "--quiet"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
BRIDGED = "extends: dev.yaml\nremotes: {weather_agent: {via: bridge}}\n"


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(source):
    run(*UV, "build", "--python", sys.executable, cwd=source)  # by way of the source distribution
    return next(source.glob("dist/*.whl")).as_uri()


def git_url(source):
    for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*GIT, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("published", [wheel, git_url])
def test_init_plan_check_and_a_call_through_a_bridge_work_from_an_installed_copy(tmp_path, published):
    source, venv, project = tmp_path / "source", tmp_path / "venv", tmp_path / "my agents"
    shutil.copytree(REPOSITORY / "infra", source / "infra")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    url = published(source)
    run(*UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    pins = REPOSITORY / "constraints.txt"
    run(*UV, "pip", "install", "--python", venv, "-c", pins, f"cxwire[sandbox] @ {url}", cwd=tmp_path)
    shutil.rmtree(source)

    unset = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    env["PATH"] = f"{venv / 'bin'}{os.pathsep}{os.defpath}"

    def cxwire(*arguments, cwd=project):
        return run(venv / "bin/cxwire", *arguments, cwd=cwd, env=env)

    assert cxwire("--version", cwd=tmp_path) == f"cxwire {version('cxwire')}\n"
    cxwire("init", project, cwd=tmp_path)
    hint, requirement = (project / "requirements.txt").read_text().splitlines()
    assert hint.startswith("# For CI")  # both copies are on this machine alone
    assert requirement.startswith(f"cxwire @ {url}")
    assert "roles/run.invoker" in cxwire("plan", "-s", "dev")
    cxwire("check")
    (project / "stacks/bridged.yaml").write_text(BRIDGED)
    up = "pulumi up --yes --skip-preview --parallel=32 && cxwire call support 'Ask weather_agent' -s bridged"
    assert "weather_agent answered" in cxwire("sandbox", "-s", "bridged", "--", "sh", "-c", up)
    assert "weather-481516234200" in (project / "out/bridged/cards/weather_agent.json").read_text()
