"""Finds everyone who holds a permission: by a grant of their own, or by acting as an account that has one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from cxwire.estate import Estate, UnreadableError, ask
from cxwire.estate.access import Access
from cxwire.estate.conditions import admits, moments_ahead
from cxwire.estate.policies import account_named, grants_with, holders
from cxwire.estate.reach.entrances import INVOKE, Entrance
from cxwire.output import Finding
from cxwire.wiring import Grant, Resource
from cxwire.wiring.values import Member

# Each gives an account's access token: at once, by a signature or a key, or from a workload run as it.
_ACT_AS = (
    *(
        f"iam.serviceAccounts.{verb}"
        for verb in ("getAccessToken", "implicitDelegation", "signBlob", "signJwt", "actAs")
    ),
    "iam.serviceAccountKeys.create",
)
_ID_TOKEN = ("iam.serviceAccounts.getOpenIdToken",)

GrantChain = tuple[Grant, ...]
"""A member's own grant, then those of the accounts that it acts as. The last one has the permission."""


@dataclass
class Unknowns:
    """What may hide more than an audit lists, as sentences."""

    access: Access
    _tolerated: dict[str, bool] = field(default_factory=dict)

    def add(self, sentence: str, *, tolerated: bool = True) -> None:
        self._tolerated[sentence] = tolerated

    def unread(self, what: str, error: UnreadableError) -> None:
        """A refusal is expected in another team's project and above a project, but not in the stack's own."""
        project = self.access.estate.with_project_id(Resource("project", error.query.project)).project
        self.add(f"Could not read {what}: {error.cause}", tolerated=project not in self.access.own_projects)

    def findings(self) -> tuple[Finding, ...]:
        return tuple(
            Finding(severity="unknown", rule="audit", subject="", cause=sentence, tolerated=tolerated)
            for sentence, tolerated in sorted(self._tolerated.items())
        )


@dataclass
class Search:
    """It looks at each policy once for each set of permissions.

    `unclear` gains the grants whose conditions could not be judged, which count as met.
    """

    estate: Estate
    unknown: Unknowns
    unclear: set[Grant] = field(default_factory=set)
    _any_starts_later: bool = False
    _above: dict[str, list[Resource]] = field(default_factory=dict)
    _holding: dict[tuple[Resource, tuple[str, ...]], list[Grant]] = field(default_factory=dict)
    _actors: dict[tuple[Member, bool, bool], list[GrantChain]] = field(default_factory=dict)

    def chains(self, entrance: Entrance) -> tuple[list[GrantChain], list[GrantChain]]:
        """Those that work now, and those that will once a condition's date has come."""
        names = entrance.names(self.estate)
        now = list(self._chains(entrance, names, later=False))
        if not self._any_starts_later:
            return now, []
        listed = set(now)
        return now, [each for each in self._chains(entrance, names, later=True) if each not in listed]

    def _chains(self, entrance: Entrance, names: list[str], *, later: bool) -> Iterator[GrantChain]:
        for grant in self._admitted(entrance.resource, entrance.permissions, names, later):
            yield (grant,)
            key = (grant.member, INVOKE in entrance.permissions, later)
            if key not in self._actors:
                self._actors[key] = list(self._acting_as(*key))
            yield from ((*chain, grant) for chain in self._actors[key])

    def _acting_as(self, member: Member, id_token_is_enough: bool, later: bool) -> Iterator[GrantChain]:
        """Breadth first, so each grant is listed once, with its shortest chain."""
        seen, listed = {member.folded}, set[Grant]()
        waiting: list[tuple[Member, GrantChain]] = [(member, ())]
        for acted, onward in waiting:
            if not (account := account_named(acted)):
                continue
            grants = self._admitted(account, _ACT_AS, [], later)
            if id_token_is_enough and not onward:
                grants += self._admitted(account, _ID_TOKEN, [], later)
            for grant in grants:
                if grant not in listed and grant.member.folded != member.folded:
                    listed.add(grant)
                    yield (grant, *onward)
                    if grant.member.folded not in seen:
                        seen.add(grant.member.folded)
                        waiting.append((grant.member, (grant, *onward)))

    def _admitted(
        self, resource: Resource, permissions: tuple[str, ...], names: list[str], later: bool
    ) -> list[Grant]:
        resource = self.estate.with_project_id(resource)
        return [
            grant
            for holder in dict.fromkeys((resource, *self._holders_above(resource.project)))
            for grant in self._grants(holder, permissions)
            if not grant.condition or self._is_met(grant, grant.condition.expression, names, later)
        ]

    def _is_met(self, grant: Grant, expression: str, names: list[str], later: bool) -> bool:
        """Whether the condition admits any of the names, whichever way it spells their project."""
        by_id = re.sub(r"projects/\d+\b", lambda found: self.estate.by_id(found[0]), expression)
        ahead = moments_ahead(expression)
        verdicts = set()
        for moment in (None, *(ahead if later else ())):
            for name in names or [""]:
                verdicts |= {admits(each, [name] if name else [], moment) for each in {expression, by_id}}
                if True in verdicts:
                    return True
        if None in verdicts:
            self.unclear.add(grant)
            return True
        self._any_starts_later |= bool(ahead)
        return False

    def _holders_above(self, project: str) -> list[Resource]:
        if project not in self._above:
            unread: dict[str, UnreadableError] = {}
            self._above[project] = list(holders(self.estate, Resource("project", project), unread))
            for what, error in unread.items():
                self.unknown.unread(what, error)
            for holder in self._above[project]:
                self._note_deny_policies(holder)
        return self._above[project]

    def _note_deny_policies(self, holder: Resource) -> None:
        """They can only bar some of those who are listed, so not to know them hides nobody."""
        try:
            for name in (policy["name"].id for policy in self.estate[ask.deny_policies(holder)]):
                self.unknown.add(f"The deny policy {name} on {holder.name} may bar some of those listed.")
        except UnreadableError as error:
            self.unknown.add(f"Could not read the deny policies of {holder.name}: {error.cause}")

    def _grants(self, holder: Resource, permissions: tuple[str, ...]) -> list[Grant]:
        if (key := (holder, permissions)) not in self._holding:
            unread: dict[str, UnreadableError] = {}
            found = grants_with(self.estate, holder, permissions, unread)
            self._holding[key] = [each for each in found if self._can_sign_in(each.member)]
            for name, error in unread.items():
                self.unknown.unread(f"the {'policy of' if name == holder.name else 'role'} {name}", error)
        return self._holding[key]

    def _can_sign_in(self, member: Member) -> bool:
        account = account_named(member)
        disabled = account and (self.estate.found(ask.account(account)) or {}).get("disabled")
        return not disabled and member.kind != "deleted"
