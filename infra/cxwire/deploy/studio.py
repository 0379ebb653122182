"""What goes into CX Agent Studio: created apps, tools, and their attachment to agents."""

import json
from collections import defaultdict

import pulumi

from cxwire.deploy import resources
from cxwire.deploy.graph import Graph
from cxwire.deploy.identities import CES_API
from cxwire.wiring import Tool, Wiring
from cxwire.wiring.model import Api
from cxwire.wiring.tools import routing_instructions
from cxwire.wiring.unknowns import filled


def create_apps(graph: Graph, wiring: Wiring) -> None:
    for key, app in graph.stack.apps.items():
        if app.create:
            made = resources.App(
                app=wiring.apps[key],
                display_name=app.create.display_name or app.id,
                root_agent=app.create.root_agent,
                instruction=app.create.instruction,
                variables=sorted({v for tool in wiring.tools if tool.app_key == key for v in tool.variables}),
                opts=graph.after(
                    Api(graph.stack.project_id(app.project), CES_API),
                    protect=app.create.on_destroy == "refuse",
                    retain_on_delete=app.create.on_destroy == "keep",
                ),
            )
            graph.provide(wiring.apps[key], made)


def create_tools(graph: Graph, wiring: Wiring) -> dict[tuple[str, str], resources.Tool]:
    """A tool waits for its grants, so that it is never there to be called before it may call."""
    grants = {(c.source, c.target.name): c.grants for c in wiring.connections if c.from_app}
    made = {}
    for tool in (tool for tool in wiring.tools if tool.managed):
        api = Api(graph.stack.project_id(graph.stack.apps[tool.app_key].project), CES_API)
        needed = grants[tool.app_key, tool.remote]
        made[tool.app_key, tool.remote] = resource = resources.Tool(
            app=tool.app,
            tool_id=tool.id,
            body=_body(graph, tool),
            variables=tool.variables,
            adopt=tool.adopt,
            opts=graph.after(api, tool.app, *(g.key for g in needed), *(g.resource for g in needed)),
        )
        graph.provide(tool.name, resource)
    return made


def _body(graph: Graph, tool: Tool) -> pulumi.Input[str]:
    if not tool.pending:
        return json.dumps(tool.body)
    return graph.once_known(
        tool.pending,
        lambda scope: json.dumps(filled(tool.body, scope.known)),
    )


def attach_tools(graph: Graph, wiring: Wiring) -> None:
    """One resource for each agent, so that its tools arrive in one write and do not race each other."""
    by_agent: dict[str, list[Tool]] = defaultdict(list)
    for tool in (tool for tool in wiring.tools if tool.managed):
        for agent in tool.agents:
            by_agent[f"{tool.app}/agents/{agent}"].append(tool)
    for agent, tools in by_agent.items():
        created = graph.stack.apps[tools[0].app_key].create
        ours = created is not None and agent.endswith(f"/{created.root_agent}")
        resources.Attachment(
            agent=agent,
            tools={tool.id: routing_instructions([tool]) if ours else "" for tool in tools},
            opts=graph.after(*(tool.name for tool in tools)),
        )
