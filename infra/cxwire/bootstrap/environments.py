"""The stacks as CI sees them: in deployment order, with the settings that the bootstrap exported."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from cxwire.errors import CxwireError, InputError
from cxwire.text import quoted
from cxwire.wiring import Wiring

CLOUD_VARIABLE = "CXWIRE_CLOUD"
SET_VARIABLE = f"pulumi stack output github_variable | gh variable set {CLOUD_VARIABLE}"
_Word = Annotated[str, Field(pattern=r"^[!-~]+$")]
# `open`: previewed, so it may hold no secret. `allowed`: previewed with secrets. `closed`: not previewed.
Preview = Literal["open", "allowed", "closed"]


class Cloud(BaseModel):
    provider: _Word
    previewer: _Word
    deployer: _Word
    backend: _Word
    auditor: _Word | None = None  # the first release's bootstrap made none
    preview: Preview = "open"


def check_name(stack: Wiring) -> None:
    """The name becomes a Pulumi stack, a GitHub environment and part of a principal."""
    if not re.fullmatch(r"[A-Za-z\d][\w.-]{0,99}", stack.stack, re.ASCII):
        fix = "Rename its file, using A-Z, a-z, 0-9, _, - and ., with a letter or a digit first."
        raise InputError(f"CI cannot use the stack name {quoted(stack.stack)}.", fix)


def in_deployment_order(stacks: Iterable[Wiring]) -> list[Wiring]:
    ordered = sorted(stacks, key=lambda stack: (stack.production, stack.stack))
    for stack in ordered:
        check_name(stack)
    return ordered


def read_clouds(variable: str, stacks: Sequence[str]) -> dict[str, Cloud]:
    """The settings of each stack; or of none, while CI is not set up."""
    if not variable.strip():
        return {}
    try:
        clouds = TypeAdapter(dict[str, Cloud]).validate_json(variable)
    except ValidationError:
        fix = f"In bootstrap/, run `{SET_VARIABLE}`."
        raise InputError(f"{CLOUD_VARIABLE} is not what the bootstrap exports.", fix) from None
    if missing := [name for name in stacks if name not in clouds]:
        raise CxwireError(
            f"{CLOUD_VARIABLE} has no settings for {', '.join(missing)}, which CI would never deploy.",
            f"In bootstrap/, run `pulumi up` and `{SET_VARIABLE}`. If the stack's file was renamed, "
            "give it its old name back: its state is kept under that name.",
        )
    return {name: clouds[name] for name in stacks}


def setup_command(stack: str, backend: str, key: str) -> str:
    """The command that starts a new stack where CI keeps its state."""
    return f"PULUMI_BACKEND_URL={backend} pulumi stack init {stack} --secrets-provider={key}"


def move_command(stack: str, backend: str, key: str) -> str:
    """The command that moves a stack there. The key changes first: `stack init` re-encrypts nothing."""
    return (
        f"pulumi stack change-secrets-provider --stack {stack} {key} && {setup_command(stack, backend, key)} "
        f"&& pulumi stack export --stack {stack} "
        f"| PULUMI_BACKEND_URL={backend} pulumi stack import --stack {stack}"
    )
