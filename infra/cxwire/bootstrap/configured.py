"""The bootstrap's grants, as far as a checkout or a CI job can tell them without its state."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cxwire.bootstrap.environments import CLOUD_VARIABLE, read_clouds
from cxwire.bootstrap.identities import ci_wiring
from cxwire.bootstrap.settings import Settings
from cxwire.document import parse_yaml, read_bytes
from cxwire.stack.values import account_project
from cxwire.wiring import Wiring

SETTINGS_VARIABLE = "CXWIRE_BOOTSTRAP_SETTINGS"  # another folder that has them


def ci_projects(folder: Path, environment: Mapping[str, str], stack: str) -> set[str]:
    """The project that the settings in `folder`, or CI's own, name.

    An account's name alone proves nothing: anyone can make a `cxwire-deploy-prod`.
    """
    found = {
        account_project(each.deployer)
        for each in read_clouds(environment.get(CLOUD_VARIABLE, ""), [stack]).values()
    }
    folders = {folder, Path(environment.get(SETTINGS_VARIABLE) or folder)}
    for path in (path for each in folders for path in each.glob("Pulumi.*.yaml")):
        config = parse_yaml(read_bytes(path), path, []).entries.get("config")
        named = (
            node
            for key, node in (config.entries if config else {}).items()
            if key.endswith("bootstrap:project")
        )
        found |= {node.value for node in named if isinstance(node.value, str)}
    return found


def granted_by(project: str, number: str, stacks: Sequence[Wiring]) -> Wiring:
    """No grant depends on the other settings."""
    return ci_wiring(
        Settings(project=project, repository="", repository_id="", branch="", location=""), number, stacks
    )
