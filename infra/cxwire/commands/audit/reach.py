"""Everyone who gets through a gate: by a grant of their own, or by acting as an account that has one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cxwire.commands.audit.gates import INVOKE, Gate
from cxwire.estate import Estate, UnreadableError, ask
from cxwire.estate.conditions import admits
from cxwire.estate.policies import account_named, grants_on, holders, includes
from cxwire.wiring import Grant, Resource

# Each gives an account's access token: at once, by a signature or a key, or from a workload run as it.
_ACT_AS = (
    *(
        f"iam.serviceAccounts.{verb}"
        for verb in ("getAccessToken", "implicitDelegation", "signBlob", "signJwt", "actAs")
    ),
    "iam.serviceAccountKeys.create",
)
_ID_TOKEN = "iam.serviceAccounts.getOpenIdToken"

Way = tuple[Grant, ...]
"""A member's own grant first, and the grant that opens the gate last."""


@dataclass
class Reach:
    """Looks at each policy once for each set of permissions. `unknown` is told what may hide more."""

    estate: Estate
    unknown: set[str]
    _above: dict[str, list[Resource]] = field(default_factory=dict)
    _holding: dict[tuple[Resource, tuple[str, ...]], list[Grant]] = field(default_factory=dict)
    _actors: dict[tuple[str, bool], list[Way]] = field(default_factory=dict)
    _accounts: dict[str, Resource | None] = field(default_factory=dict)

    def ways(self, gate: Gate, names: Iterable[str]) -> Iterator[Way]:
        """`names` are what a condition may see as `resource.name`."""
        for grant in self._admitted(gate.resource, gate.permissions, tuple(names)):
            yield (grant,)
            key = (grant.member, INVOKE in gate.permissions)
            if key not in self._actors:
                self._actors[key] = list(self._acting_as(*key))
            yield from ((*way, grant) for way in self._actors[key])

    def _acting_as(self, member: str, id_token_is_enough: bool) -> Iterator[Way]:
        """Breadth first, so each grant is listed once, with its shortest chain."""
        seen, listed = {member.lower()}, set[Grant]()
        waiting: list[tuple[str, Way]] = [(member, ())]
        for acted, onward in waiting:
            if not (account := self._account(acted)):
                continue
            full = self._admitted(account, _ACT_AS, ())
            partly = self._admitted(account, (_ID_TOKEN,), ()) if id_token_is_enough and not onward else []
            for grant in (*full, *partly):
                if grant not in listed and grant.member.lower() != member.lower():
                    listed.add(grant)
                    yield (grant, *onward)
                    if grant.member.lower() not in seen:
                        seen.add(grant.member.lower())
                        waiting.append((grant.member, (grant, *onward)))

    def _admitted(
        self, resource: Resource, permissions: tuple[str, ...], names: tuple[str, ...]
    ) -> list[Grant]:
        """A condition that cannot be judged is taken to admit."""
        found = []
        for holder in dict.fromkeys(
            (self.estate.with_project_id(resource), *self._holders_above(resource.project))
        ):
            for grant in self._grants(holder, permissions):
                if grant.condition:
                    verdicts = {
                        admits(grant.condition.expression, [name] if name else []) for name in names or [""]
                    }
                    if verdicts == {False}:
                        continue
                    if True not in verdicts:
                        self.unknown.add(f"This condition could not be judged, so it counts as met: {grant}")
                found.append(grant)
        return found

    def _holders_above(self, project: str) -> list[Resource]:
        if project not in self._above:
            unread: dict[str, UnreadableError] = {}
            self._above[project] = list(holders(self.estate, Resource("project", project), unread))
            for what, error in unread.items():
                self.unread(what, error)
            for holder in self._above[project]:
                self._denials(holder)
        return self._above[project]

    def _denials(self, holder: Resource) -> None:
        try:
            for policy in self.estate[ask.deny_policies(holder)]:
                name = policy["name"].rpartition("/")[2]
                self.unknown.add(f"The deny policy {name} on {holder.name} may bar some of those listed.")
        except UnreadableError as error:
            self.unread(f"the deny policies of {holder.name}", error)

    def _grants(self, holder: Resource, permissions: tuple[str, ...]) -> list[Grant]:
        key = (holder, permissions)
        if key not in self._holding:
            try:
                listed = grants_on(self.estate, holder)
            except UnreadableError as error:
                listed = []
                self.unread(f"the policy of {holder.name}", error)
            roles = {role for role in {each.role for each in listed} if self._gives(role, permissions)}
            self._holding[key] = [
                each for each in listed if each.role in roles and self._can_sign_in(each.member)
            ]
        return self._holding[key]

    def _gives(self, role: str, permissions: tuple[str, ...]) -> bool:
        for permission in permissions:
            try:
                if includes(self.estate, role, permission):
                    return True
            except UnreadableError as error:
                self.unread(f"the role {role}", error)
        return False

    def _can_sign_in(self, member: str) -> bool:
        account = self._account(member)
        disabled = account and (self.estate.found(ask.account(account)) or {}).get("disabled")
        return not disabled and not member.startswith("deleted:")

    def _account(self, member: str) -> Resource | None:
        if member not in self._accounts:
            self._accounts[member] = account_named(member) if member.startswith("serviceAccount:") else None
        return self._accounts[member]

    def unread(self, what: str, error: UnreadableError) -> None:
        self.unknown.add(f"Could not read {what}: {error.cause}")
