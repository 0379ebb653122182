"""Which stacks a pull request may preview. A preview decrypts, and anyone who can push a branch runs one."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cxwire.bootstrap.environments import (
    CLOUD_VARIABLE,
    SET_VARIABLE,
    Cloud,
    Preview,
    check_name,
    read_clouds,
)
from cxwire.bootstrap.settings import Settings
from cxwire.document import read_bytes
from cxwire.errors import CxwireError, InputError, Problem
from cxwire.stack import find_root, stack_names
from cxwire.text import quoted, suggestion
from cxwire.wiring import Wiring, load_wiring
from cxwire.wiring.deployer import keys_in_state

ENCRYPTED = r"(^|[ {])secure: "  # how Pulumi writes a secret in a stack's settings
_NAMES_SHOWN = 5  # the comment has little room left


def settings_file(stack: str) -> str:
    return f"stacks/Pulumi.{stack}.yaml"


def holds_secrets(stack: Wiring, root: Path) -> bool:
    """A value in its settings counts even if the stack file no longer names it."""
    path = root / settings_file(stack.stack)
    return bool(keys_in_state(stack) or (path.is_file() and re.search(ENCRYPTED.encode(), read_bytes(path))))


def preview_of(settings: Settings, stack: str, *, secret: bool) -> Preview:
    if stack in settings.preview_secrets:
        return "allowed"
    return "closed" if secret else "open"


def check_allowed(settings: Settings, stacks: Sequence[Wiring]) -> None:
    names = [stack.stack for stack in stacks]
    for name in (each for each in settings.preview_secrets if each not in names):
        fix = suggestion(name, names) or "Take it out of the setting."
        raise InputError(f"The setting `previewSecrets` names {quoted(name)}, which is no stack.", fix)


def exposures(stacks: Sequence[Wiring], clouds: Mapping[str, Cloud], root: Path) -> list[Problem]:
    """The stacks that have gained a secret since the bootstrap let the previewer decrypt them."""
    return [
        Problem(
            None,
            f"The stack {name} has a `source: pulumi` key or a secret in its config, and anyone who can "
            "push a branch can still decrypt it. Nothing is previewed or deployed.",
            f"Use `source: manual`; or, in bootstrap/, run `pulumi up` and `{SET_VARIABLE}`. "
            "Replace any value that has been pushed.",
        )
        for name in _exposed(stacks, clouds, root)
    ]


def why_missing(environment: Mapping[str, str]) -> list[str]:
    """Sentences for the comment. What is wrong with a stack or the variable fails the review job instead."""
    notes = []
    with contextlib.suppress(CxwireError):
        root = find_root()
        stacks = [load_wiring(name, root) for name in stack_names(root)]
        for stack in stacks:
            check_name(stack)
        clouds = read_clouds(environment.get(CLOUD_VARIABLE, ""), [stack.stack for stack in stacks])
        if exposed := _exposed(stacks, clouds, root):
            notes.append(
                f"**Pulumi keeps a secret for {_listed(exposed)}, which previews can still decrypt.** Use "
                "`source: manual`, or run the bootstrap again. Replace any value that has been pushed."
            )
        if closed := [name for name, cloud in clouds.items() if cloud.preview == "closed"]:
            notes.append(
                f"There is no preview of {_listed(closed)}: it would let anyone who can push a branch "
                "decrypt a `source: pulumi` key, present or past. The bootstrap's `previewSecrets` setting "
                "allows that."
            )
    return notes


def _exposed(stacks: Sequence[Wiring], clouds: Mapping[str, Cloud], root: Path) -> list[str]:
    previewed = {name for name, cloud in clouds.items() if cloud.preview == "open"}
    return [stack.stack for stack in stacks if stack.stack in previewed and holds_secrets(stack, root)]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
    return ", ".join(f"`{name}`" for name in names[:_NAMES_SHOWN]) + more
