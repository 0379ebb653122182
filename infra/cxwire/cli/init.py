"""`cxwire init`."""

import shlex
from pathlib import Path

import click

from cxwire.cli.options import show, tell


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--name",
    help="The Pulumi project's name, which marks what it owns. By default, DIR's with a random ending.",
)
def init(folder: Path, name: str | None) -> None:
    """Start a Pulumi project with an example `dev` stack, a policy pack and GitHub workflows.

    \b
    Example:
      cxwire init my-agents
    """
    from cxwire.scaffold import create_project

    show("\n".join(map(str, create_project(folder, name))))
    tell(
        f"\nNext:\n  cd {shlex.quote(str(folder.resolve()))}\n"
        "  cxwire plan -s dev                    # who can call whom\n"
        "  cxwire sandbox -s dev -- pulumi up    # rehearse it, with no cloud\n"
        "Then put your own projects and agents in stacks/dev.yaml."
    )
