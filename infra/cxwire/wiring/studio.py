"""What a stack implies in CX Agent Studio: its apps, their tools, and the instructions that route to them."""

import base64
from collections.abc import Iterable, Sequence
from typing import Literal

from cxwire.cards import Card
from cxwire.cards.openapi import upload_text
from cxwire.stack.model import DEFAULT_ROOT_AGENT, CallEntry
from cxwire.wiring.iam import CES_CLIENT, Condition, Need, Resource
from cxwire.wiring.model import App, Connection, Tool
from cxwire.wiring.names import CES_URL
from cxwire.wiring.owned import CreatedApp
from cxwire.wiring.scope import Scope
from cxwire.wiring.targets import ExpectedApp, Json, Target
from cxwire.wiring.tokens import ACCESS_TOKEN
from cxwire.wiring.values import ResourceName

APP_LABEL = "CX Agent Studio app"
_EARLIER_ROOT_AGENT = "root"


def app_target(name: str, kind: str, app: ResourceName, release: str | None, card: Card | None) -> Target:
    """The app of the resource name `app`, called at `release`, such as deployments/ID, or at its draft."""
    project = app.project
    # A bare prefix would admit APP-2 too. The stack's naming rules keep quotes out of `app`.
    only_this_app = Condition(
        title=f"cxwire: app {app.location}/{app.id}",
        expression=f'resource.name == "{app}" || resource.name.startsWith("{app}/")',
    )
    called = ResourceName(f"{app}/{release}") if release else None
    return Target(
        name=name,
        kind=kind,
        label=APP_LABEL,
        path=("apps", name),
        project=project,
        url=f"{CES_URL}/{called or app}",
        auth=ACCESS_TOKEN,
        card=card,
        dialect="ces",
        expected=ExpectedApp(app=app, release=called),
        needs=(Need(Resource("project", project), CES_CLIENT),),
        narrow_needs=(Need(Resource("project", project), CES_CLIENT, only_this_app),),
    )


def own_app_name(key: str, scope: Scope) -> ResourceName:
    app = scope.stack.apps[key]
    return scope.app_name(scope.project(app.project), app.location, app.id)


def own_app_target(key: str, scope: Scope) -> Target:
    app = scope.stack.apps[key]
    release = app.deployment and f"deployments/{app.deployment}"
    return app_target(key, "app", own_app_name(key, scope), release, app.card)


def agent_ids(key: str, typed: Sequence[str], scope: Scope) -> tuple[str, ...]:
    """The agents that get a tool. In a created app, that is the root agent unless others are named."""
    create = scope.stack.apps[key].create
    typed = [scope.live_id(f"{own_app_name(key, scope)}/agents", each) for each in typed]
    if create is None:
        return tuple(sorted(set(typed)))
    earlier = create.root_agent if "root_agent" in create.model_fields_set else _EARLIER_ROOT_AGENT
    wanted = DEFAULT_ROOT_AGENT if earlier == _EARLIER_ROOT_AGENT else earlier
    root = scope.new_id(f"{own_app_name(key, scope)}/agents", earlier, wanted)
    return tuple(sorted({root if each in (earlier, wanted) else each for each in typed or [earlier]}))


def own_app(key: str, tools: Sequence[Tool], scope: Scope) -> App:
    app, name = scope.stack.apps[key], own_app_name(key, scope)
    project, created = scope.project(app.project), None
    if app.create:
        created = CreatedApp(
            project,
            key=key,
            name=name,
            display_name=app.create.display_name or app.id,
            root_agent=agent_ids(key, (), scope)[0],
            instruction=app.create.instruction,
            model=app.create.model,
            variables=tuple(sorted({variable for tool in tools for variable in tool.variables})),
            on_removal=app.create.on_destroy,
            path=("apps", key, "create"),
            hand_over=app.hand_over,
        )
    return App(
        key=key,
        name=name,
        project=project,
        location=app.location,
        deployment=app.deployment,
        released=app.release.deployments or ((app.deployment,) if app.deployment else ()),
        rollback_days=app.release.rollback_days,
        evaluations=app.release.evaluations,
        evaluates_for_real=app.release.evaluation_tools == "real",
        managed=app.tools == "managed",
        created=created,
    )


_NO_REFERENCES = str.maketrans("{}<>", "()()")
_ON_ERROR = "If it returns an error, say that it is unavailable for now."
_FIELD_OF_KEY = {
    "name": "name",
    "description": "description",
    "execution": "executionType",
    "headers": "customHeaders",
    "ca_certs": "tlsConfig",
    "service_directory": "serviceDirectoryConfig",
}


def tool_of(connection: Connection, scope: Scope) -> Tool:
    app, hop = scope.stack.apps[connection.source], connection.first_hop
    call, app_name = app.calls[hop.name], own_app_name(connection.source, scope)
    settings, auth = call.settings, connection.made_as or hop.auth
    name, listed = settings.name or hop.name, tuple(sorted(set(call.operations or ())))
    target, bridge = connection.target, connection.bridge
    committed = target.definitions.tools if bridge and target.definitions else None
    offered = hop.document.operations if hop.document else committed
    operations = listed or (None if offered is None else tuple(sorted(offered)))
    if bridge:
        settings = settings.model_copy(update={"headers": {**settings.headers, **bridge.headers}})
        call = call.model_copy(update={"inputs": {**call.inputs, **bridge.inputs}, "tool": settings})
    collection: Literal["tools", "toolsets", "agents"]
    if call.mode == "pass_through":
        collection, body = (
            "agents",
            _hand_off_body(
                _a2a_body(name, call, hop, auth.config)["remoteAgentTool"],
                target.third_party and not settings.description,
            ),
        )
    elif hop.speaks == "a2a":
        collection, body = "tools", _a2a_body(name, call, hop, auth.config)
    else:
        collection, body = "toolsets", _toolset_body(name, call, hop, listed)
    timeout = call.timeout and call.timeout.removesuffix("s") + "s"
    body |= _present(timeout=timeout, executionType=(settings.execution or "").upper())
    sent = settings.header_variables
    default_id = "" if settings.id else scope.new_id(f"{app_name}/{collection}", hop.name)
    routing = _routing(name, target, operations, settings.description)
    return Tool(
        app_key=connection.source,
        app=app_name,
        id=settings.id or scope.live_id(f"{app_name}/{collection}", default_id),
        default_id=default_id,
        collection=collection,
        remote=hop.name,
        display_name=name,
        url=hop.url,
        auth=auth,
        body=body,
        operations=operations,
        filter=listed,
        stated=tuple(field for key, field in _FIELD_OF_KEY.items() if getattr(settings, key)),
        routing=_handing_off(routing) if collection == "agents" else routing,
        agents=agent_ids(connection.source, call.agents, scope),
        variables=tuple(sorted({*call.variables, *auth.variables, *sent})),
        managed=app.tools == "managed",
        adopt=call.adopt,
        path=connection.path,
        hand_over=call.hand_over or scope.stack.remotes[hop.name].hand_over or app.hand_over,
    )


def _present(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value}


def _a2a_body(name: str, call: CallEntry, hop: Target, auth: Json | None) -> Json:
    card = hop.ces_card() | {"name": call.settings.card_name or hop.name}
    tool = _present(
        name=name,
        description=call.settings.description or card["description"],
        agentCard=card,
        apiAuthentication=auth,
        inputVariableMapping=dict(sorted(call.inputs.items())),
        outputVariableMapping=dict(sorted(call.outputs.items())),
        statefulAgent=call.stateful,
    )
    return {"remoteAgentTool": tool}


def _hand_off_body(tool: Json, unworded: bool) -> Json:
    """Its description steers its parents, so a third party's card does not supply that."""
    config = {key: each for key, each in tool.items() if key not in ("name", "description")}
    description = f"Hands the conversation to {tool['name']}." if unworded else tool["description"]
    return {"displayName": tool["name"], "description": description, "remoteA2aAgent": {"a2aConfig": config}}


def _handing_off(routing: str) -> str:
    """A tool's routing text, for an agent: less the last line, on arguments and errors."""
    return "".join(routing.replace("Use {@TOOL:", "Transfer to {@AGENT:", 1).splitlines(keepends=True)[:-1])


def _toolset_body(name: str, call: CallEntry, hop: Target, listed: tuple[str, ...]) -> Json:
    settings, document = call.settings, hop.document
    certificates = [
        {"displayName": label, "cert": base64.b64encode(der).decode()}
        for label, der in settings.ca_certs.items()
    ]
    inner = _present(
        openApiSchema=document and upload_text(document, hop.url, listed or None, call.inputs),
        serverAddress=None if document else hop.url,
        apiAuthentication=hop.auth.config,
        customHeaders=dict(sorted(settings.headers.items())),
        tlsConfig=_present(caCerts=certificates),
        serviceDirectoryConfig=_present(service=settings.service_directory),
    )
    default = document and (document.description or document.title)
    description = default if settings.description is None else settings.description
    variant = "openApiToolset" if document else "mcpToolset"
    return _present(displayName=name, description=description) | {variant: inner}


def _routing(name: str, target: Target, operations: tuple[str, ...] | None, description: str | None) -> str:
    """A third party's words never become an instruction: only the stack's own do."""
    own, purpose = not target.third_party, description and f" for this: {_as_text(description)}"
    if target.card:
        lines = [f"Use {{@TOOL: {name}}}{purpose or ' when the user needs what it offers.'}"]
        if own:
            needs = [f"- {_as_text(skill.description)}" for skill in target.card.skills]
            lines = [f"Use {{@TOOL: {name}}} when the user needs one of these:", *needs]
        details = "Pass on the user's details." if own else "Pass on only the details that it needs."
        return "\n".join([*lines, f"{details} {_ON_ERROR}\n"])
    lines = [f"Use the tools of {name}{purpose or ' when the user needs what they offer.'}"]
    for operation in operations or ():
        summary = target.document.operations[operation].summary if own and target.document else ""
        lines.append(
            f"- {{@TOOL: {name}_{_as_text(operation)}}}{f': {_as_text(summary)}' if summary else ''}"
        )
    return "\n".join([*lines, f"{_ON_ERROR.replace('If it', 'If one')}\n"])


def routing_instructions(tools: Iterable[Tool]) -> str:
    """Text for an agent's instruction, made from each tool's skills or operations."""
    return "\n".join(tool.routing for tool in tools)


def _as_text(text: str) -> str:
    """In an instruction, braces name tools and variables, and angle brackets mark sections."""
    return " ".join(text.translate(_NO_REFERENCES).split())
