"""What Pulumi.yaml and a stack's Pulumi settings say about running the program."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cxwire.errors import InputError, Location
from cxwire.policy.unknown import UNKNOWN


@dataclass(frozen=True, kw_only=True)
class PulumiSettings:
    """How to run the program. In `config` an encrypted value is UNKNOWN, with its key in `secret_keys`."""

    project: str
    main: Path
    config: dict[str, str]
    secret_keys: list[str]


def program_of(root: Path) -> Path | None:
    """The program's file or folder, if there is one."""
    main = root / str(_read(root, "Pulumi").get("main") or ".")
    return main if main.is_file() or (main / "__main__.py").is_file() else None


def read_settings(root: Path, stack: str) -> PulumiSettings:
    project = _read(root, "Pulumi")
    name = str(project.get("name", "project"))
    if not (main := program_of(root)):
        raise InputError("There is no program with a __main__.py.", "Point `main` in Pulumi.yaml at it.")
    values = {
        key: value.get("value", value.get("default")) if isinstance(value, dict) else value
        for key, value in _config(project).items()
    }
    values |= _config(_read(root / str(project.get("stackConfigDir") or "."), f"Pulumi.{stack}"))
    config = {
        key if ":" in key else f"{name}:{key}": _decrypted(value)
        for key, value in values.items()
        if value is not None
    }
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in config.items()}
    secret_keys = [key for key, text in texts.items() if UNKNOWN in text]
    return PulumiSettings(project=name, main=main, config=texts, secret_keys=secret_keys)


def _read(folder: Path, stem: str) -> dict[str, Any]:
    for path in (folder / f"{stem}.yaml", folder / f"{stem}.yml"):
        if path.is_file():
            try:
                return dict(yaml.load(path.read_bytes(), _Loader) or {})
            except (yaml.YAMLError, TypeError, ValueError):
                raise InputError("This is not a YAML map.", "Correct it.", Location(path)) from None
    return {}


def _config(settings: dict[str, Any]) -> dict[str, Any]:
    config = settings.get("config")
    return {str(key): value for key, value in config.items()} if isinstance(config, dict) else {}


def _decrypted(value: Any) -> Any:
    if isinstance(value, dict):
        return UNKNOWN if list(value) == ["secure"] else {str(k): _decrypted(v) for k, v in value.items()}
    return [_decrypted(each) for each in value] if isinstance(value, list) else value


class _Loader(yaml.CSafeLoader):
    """Reads a date as text, as Pulumi does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
