"""The apps and agents that a stack expects to exist already."""

from urllib.parse import urlsplit

from cxwire.cards import ces_card
from cxwire.sandbox.emulator.cloud import Cloud, Json, now, relative
from cxwire.sandbox.services import ces, engines, fronts, gemini_enterprise, registry, run, secrets
from cxwire.sandbox.services.agent_stand_ins import register
from cxwire.stack import Stack
from cxwire.stack.model import App
from cxwire.stack.remotes import AgentEngine, CesApp, CloudRun, External, GeminiEnterprise


def seed(cloud: Cloud, stack: Stack) -> None:
    own = {_app(stack, app.project, app.location, app.id): app for app in stack.apps.values()}
    for resource, app in own.items():
        if not app.create:
            _add_app(cloud, resource, _instructions(app), _variables(stack, app))
            _add_release(cloud, resource, app.deployment, None)
    for name, remote in stack.remotes.items():
        if isinstance(remote, GeminiEnterprise):
            _add_gemini_agent(cloud, stack.project_id(remote.project), remote)
        elif not isinstance(remote, CesApp):
            key, settings = _front(stack, name, remote)
            card = ces_card(remote.card, name, settings.pop("url", "https://sandbox.invalid"))
            modes = {"defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"]}
            register(cloud, key, settings | {"card": card | modes})
        elif not (
            (resource := _app(stack, remote.project, remote.location, remote.app)) in own
            and own[resource].create
        ):
            if resource not in cloud.resources:
                _add_app(cloud, resource, {"root-agent": remote.card.description}, [])
            _add_release(cloud, resource, remote.deployment, remote.version)
            if all(cloud.project_of(each) != cloud.project_of(resource) for each in own):
                _enable_once(cloud, cloud.project_of(resource), ces.api.service)


def _app(stack: Stack, project: str, location: str, app_id: str) -> str:
    return f"//{ces.api.service}/projects/{stack.project_id(project)}/locations/{location}/apps/{app_id}"


def _instructions(app: App) -> dict[str, str]:
    """By agent id. The first is the root agent."""
    agents = {agent for name in app.calls for agent in app.agents_of(name)} or {"root-agent"}
    return {
        agent: "Help the customer."
        + "".join(
            f"\nUse {{@TOOL: {name}}} when it fits." for name in app.calls if agent in app.agents_of(name)
        )
        for agent in sorted(agents, key=lambda agent: (agent != "root-agent", agent))
    }


def _variables(stack: Stack, app: App) -> list[str]:
    names = {each for call in app.calls.values() for each in (*call.inputs.values(), *call.outputs.values())}
    for remote in map(stack.remotes.get, app.calls):
        if isinstance(remote, External) and remote.auth.kind == "bearer":
            names.add(remote.auth.variable)
    return sorted(names)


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


def _add_release(cloud: Cloud, app: str, deployment: str | None, version: str | None) -> None:
    if app not in cloud.resources:
        return
    if deployment and cloud.first_time(f"{app}/deployments/{deployment}"):
        fields = {"appVersion": f"{relative(app)}/versions/-", "channelProfile": {"channelType": "API"}}
        _add(cloud, f"{app}/deployments/{deployment}", **fields)
    if version and cloud.first_time(f"{app}/versions/{version}"):
        _add(cloud, f"{app}/versions/{version}", snapshot=ces.snapshot(cloud, app))


def _enable_once(cloud: Cloud, project: str, service: str) -> None:
    if cloud.first_time(f"{service} in {project}"):
        cloud.enable(project, service)


def _add_gemini_agent(cloud: Cloud, project: str, remote: GeminiEnterprise) -> None:
    for display_name, a2a in ((remote.display_name, True), ("Built-in assistant", False)):
        if cloud.first_time(f"{display_name} in {project}/{remote.location}"):
            gemini_enterprise.add_agent(cloud, project, remote.location, display_name, a2a=a2a)
    if remote.grant == "manual":  # otherwise the stack enables them
        for api in (registry.api, gemini_enterprise.api):
            _enable_once(cloud, project, api.service)


def _front(stack: Stack, name: str, remote: CloudRun | AgentEngine | External) -> tuple[str, Json]:
    """What its front finds it by, and the settings that it needs."""
    if isinstance(remote, External):
        auth = remote.auth.model_dump(mode="json")
        if secret := auth.get("secret"):
            project = stack.project_id(stack.secrets[secret].project)
            auth["secret"] = f"//{secrets.api.service}/projects/{project}/secrets/{secret}"
        return remote.url, {"url": remote.url, "path": urlsplit(remote.url).path, "auth": auth}
    parent = f"projects/{stack.project_id(remote.project)}/locations/{remote.region}"
    if isinstance(remote, CloudRun):
        url = urlsplit((remote.url or "") + remote.path)
        settings = {"domain": f"https://{url.netloc}", "path": url.path}
        return f"//{run.api.service}/{parent}/services/{remote.service}", settings
    if remote.deploy:
        return fronts.hosted_engine_place(parent, remote.deploy.display_name or name), {"path": remote.path}
    return f"//{engines.api.service}/{parent}/reasoningEngines/{remote.engine}", {"path": remote.path}
