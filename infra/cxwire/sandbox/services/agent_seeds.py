"""The apps and agents that a stack expects to exist already."""

from cxwire.sandbox.emulator.cloud import Cloud, now, relative
from cxwire.sandbox.services import ces, gemini_enterprise, registry
from cxwire.wiring import Target, Tool, Wiring
from cxwire.wiring.targets import ExpectedApp, ExpectedListing

_ROOT = "root-agent"


def seed(cloud: Cloud, wiring: Wiring) -> None:
    own = {app.name: app for app in wiring.studio.values()}
    for app in (app for app in own.values() if not app.created):
        tools, resource = [tool for tool in wiring.all_tools if tool.app == app.name], _full(app.name)
        _add_app(cloud, resource, _instructions(tools), sorted({v for tool in tools for v in tool.variables}))
        _add_release(cloud, resource, app.deployment and f"deployments/{app.deployment}")
    for target in wiring.targets.values():
        if target.dialect == "gemini_enterprise":
            _add_gemini_agent(cloud, wiring, target)
        elif isinstance(called := target.expected, ExpectedApp) and not (
            called.app in own and own[called.app].created
        ):
            resource = _full(called.app)
            if resource not in cloud.resources and target.card:
                _add_app(cloud, resource, {_ROOT: target.card.description}, [])
            _add_release(cloud, resource, (called.release or "").removeprefix(f"{called.app}/"))
            if cloud.project_of(resource) not in wiring.service_agents:
                _enable_once(cloud, cloud.project_of(resource), ces.api.service)


def _full(name: str) -> str:
    return f"//{ces.api.service}/{name}"


def _instructions(tools: list[Tool]) -> dict[str, str]:
    """By agent id. The first is the root agent."""

    def named(tool: Tool) -> str:
        return "_".join([tool.display_name, *(tool.operations or ())[:1]])

    agents = {agent for tool in tools for agent in tool.agents} or {_ROOT}
    return {
        agent: "Help the customer."
        + "".join(f"\nUse {{@TOOL: {named(tool)}}} when it fits." for tool in tools if agent in tool.agents)
        for agent in sorted(agents, key=lambda agent: (agent != _ROOT, agent))
    }


def _add(cloud: Cloud, resource: str, **fields: object) -> None:
    stamps = {"createTime": now(), "updateTime": now(), "etag": cloud.etag()}
    cloud.add(resource, {"displayName": resource.rpartition("/")[2], **stamps, **fields})


def _add_app(cloud: Cloud, resource: str, instructions: dict[str, str], variables: list[str]) -> None:
    """A later start adds the agents and variables that the stack has named since."""
    if cloud.first_time(resource):
        root = cloud.numbered(f"{relative(resource)}/agents/{next(iter(instructions))}")
        _add(cloud, resource, rootAgent=root)
        cloud.hidden[f"{resource}/seeded"] = True
    if f"{resource}/seeded" not in cloud.hidden:
        return
    for agent, instruction in instructions.items():
        if cloud.first_time(f"{resource}/agents/{agent}"):
            _add(cloud, f"{resource}/agents/{agent}", instruction=instruction)
    for name in variables:
        declared = cloud.get(resource).setdefault("variableDeclarations", [])
        if cloud.first_time(f"{resource}/variables/{name}") and all(
            each["name"] != name for each in declared
        ):
            declared.append({"name": name, "description": name, "schema": {"type": "STRING"}})


def _add_release(cloud: Cloud, app: str, release: str | None) -> None:
    if app not in cloud.resources or not release or not cloud.first_time(f"{app}/{release}"):
        return
    if release.startswith("versions/"):
        _add(cloud, f"{app}/{release}", snapshot=ces.snapshot(cloud, app))
    else:
        _add(
            cloud,
            f"{app}/{release}",
            appVersion=f"{relative(app)}/versions/-",
            channelProfile={"channelType": "API"},
        )


def _enable_once(cloud: Cloud, project: str, service: str) -> None:
    if cloud.first_time(f"{service} in {project}"):
        cloud.enable(project, service)


def _add_gemini_agent(cloud: Cloud, wiring: Wiring, target: Target) -> None:
    assert target.project
    if isinstance(listing := target.expected, ExpectedListing):
        for display_name, a2a in ((listing.name, True), ("Built-in assistant", False)):
            if cloud.first_time(f"{display_name} in {target.project}/{listing.location}"):
                gemini_enterprise.add_agent(cloud, target.project, listing.location, display_name, a2a=a2a)
    elif cloud.first_time(target.url):
        name = cloud.canonical(target.url.split("/", 4)[4].removesuffix("/a2a"))
        gemini_enterprise.add_agent(cloud, target.project, name.split("/")[3], target.name, name=name)
    for api in (registry.api, gemini_enterprise.api):
        called = any(each.target.name == target.name for each in wiring.connections)
        if called and not any(
            (each.project, each.service) == (target.project, api.service) for each in wiring.apis
        ):
            _enable_once(cloud, target.project, api.service)
