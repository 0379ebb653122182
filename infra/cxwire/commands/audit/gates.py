"""What a stack has that can be called or read, and the permission that does it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cxwire.estate.policies import key_of
from cxwire.wiring import CustomRole, Resource, Target, Wiring
from cxwire.wiring.iam import CES_CLIENT, RUN_INVOKER, VERTEX_USER, GrantKey
from cxwire.wiring.unknowns import references
from cxwire.wiring.values import ResourceName

INVOKE = "run.routes.invoke"
_CALLS_WITH = {
    CES_CLIENT: ("ces.sessions.runSession", "ces.sessions.bidiRunSession", "ces.tools.execute"),
    RUN_INVOKER: (INVOKE,),
    VERTEX_USER: ("aiplatform.reasoningEngines.query",),
}


@dataclass(frozen=True)
class Gate:
    """Any of `permissions` on `resource` reaches `target`. `app` is set if that is a CES app."""

    target: str
    resource: Resource
    permissions: tuple[str, ...]
    app: ResourceName | None = None

    @property
    def behind(self) -> str | Resource:
        """What is reached, whatever key a stack gives it."""
        return self.app or self.resource


def gates(wiring: Wiring, unknown: set[str]) -> Iterator[Gate]:
    """`unknown` is told of the targets that cannot be judged."""
    targets = {name: each for name, each in wiring.targets.items() if each.project}
    for connection in wiring.connections:
        if bridge := connection.bridge:
            targets[f"{connection.target.name} (bridge {bridge.service.id})"] = bridge.target
    for name, target in targets.items():
        found = list(_gates_of(name, target))
        if not found:
            unknown.add(f"cxwire does not know which permission calls {name}.")
        elif any(references(gate.resource.id) for gate in found):
            unknown.add(f"{name} was not found, so nobody's access to it is listed.")
        else:
            yield from found
    for key, secret in wiring.secrets.items():
        name = f"{key} (secret)" if key in targets else key
        yield Gate(name, secret.resource, ("secretmanager.versions.access",))


def intended_reach(wirings: Iterable[Wiring]) -> dict[GrantKey, set[str | Resource]]:
    """What each project-wide grant is made for, where only calls need it. It may reach more than that."""
    reach: dict[GrantKey, set[str | Resource]] = {}
    stated = set()
    for wiring in wirings:
        stated |= {key_of(g) for g in wiring.grants if any(r.purpose == "runtime" for r in g.because)}
        for call in wiring.connections:
            for grant in (each for each in call.grants if each.resource.kind == "project"):
                opened = {gate.behind for gate in _gates_of("", call.target)}
                reach.setdefault(key_of(grant), set()).update(opened)
    return {key: opened for key, opened in reach.items() if key not in stated}


def _gates_of(name: str, target: Target) -> Iterator[Gate]:
    for need in target.needs:
        role = need.role
        if permissions := role.permissions if isinstance(role, CustomRole) else _CALLS_WITH.get(role):
            yield Gate(name, target.resource or need.resource, permissions, target.app)
