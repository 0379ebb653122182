"""`cxwire import`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cxwire.commands.options import (
    format_option,
    location_option,
    project_option,
    show,
    show_json,
    stack_option,
    tell,
)
from cxwire.errors import InputError
from cxwire.files import write_atomically

if TYPE_CHECKING:
    from cxwire.cloud.importing.sources import Source
    from cxwire.wiring import Wiring


@click.command("import")
@click.argument("source")
@click.option("--as", "name", required=True, metavar="NAME", help="The remote's key, and its tool's name.")
@stack_option(required=False)
@project_option
@location_option
@click.option("--mcp", is_flag=True, help="SOURCE is an MCP server, though its address does not end in /mcp.")
@click.option("--force", is_flag=True, help="Replace a saved card that differs.")
@click.option("--not-a-key", "keyless", is_flag=True, help="Keep what looks like a key in SOURCE.")
@format_option()
def import_card(
    source: str,
    name: str,
    stack_name: str | None,
    project: str | None,
    location: str | None,
    mcp: bool,
    force: bool,
    keyless: bool,
    output_format: str,
) -> None:
    """Save a card or an OpenAPI document in stacks/, and print its entry for the stack file.

    SOURCE is a file, a URL, `registry:` and an agent's display name, or an agent's resource name.
    An MCP server's address is not contacted.

    \b
    Examples:
      cxwire import ~/Downloads/card.json --as crm
      cxwire import https://agent.example.com --as crm
      cxwire import orders.yaml --as orders_api
      cxwire import https://docs.example.com/mcp/ --as manuals
      cxwire import "registry:HR Agent" --as hr_agent -s dev
    """
    import yaml
    from pydantic import TypeAdapter, ValidationError

    from cxwire.cards import CardError
    from cxwire.cards.openapi.keys import errors_without_keys
    from cxwire.cloud.importing.entry import propose
    from cxwire.cloud.importing.sources import Source, without_keys
    from cxwire.stack import find_root
    from cxwire.stack.values import Name
    from cxwire.wiring import load_wiring

    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise click.BadParameter(
            "use up to 63 of A-Z, a-z, 0-9, _ and -, a letter first.", param_hint="--as"
        ) from None
    stacks = find_root() / "stacks"
    wiring = load_wiring(stack_name) if stack_name else None
    with errors_without_keys():
        found = Source(url=source, mcp=True) if mcp else _read(source, wiring, project, location)
        found = found if keyless else without_keys(found)
        try:
            proposal = propose(found, name, wiring)
        except CardError as error:
            raise InputError(f"{source}: {error}") from None

    shown = proposal.file and os.path.relpath(stacks / proposal.file)
    if shown:
        _save(Path(shown), found.text, force=force)
        tell(f"Saved {shown}.")
    if wiring and name in wiring.targets:
        proposal.notes.append(f"The stack already has an entry named {name}.")
    if output_format == "json":
        show_json({"card": shown, **proposal.sections, "notes": proposal.notes})
        return
    for note in proposal.notes:
        tell(f"Note: {note}")
    tell("Add this to your stack file:")
    show(yaml.safe_dump(proposal.sections, sort_keys=False, allow_unicode=True).rstrip())


def _read(source: str, wiring: "Wiring | None", project: str | None, location: str | None) -> "Source":
    from cxwire.cloud.destinations import registries_for
    from cxwire.cloud.identity import Identity
    from cxwire.cloud.importing.sources import address_of, from_file, from_registry, from_url
    from cxwire.cloud.registry import find_agent

    if url := address_of(source) or ("://" in source and source):
        return from_url(url, Identity())
    if named := re.fullmatch(r"(?:registry:)?projects/([^/]+)/locations/([^/]+)/agents/([^/]+)", source):
        project, location, wanted = named.groups()
    elif (wanted := source.removeprefix("registry:")) == source:
        return from_file(Path(source))
    registries = registries_for(wiring, project=project, location=location)
    return from_registry(find_agent(registries, wanted), Identity())


def _save(path: Path, text: str, *, force: bool) -> None:
    if not force and os.path.lexists(path) and path.read_bytes() != text.encode():
        raise InputError(
            f"{path} exists, and differs.", "Add `--force` to replace it, or choose another name."
        )
    write_atomically(path, text)
