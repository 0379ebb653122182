"""`cxwire discover`."""

import dataclasses

import click

from cxwire.commands.options import (
    caller_option,
    format_option,
    location_option,
    project_option,
    show,
    show_json,
    stack_option,
    tell,
)


@click.command()
@click.argument("name", required=False)
@stack_option(required=False)
@project_option
@location_option
@click.option("--search", metavar="QUERY", help="A query in the registry's syntax, such as displayName:HR*.")
@caller_option
@format_option()
def discover(
    name: str | None,
    stack_name: str | None,
    project: str | None,
    location: str | None,
    search: str | None,
    caller: str | None,
    output_format: str,
) -> None:
    """List the agents in Agent Registry, and say which can be called over A2A.

    With NAME, show the one agent that has this display name or id. It looks in the registries that the stack
    uses, or else in a project's global, us and eu.

    \b
    Examples:
      cxwire discover -s dev
      cxwire discover "HR Agent" -s dev --as contact-center
      cxwire discover --project acme-support-dev --location us --search payroll
    """
    from cxwire.cloud.destinations import registries_for
    from cxwire.cloud.registry import find_agent
    from cxwire.wiring import load_wiring

    if name and search:
        raise click.UsageError("Give either NAME or --search.")
    stack = load_wiring(stack_name) if stack_name else None
    registries = registries_for(stack, project=project, location=location, caller=caller)
    if name:
        agents = [find_agent(registries, name)]
    else:
        agents = [agent for registry in registries for agent in registry.agents(search)]
        agents.sort(key=lambda agent: (agent.url is None, agent.display_name.casefold(), agent.name))
    if output_format == "json":
        show_json([dataclasses.asdict(agent) for agent in agents])
        return
    for agent in agents:
        status = (
            f"A2A {agent.protocol_version or ''} {agent.url}"
            if agent.url
            else f"Cannot be called: {agent.obstacle}"
        )
        # On one line each, so that an entry's text cannot pass for another entry.
        show("\n  ".join(" ".join(line.split()) for line in (agent.display_name, agent.name, status)))
    reachable = sum(agent.url is not None for agent in agents)
    tell(f"{reachable} of {len(agents)} can be called over A2A, in {', '.join(map(str, registries))}.")
