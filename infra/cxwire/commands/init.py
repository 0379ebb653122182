"""`cxwire init`."""

import shlex
from pathlib import Path

import click

from cxwire.commands.options import show, tell, tool_option


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--name",
    help="The Pulumi project's name, which marks what it owns. By default, DIR's with a random ending.",
)
@click.option("--adopt", "source", metavar="SOURCE", help="Start from this app, as `cxwire adopt` does.")
@click.option(
    "-s", "--stack", "stack_name", default="dev", show_default=True, help="The adopted app's stack."
)
@tool_option()
def init(folder: Path, name: str | None, source: str | None, stack_name: str, tools: tuple[str, ...]) -> None:
    """Start a Pulumi project with a stack, a policy pack and GitHub workflows.

    The stack describes an existing app or, without --adopt, an example.

    \b
    Examples:
      cxwire init my-agents --adopt projects/acme-support/locations/us/apps/support -s prod
      cxwire init my-agents
    """
    from cxwire.commands.adopt.command import propose, summary
    from cxwire.scaffold import create_project

    if not source and (tools or stack_name != "dev"):
        raise click.UsageError(f"{'--tool' if tools else '--stack'} applies only to --adopt.")
    adoption = propose(source, folder, stack_name, tools) if source else None
    show("\n".join(map(str, create_project(folder, name, example=not adoption))))
    if adoption:
        adoption.write()
        show("\n" + summary(adoption, "Wrote"))
    steps = (
        f"  cxwire verify -s {stack_name}    # compare it with the live projects"
        if adoption
        else "  cxwire sandbox -s dev -- pulumi up    # rehearse it, with no cloud\n"
        "Then put your own projects and agents in stacks/dev.yaml."
    )
    enter = "" if folder.resolve() == Path.cwd() else f"  cd {shlex.quote(str(folder.resolve()))}\n"
    tell(f"\nNext:\n{enter}  cxwire plan -s {stack_name}    # who can call whom\n{steps}")
