"""Adds what a stack expects to exist already: projects, accounts, secrets, apps, and stand-ins for remotes.

This runs at every start, so each thing is added through `cloud.first_time`: what a user has deleted since
must stay deleted. The stand-ins are no part of the cloud, and no API shows them.
"""

import re
import uuid
from urllib.parse import urlsplit

from cxwire.sandbox.emulator import policies
from cxwire.sandbox.emulator.access import add_service_agent
from cxwire.sandbox.emulator.cloud import RESOURCE_MANAGER, Cloud, Json, now, project_resource, relative
from cxwire.sandbox.services import ces, fronts, gemini_enterprise, registry, secrets
from cxwire.sandbox.services.agent_stand_ins import register
from cxwire.sandbox.services.iam import account_email, add_account, default_account
from cxwire.sandbox.services.run import service_outputs
from cxwire.sandbox.services.secrets import add_version
from cxwire.wiring import Target, Tool, Wiring
from cxwire.wiring.owned import Build
from cxwire.wiring.targets import (
    Authentication,
    ExpectedApp,
    ExpectedEngine,
    ExpectedListing,
    ExpectedService,
)
from cxwire.wiring.values import Member

_MAX_VERSIONS = 1000
_ROOT = "root-agent"


def add_expected(cloud: Cloud, wiring: Wiring) -> None:
    """Adds all but the projects, which must be there already."""
    add_hosted_agents(cloud, wiring)
    add_repositories(cloud, wiring)
    add_secrets(cloud, wiring)
    add_default_accounts(cloud)
    add_accounts(cloud, wiring)
    add_apps(cloud, wiring)
    add_stand_ins(cloud, wiring)


def add_existing(cloud: Cloud, resource: str, body: Json) -> bool:
    """Add something that was there before the stack, and enable its API. False if it is not new."""
    if not cloud.first_time(resource):
        return False
    cloud.enable(cloud.project_of(resource), resource.split("/")[2])
    cloud.add(resource, {"createTime": now(), "etag": cloud.etag()} | body)
    if resource.startswith("//run."):  # the user's own program may be about to create it
        cloud.hidden[f"{resource}/supposed"] = True
    return True


def add_projects(cloud: Cloud, *wirings: Wiring) -> None:
    projects = (project for wiring in wirings for project in wiring.projects)
    for project in sorted(projects, key=lambda project: not project.number):
        cloud.add_project(project.id, project.number)


def add_default_accounts(cloud: Cloud) -> None:
    """Google makes these two in nearly every project, and each is an Editor unless someone has seen to it."""
    for project in [each["projectId"] for each in cloud.children(f"{RESOURCE_MANAGER}/projects")]:
        compute = default_account(cloud, project)
        if cloud.first_time(f"//iam.googleapis.com/projects/{project}/serviceAccounts/{compute}"):
            agent = f"{cloud.project_number(project)}@cloudservices.gserviceaccount.com"
            add_account(cloud, project, compute, {"displayName": "Default compute service account"})
            add_service_agent(cloud, agent)
            for email in (compute, agent):
                policies.grant(cloud, project_resource(project), "roles/editor", f"serviceAccount:{email}")


def add_hosted_agents(cloud: Cloud, wiring: Wiring) -> None:
    for target in wiring.targets.values():
        match target.expected:
            case ExpectedEngine(engine=engine, hosted=None):
                add_existing(cloud, engine.full_name, {"displayName": target.name})
            case ExpectedService(service=service, account=None, audience=audience):
                body: Json = {
                    "template": {"containers": [{"image": service.id}]},
                    "ingress": "INGRESS_TRAFFIC_ALL",
                }
                body |= service_outputs(cloud, service.name) | (
                    {"customAudiences": [audience]} if audience else {}
                )
                if not audience and (address := "/".join(target.url.split("/")[:3])) not in body["urls"]:
                    body["urls"].append(address)  # an older address, which no name gives
                add_existing(cloud, service.full_name, body)


def add_repositories(cloud: Cloud, wiring: Wiring) -> None:
    built = {build.repository for build in wiring.owned_of(Build)}
    for grant in wiring.grants:
        if grant.resource.kind == "repository" and grant.resource not in built:
            cloud.add_project(grant.resource.project)
            add_existing(cloud, grant.resource.full_name, {"format": "DOCKER"})


def add_secrets(cloud: Cloud, wiring: Wiring) -> None:
    for secret in (each for each in wiring.secrets.values() if each.source == "existing"):
        resource, wanted = secret.resource.full_name, int(secret.version.replace("latest", "1"))
        if add_existing(cloud, resource, {"replication": {"automatic": {}}}):
            for number in range(1, min(wanted, _MAX_VERSIONS) + 1):
                add_version(cloud, resource, f"existing-{secret.id}-{number}".encode())


def add_accounts(cloud: Cloud, wiring: Wiring) -> None:
    made = {
        *wiring.service_agents.values(),
        *wiring.google_agents,
        *(each.member for each in wiring.accounts),
    }
    members = {*wiring.callers.values(), *(grant.member for grant in wiring.grants)}
    needs = (need.resource for target in wiring.targets.values() for need in target.needs)
    members |= {Member.of_account(each.id) for each in needs if each.kind == "account"}
    domains = {account_email(project.id, ""): project.id for project in wiring.projects}
    for email in sorted(
        each.partition(":")[2] for each in members - made if each.startswith("serviceAccount:")
    ):
        project = domains.get(email[email.index("@") :])
        if not project:
            add_service_agent(cloud, email)
        elif cloud.first_time(f"//iam.googleapis.com/projects/{project}/serviceAccounts/{email}"):
            add_account(cloud, project, email, {})


def add_apps(cloud: Cloud, wiring: Wiring) -> None:
    own = {app.name: app for app in wiring.studio.values()}
    for app in (app for app in own.values() if not app.created):
        tools, resource = [tool for tool in wiring.all_tools if tool.app == app.name], _full(app.name)
        _add_app(cloud, resource, _instructions(tools), sorted({v for tool in tools for v in tool.variables}))
        if any(_agent_id(agent) != agent for tool in tools for agent in tool.agents):
            _enable_once(cloud, app.project, ces.api.service)  # `up` looks the names up before any change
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
    """An instruction for each agent that gets a tool, by agent id. The first is the root agent."""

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


def _agent_id(typed: str) -> str:
    """What can only be a display name gets an id as the console gives them."""
    return typed if re.fullmatch(r"[\w-]+", typed, re.ASCII) else str(uuid.uuid5(uuid.NAMESPACE_URL, typed))


def _add_app(cloud: Cloud, resource: str, instructions: dict[str, str], variables: list[str]) -> None:
    """Adds an app. A later start adds the agents and variables that the stack has named since."""
    if cloud.first_time(resource):
        root = cloud.numbered(f"{relative(resource)}/agents/{_agent_id(next(iter(instructions)))}")
        _add(cloud, resource, rootAgent=root)
        cloud.hidden[f"{resource}/seeded"] = True
    if f"{resource}/seeded" not in cloud.hidden:
        return
    for agent, instruction in instructions.items():
        named = {each["displayName"] for each in cloud.children(f"{resource}/agents")}
        if cloud.first_time(own := f"{resource}/agents/{_agent_id(agent)}") and agent not in named:
            _add(cloud, own, instruction=instruction, displayName=agent)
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


def add_stand_ins(cloud: Cloud, wiring: Wiring) -> None:
    for target in (each for each in wiring.targets.values() if each.dialect == "a2a"):
        place, settings = _front(target)
        card: Json = {"name": target.name}
        if target.card:
            card = target.ces_card() | {
                "defaultInputModes": ["text/plain"],
                "defaultOutputModes": ["text/plain"],
            }
            card["supportedInterfaces"][0]["url"] = (
                target.url if "auth" in settings else "https://sandbox.invalid"
            )
        else:
            listed = {
                each
                for tool in wiring.toolsets
                if tool.remote == target.name
                for each in tool.operations or ()
            }
            settings |= {"protocol": target.speaks, "operations": sorted(listed)}
        register(cloud, place, settings | {"card": card})


def _front(target: Target) -> tuple[str, Json]:
    """The key under which `fronts` finds the target's stand-in, and that stand-in's settings."""
    url = urlsplit(target.url)
    match target.expected:
        case ExpectedService(service=service):
            return service.full_name, {"domain": f"https://{url.netloc}", "path": url.path.rstrip("/")}
        case ExpectedEngine(engine=engine, hosted=hosted):
            parent = engine.name.rsplit("/", 2)[0]
            place = fronts.hosted_engine_place(parent, hosted.display_name) if hosted else engine.full_name
            return place, {"path": target.url.rpartition(f"/reasoningEngines/{engine.id}")[2]}
    return target.url.rstrip("/"), {"path": url.path.rstrip("/"), "auth": _accepted(target.auth)}


def _accepted(auth: Authentication) -> Json:
    def secret(version: str) -> str:
        return f"//{secrets.api.service}/{version.rpartition('/versions/')[0]}"

    match auth.config:
        case {"apiKeyConfig": key}:
            place = "header" if key["requestLocation"] == "HEADER" else "query"
            named = {"header": None, "query": None, place: key["keyName"]}
            return {"kind": "api_key", "secret": secret(key["apiKeySecretVersion"]), **named}
        case {"oauthConfig": client}:
            named = {"client_id": client["clientId"], "token_url": client["tokenEndpoint"]}
            return {"kind": "oauth", "secret": secret(client["clientSecretVersion"]), **named}
        case {"serviceAccountAuthConfig": account}:
            return {"kind": "service_account", "email": account["serviceAccount"]}
        case {"bearerTokenConfig": _}:
            return {"kind": "bearer"}
    return {"kind": "none" if auth.anonymous else "id_token"}
