"""`cxwire adopt`."""

import difflib
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cxwire.commands.options import (
    format_option,
    show,
    show_json,
    show_progress,
    stack_option,
    tell,
    tool_option,
)

if TYPE_CHECKING:
    from cxwire.commands.adopt.adoption import Adoption


@click.command()
@click.argument("source")
@stack_option()
@tool_option()
@click.option(
    "--not-a-key",
    "keyless",
    multiple=True,
    metavar="NAME",
    help="Adopt this tool although it seems to hold a key.",
)
@click.option("--dry-run", is_flag=True, help="Show the edit, and write nothing.")
@format_option()
def adopt(
    source: str,
    stack_name: str,
    tools: tuple[str, ...],
    keyless: tuple[str, ...],
    dry_run: bool,
    output_format: str,
) -> None:
    """Write what an existing app calls into the stack file.

    SOURCE is the app's resource name, its address in the console, or an exported folder or zip. Nothing
    changes in the cloud, and no entry is overwritten.

    \b
    Examples:
      cxwire adopt projects/acme-support/locations/us/apps/support -s prod
      cxwire adopt support.zip -s prod --tool weather_agent --dry-run
    """
    from cxwire.stack import find_root

    adoption = propose(source, find_root(), stack_name, tools, keyless)
    edits = _edits(adoption) if dry_run else ""
    if not dry_run:
        adoption.write()
    if output_format == "json":
        left_out = [{"name": name, "why": why} for name, why in adoption.left_out]
        files = [os.path.relpath(each) for each in adoption.files]
        show_json(vars(adoption) | {"files": files, "left_out": left_out, "written": not dry_run})
        return
    show(edits + summary(adoption, "Would write" if dry_run else "Wrote"))
    if adoption.files and not dry_run:
        tell(f"\nNext: read the change, then run `cxwire plan -s {stack_name}`.")


def propose(
    source: str, root: Path, stack_name: str, tools: tuple[str, ...] = (), keyless: tuple[str, ...] = ()
) -> "Adoption":
    from cxwire.cards.openapi.keys import errors_without_keys
    from cxwire.commands.adopt import adoption as adopting
    from cxwire.layout import stack_file

    if not re.fullmatch(r"(?!Pulumi\.)\w[\w.-]{0,99}", stack_name, re.ASCII) or stack_name.endswith(
        (".yaml", ".yml")
    ):
        raise click.BadParameter("Give the stack's name alone, such as prod.", param_hint="--stack")
    exists = any((root / "stacks" / f"{stack_name}{ending}").is_file() for ending in (".yaml", ".yml"))
    path = stack_file(stack_name, root) if exists else root / "stacks" / f"{stack_name}.yaml"
    with errors_without_keys():
        return adopting.adopt(source, path, show_progress, tools=tools, keyless=keyless)


def summary(adoption: "Adoption", verb: str) -> str:
    sections = {
        verb: [os.path.relpath(each) for each in adoption.files],
        f"Calls added to {adoption.app}": adoption.added,
        "Left out": [f"{name}: {why}." for name, why in adoption.left_out],
        "The stack differs from the app, and was left as it is": adoption.differences,
        "Can call the app today, and are not declared": adoption.callers,
        "Notes": adoption.notes,
        "Broken or risky already": adoption.risks,
    }
    blocks = [
        "\n  ".join([f"{heading}:", *(line.replace("\n", "\\n") for line in lines)])
        for heading, lines in sections.items()
        if lines
    ]
    return "\n\n".join(blocks if adoption.files else ["Nothing to add.", *blocks])


def _edits(adoption: "Adoption") -> str:
    """The stack file's, which is the last."""
    for path, content in list(adoption.files.items())[-1:]:
        old, new = (
            each.decode(json.detect_encoding(each)).splitlines()
            for each in (path.read_bytes() if path.exists() else b"", content)
        )
        return (
            "\n".join(difflib.unified_diff(old, new, name := os.path.relpath(path), name, lineterm=""))
            + "\n\n"
        )
    return ""
