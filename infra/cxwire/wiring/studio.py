"""CX Agent Studio apps: how any of them is called, and those of the stack."""

from collections.abc import Iterator, Sequence

from cxwire.cards import Card
from cxwire.stack.model import DEFAULT_ROOT_AGENT
from cxwire.wiring.iam import CES_CLIENT, Condition, Need, Resource
from cxwire.wiring.model import App, Tool
from cxwire.wiring.names import CES_URL, is_possible_ces_id
from cxwire.wiring.owned import CreatedApp
from cxwire.wiring.scope import Scope
from cxwire.wiring.targets import ExpectedApp, Target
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
        managed=app.tools == "managed",
        created=created,
    )


def impossible_ids(targets: Sequence[Target], apps: Sequence[App], tools: Sequence[Tool]) -> Iterator[str]:
    """Warnings for what the stack takes to exist under an id that CES would not have accepted."""
    created = [app.created for app in apps if app.created]
    ours = {each.name for each in created} | {f"{each.name}/agents/{each.root_agent}" for each in created}
    named = {tool.app.child("agents", agent): tool.app_key for tool in tools for agent in tool.agents}
    for target in targets:
        if isinstance(target.expected, ExpectedApp):
            named |= dict.fromkeys(filter(None, [target.expected.app, target.expected.release]), target.name)
    for name, key in named.items():
        collection, found = name.collection, name.id
        if name not in ours and not is_possible_ces_id(found) and found != "-":
            yield (
                f"{key}: CES ids have 5 to 36 characters, so there can be no {collection[:-1]} `{found}`. "
                "Write the id that the console's address shows, not the display name."
            )
