"""The pinned release, taken from git's history and run in its own sandbox."""

import io
import json
import os
import subprocess
import sys
import zipfile

from tests.harness import REPOSITORY, Running

COMMIT = "4317cdd"


class Release:
    def __init__(self, folder):
        archive = subprocess.run(
            ["git", "archive", "--format=zip", COMMIT, "infra"], cwd=REPOSITORY, capture_output=True
        )
        assert not archive.returncode, f"Run `git fetch --unshallow`: {archive.stderr.decode()}"
        zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
        self.code = folder / "infra"

    def run(self, root, *command, stdin=""):
        """The output of the release's own `cxwire sandbox -s dev -- COMMAND`."""
        environment = os.environ | {"PYTHONPATH": str(self.code), "PYTHONDONTWRITEBYTECODE": ""}
        sandbox = [sys.executable, "-m", "cxwire", "sandbox", "-s", "dev", "--"]
        result = Running([*sandbox, *command], root, environment, stdin).wait()
        assert result.code == 0, result.output
        return result.stdout


def saved_cloud(root):
    """The resources, grants and secret values in the file that the release's sandbox wrote."""
    resources, policies, hidden, _ = json.loads((root / ".cxwire/sandbox/cloud.json").read_bytes())
    grants = {
        (resource, binding["role"], member, binding.get("condition", {}).get("expression"))
        for resource, policy in policies.items()
        for binding in policy["bindings"]
        for member in binding["members"]
    }
    return resources, grants, {name: value for name, value in hidden.items() if _is_key(name)}


def _is_key(name):
    return name.startswith("//secretmanager.")
