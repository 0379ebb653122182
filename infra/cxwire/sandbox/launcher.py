"""`pulumi`, inside the sandbox: the real engine, run on a stand-in for the project's folder.

The stand-in has its own Pulumi.yaml, whose `main` is the real program, and its own stack
settings. So no Pulumi command can read or change the real ones.
"""

import json
import os
import secrets
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from cxwire.files import write_atomically
from cxwire.sandbox.programs import engine_program, exclusive
from cxwire.sandbox.state_key import SECRETS_PROVIDER

STAND_IN_VALUE = "generated-for-a-rehearsal"
EXPORT = "export.json"
"""In the state folder: a state that the stack starts from."""
SELECTED = "selected"
"""In the scratch folder, once the stack has been selected and given its secrets."""

_PATH_OPTIONS = ("--policy-pack", "--policy-pack-config", "--file", "--out", "--plan", "--save-plan")
_LONG_FORMS = {"-C": "--cwd", "-s": "--stack"}


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What the sandbox tells the launcher."""

    root: str
    state: str
    scratch: str
    stack: str
    secret_ids: list[str]


def main(launch: Launch, arguments: list[str]) -> None:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    arguments, verbatim = _joined(arguments[:end]), arguments[end:]
    folder = Path(_option(arguments, "--cwd") or ".").resolve()
    project = next(filter(None, (_file(each, "Pulumi") for each in (folder, *folder.parents))), None)
    if project and folder.is_dir():
        arguments = [_anchored(each, folder) for each in arguments if not each.startswith("--cwd=")]
        with exclusive(Path(launch.scratch) / "lock", "Waiting for another pulumi command to start..."):
            _prepare(
                launch, project, None if {"init", "rm"} & {*arguments} else _option(arguments, "--stack")
            )
    if arguments[:2] == ["stack", "init"]:  # the user's own option comes later, and wins
        name = _option(arguments, "--stack") or next((each for each in arguments[2:] if each[:1] != "-"), "")
        arguments.insert(2, _key_option(name, "default"))
    if arguments[:1] == ["import"]:
        arguments.append("--generate-code=false")  # that needs the schema of the real pulumi-gcp plugin
    os.execv(engine_program(), ["pulumi", *arguments, *verbatim])


def stand_in_for(project_file: str, state: Path) -> Path:
    """The folder that stands in for a Pulumi project, given the path of its file from the root."""
    return state / "projects" / quote(project_file, safe="")


def _prepare(launch: Launch, project: Path, named: str | None) -> None:
    """Enter the stand-in, with the stacks that the command needs in it."""
    settings = _read(project)
    stand_in = stand_in_for(os.path.relpath(project, launch.root), Path(launch.state))
    kept = {key: settings[key] for key in ("name", "config") if key in settings}
    program = project.parent / settings.get("main", ".")
    # Without the `virtualenv` option, the program runs in the sandbox's own Python.
    write_atomically(
        stand_in / "Pulumi.yaml", yaml.safe_dump(kept | {"runtime": "python", "main": str(program)})
    )
    os.chdir(stand_in)
    real_settings = project.parent / settings.get("stackConfigDir", ".")
    selected = Path(launch.scratch, SELECTED)
    if project.parent == Path(launch.root) and not selected.exists():
        _copy_settings(real_settings, launch.stack)
        _pulumi("stack", "select", "--create", _key_option(launch.stack, SECRETS_PROVIDER), launch.stack)
        _generate_secrets(launch)
        _import_state(launch)
        selected.touch()
    if named and _copy_settings(real_settings, named.rpartition("/")[2]):
        _pulumi("stack", "init", "--no-select", f"--secrets-provider={SECRETS_PROVIDER}", named)


def _key_option(stack: str, otherwise: str) -> str:
    """Settings outlive `stack rm --preserve-config`, and their secrets open only with the key they had."""
    file = _file(Path(), f"Pulumi.{stack.rpartition('/')[2]}")
    kept = _read(file) if file else {}
    had = "passphrase" if "encryptionsalt" in kept else otherwise
    return f"--secrets-provider={kept.get('secretsprovider', had)}"


def _copy_settings(real: Path, stack: str) -> bool:
    """Start a new stack from the real one's plain values; its secrets cannot be read here."""
    copy, original = Path(f"Pulumi.{stack}.yaml"), _file(real, f"Pulumi.{stack}")
    if copy.exists():
        return False
    values = _read(original).get("config") or {} if original else {}
    plain = {key: value for key, value in values.items() if '"secure":' not in json.dumps(value, default=str)}
    write_atomically(copy, yaml.safe_dump({"config": plain}))
    return True


def _generate_secrets(launch: Launch) -> None:
    present = _read(Path(f"Pulumi.{launch.stack}.yaml")).get("config") or {}
    missing = [f"cxwire:{name}" for name in launch.secret_ids if f"cxwire:{name}" not in present]
    if missing:
        exported = Path(launch.state, EXPORT).exists()  # its secrets have all been given this value
        values = {
            key: STAND_IN_VALUE if exported else f"generated-{secrets.token_hex(12)}" for key in missing
        }
        _pulumi("config", "set-all", *(f"--secret={key}={value}" for key, value in values.items()))


def _import_state(launch: Launch) -> None:
    if (file := Path(launch.state, EXPORT)).exists():
        export, settings = json.loads(file.read_bytes()), _read(Path(f"Pulumi.{launch.stack}.yaml"))
        key = {"url": SECRETS_PROVIDER, "encryptedkey": settings["encryptedkey"]}
        export["deployment"]["secrets_providers"] = {"type": "cloud", "state": key}
        write_atomically(file, json.dumps(export))
        _pulumi("stack", "import", "--file", str(file))
        file.unlink()


def _pulumi(*arguments: str) -> None:
    command = [str(engine_program()), "--non-interactive", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr.strip())


def _file(folder: Path, stem: str) -> Path | None:
    return next((path for end in ("yaml", "yml") if (path := folder / f"{stem}.{end}").is_file()), None)


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {})
    except (yaml.YAMLError, TypeError, ValueError):
        sys.exit(f"{path} is not a YAML map.")


def _joined(arguments: list[str]) -> list[str]:
    """The arguments, with each option that matters here spelled `--name=value`."""
    joined, rest = [], iter(arguments)
    for argument in rest:
        if argument[:2] in _LONG_FORMS:
            value = argument[2:].removeprefix("=")
            argument = _LONG_FORMS[argument[:2]] + (f"={value}" if value else "")
        takes_value = argument in (*_PATH_OPTIONS, *_LONG_FORMS.values())
        joined.append(f"{argument}={next(rest, '')}" if takes_value else argument)
    return joined


def _option(arguments: list[str], name: str) -> str | None:
    return next((each.partition("=")[2] for each in reversed(arguments) if each.startswith(f"{name}=")), None)


def _anchored(argument: str, folder: Path) -> str:
    name, _, value = argument.partition("=")
    return f"{name}={folder / value}" if name in _PATH_OPTIONS and value else argument


if __name__ == "__main__":
    main(Launch(**json.loads(sys.argv[1])), sys.argv[2:])
