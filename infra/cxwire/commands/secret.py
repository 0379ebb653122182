"""`cxwire secret`."""

import sys

import click

from cxwire.commands.options import show, stack_option
from cxwire.errors import CxwireError, InputError
from cxwire.text import suggestion


@click.group()
def secret() -> None:
    """Store third-party keys that stay out of Pulumi's state."""


# Extra arguments are taken in so that a key typed as one is refused without being printed.
@secret.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@click.argument("name")
@stack_option()
def set_secret(name: str, stack_name: str) -> None:
    """Add a version to a `source: manual` secret, from standard input or a hidden prompt.

    \b
    Examples:
      cxwire secret set salesforce-client -s prod
      cxwire secret set salesforce-client -s prod < key.txt
    """
    from cxwire.cloud.errors import ApiError
    from cxwire.cloud.secrets import add_version, clean_value
    from cxwire.cloud.session import Session
    from cxwire.wiring import load_wiring

    if click.get_current_context().args:
        raise InputError("The value cannot be an argument: shells keep those.", "Pipe it in, or type it.")
    wiring = load_wiring(stack_name)
    declared = wiring.secrets.get(name)
    if declared is None:
        fix = suggestion(name, wiring.secrets) or "Declare it under `secrets`, with `source: manual`."
        raise InputError(f"The stack {wiring.stack} has no secret of that name.", fix)
    if declared.source != "manual":
        by_pulumi = f"Run `pulumi config set --secret cxwire:{name} -s {wiring.stack}`, then `pulumi up`."
        fix = by_pulumi if declared.source == "pulumi" else "Its owner adds the versions."
        raise InputError(f"{name} has `source: {declared.source}`.", fix)
    value = clean_value(_read_value(name), name)
    resource = declared.resource.name
    try:
        version = add_version(Session(), resource, value)
    except ApiError as error:
        if error.code == 404 or error.api_disabled:
            raise CxwireError(
                f"{resource} does not exist yet.", f"Run `pulumi up -s {wiring.stack}`."
            ) from None
        raise
    show(f"Added {resource}/versions/{version}")
    if declared.version != "latest":
        show(f"The stack pins version {declared.version}: write `version: {version}` and run `pulumi up`.")


def _read_value(name: str) -> str:
    from cxwire.cloud.secrets import MAX_VALUE_BYTES

    if sys.stdin is None:
        raise InputError("Standard input is closed, so there is no value.", "Pipe it in, or type it.")
    if sys.stdin.isatty():
        return str(click.prompt(f"Value of {name}", hide_input=True, err=True))
    try:
        # Enough to show that a value is too long, after a byte-order mark and a line end.
        return sys.stdin.buffer.read(MAX_VALUE_BYTES + 8).decode("utf-8")
    except UnicodeDecodeError:
        raise InputError("The value is not UTF-8 text.", "Save it as UTF-8, or type it.") from None
