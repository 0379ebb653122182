"""What a stack has that can be called, read or changed, and the permissions that do it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cxwire.estate import Estate, ask
from cxwire.estate.needs import names_of
from cxwire.estate.policies import key_of
from cxwire.wiring import CustomRole, Resource, Target, Wiring
from cxwire.wiring.iam import CES_CLIENT, RUN_INVOKER, VERTEX_USER, GrantKey
from cxwire.wiring.tasks import permissions
from cxwire.wiring.values import ResourceName

CALL, INVOKE = "call", "run.routes.invoke"
_CALLS_WITH = {
    CES_CLIENT: ("ces.sessions.runSession", "ces.sessions.bidiRunSession", "ces.tools.execute"),
    RUN_INVOKER: (INVOKE,),
    VERTEX_USER: ("aiplatform.reasoningEngines.query",),
}
_PARTS = ("agents", "examples", "guardrails", "tools", "toolsets")
_ON_AN_APP = {
    "edit": permissions(
        {"ces.apps": "update import delete", "ces.appVersions": "restore"}
        | {f"ces.{part}": "create update delete" for part in _PARTS}
    ),
    "release": permissions({"ces.deployments": "create update delete"}),
    "read conversations": permissions({"ces.conversations": "get list"}),
}
_GRANTS_WITH = tuple(
    f"resourcemanager.{each}.setIamPolicy" for each in ("projects", "folders", "organizations")
)


@dataclass(frozen=True)
class Entrance:
    """Whoever has one of `permissions` on `resource` has the `power` over `target`.

    `app` is set if the target is a CES app.
    """

    target: str
    resource: Resource
    permissions: tuple[str, ...]
    app: ResourceName | None = None
    power: str = CALL

    @property
    def behind(self) -> str | Resource:
        """What is reached, whatever key a stack gives it."""
        return self.app or self.resource

    def names(self, estate: Estate) -> list[str]:
        """What a condition may see as `resource.name`. What is yet to be made goes by the id `any`."""
        if not (app := self.app):
            return []
        if self.power == CALL:
            return [*names_of(app), *(each["name"] for each in estate.found(ask.deployments(app)) or ())]
        lists: list[ask.Query[Any]] = [ask.agents(app), ask.tools(app), ask.toolsets(app)]
        lists += [ask.guardrails(app), ask.deployments(app)]
        live = [each["name"] for listed in lists for each in estate.found(listed) or ()]
        new = [app.child(part, "any") for part in (*_PARTS, "deployments", "conversations")]
        concerned = (
            name
            for name in (*new, *live)
            if any(each.startswith(f"ces.{name.collection}.") for each in self.permissions)
        )
        return [app, *concerned]


def call_entrances(wiring: Wiring) -> dict[str, list[Entrance]]:
    """Those of each Google-hosted target, bridge and secret. A kind of the user's own may have none."""
    targets = {name: each for name, each in wiring.targets.items() if each.project}
    for connection in wiring.connections:
        if bridge := connection.bridge:
            targets[f"{connection.target.name} (bridge {bridge.service.id})"] = bridge.target
    found = {name: list(_entrances_of(name, target)) for name, target in targets.items()}
    for key, secret in wiring.secrets.items():
        name = f"{key} (secret)" if key in targets else key
        found[name] = [Entrance(name, secret.resource, ("secretmanager.versions.access",))]
    return found


def power_entrances(wiring: Wiring) -> Iterator[Entrance]:
    """To edit each app, release it or read its conversations, and to grant on its project."""
    for key, app in wiring.studio.items():
        for power, needed in _ON_AN_APP.items():
            yield Entrance(key, Resource("project", app.project), needed, app.name, power)
    for project in sorted({app.project for app in wiring.studio.values()}):
        yield Entrance(project, Resource("project", project), _GRANTS_WITH, power="grant")


def intended_reach(wirings: Iterable[Wiring]) -> dict[GrantKey, set[str | Resource]]:
    """What each project-wide grant is made for, where only calls need it. It may reach more than that."""
    reach: dict[GrantKey, set[str | Resource]] = {}
    stated = set()
    for wiring in wirings:
        stated |= {key_of(g) for g in wiring.grants if any(r.purpose == "runtime" for r in g.because)}
        for call in wiring.connections:
            for grant in (each for each in call.grants if each.resource.kind == "project"):
                opened = {entrance.behind for entrance in _entrances_of("", call.target)}
                reach.setdefault(key_of(grant), set()).update(opened)
    return {key: opened for key, opened in reach.items() if key not in stated}


def _entrances_of(name: str, target: Target) -> Iterator[Entrance]:
    for need in target.needs:
        role = need.role
        if needed := role.permissions if isinstance(role, CustomRole) else _CALLS_WITH.get(role):
            yield Entrance(name, target.resource or need.resource, needed, target.app)
