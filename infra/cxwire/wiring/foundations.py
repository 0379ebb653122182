"""What each call of a stack rests on, among the things that the stack declares.

`Access` answers the same question for the tools that are live. This answers it before anything is deployed.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from cxwire.wiring.iam import Grant, GrantKey
from cxwire.wiring.model import Connection, Wiring
from cxwire.wiring.owned import Account, CreatedApp, Hosted, Owned, RunService, Secret


@dataclass
class Foundation:
    """The grants that a call needs, and the things of the stack's own that it needs."""

    grants: dict[GrantKey, Grant] = field(default_factory=dict)
    owned: list[Owned] = field(default_factory=list)


class Foundations:
    """Finds the `Foundation` of each call of one stack."""

    def __init__(self, wiring: Wiring) -> None:
        # A grant names what it is on by a `Resource`, and whom it is for by a member.
        self._owned: dict[object, Owned] = {}
        for owned in wiring.owned:
            if isinstance(owned, Account):
                self._owned[owned.member] = owned
            if isinstance(owned, Account | Secret | Hosted):
                self._owned[owned.resource] = owned
            elif isinstance(owned, CreatedApp):
                self._owned[owned.name] = owned
        self._calls_from: dict[str, list[Connection]] = defaultdict(list)
        for connection in wiring.connections:
            if not connection.from_app:
                self._calls_from[connection.source].append(connection)
        self._runtime_grants: dict[str, list[Grant]] = defaultdict(list)
        for grant in wiring.grants:
            if any(reason.purpose == "runtime" for reason in grant.because):
                self._runtime_grants[grant.member].append(grant)

    def of(self, connection: Connection) -> Foundation:
        """Follows a call through its bridge, and on through the calls of any hosted agent."""
        found = Foundation()
        self._add_call(found, connection)
        return found

    def _add_call(self, found: Foundation, connection: Connection) -> None:
        for grant in connection.grants:
            self._add_grant(found, grant)
        self._add_owned(found, self._owned.get(connection.target.resource))
        self._add_owned(found, self._owned.get(connection.target.app))

    def _add_grant(self, found: Foundation, grant: Grant) -> None:
        found.grants[grant.key] = grant
        self._add_owned(found, self._owned.get(grant.resource))
        self._add_owned(found, self._owned.get(grant.member))

    def _add_owned(self, found: Foundation, owned: Owned | None) -> None:
        if owned is None or owned in found.owned:
            return
        found.owned.append(owned)
        if isinstance(owned, RunService):
            self._add_owned(found, owned.build)
        if isinstance(owned, Hosted):
            self._add_owned(found, owned.account)
            for grant in self._runtime_grants[owned.account.member] if owned.account else ():
                self._add_grant(found, grant)
            for connection in self._calls_from[owned.remote]:
                self._add_call(found, connection)
