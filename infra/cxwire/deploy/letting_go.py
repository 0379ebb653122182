"""What becomes of the things that are in the state, and that the stack no longer declares."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cxwire.cloud.engines import has_sessions, sessions_would_be_lost
from cxwire.cloud.session import Session
from cxwire.deploy.earlier import Earlier, Recorded
from cxwire.deploy.records import grant_from
from cxwire.errors import CxwireError, Problem
from cxwire.estate.holds import Needed, Withdrawal
from cxwire.estate.policies import account_named
from cxwire.wiring import Grant, Resource, Wiring
from cxwire.wiring.names import origin
from cxwire.wiring.targets import ExpectedApp

UNREAD = "a use that could not be ruled out"


@dataclass(frozen=True)
class Departures:
    """`wiring` knows the ids of the deployed engines. `staying` has the subjects that this run registers."""

    wiring: Wiring
    earlier: Earlier
    staying: Collection[str]

    @cached_property
    def leaving(self) -> dict[str, Recorded]:
        """What Pulumi would delete in the cloud."""
        spared = {*self.staying, *self.earlier.ledger.kept}
        return {key: each for key, each in self.earlier.resources.items() if key not in spared}

    @cached_property
    def abandoned(self) -> dict[str, Grant]:
        """The grants that an interrupted run may have made."""
        making, wanted = self.earlier.ledger.making, self.staying
        found = {key: grant_from(record) for key, record in making.items() if record and key not in wanted}
        manual = {grant.key for grant in self.wiring.grants}
        return {key: grant for key, grant in found.items() if grant.key not in manual}

    @cached_property
    def holdable(self) -> dict[str, Needed]:
        """All that a tool could rest on. A caller's grant is never among it."""
        found = {key: each.removes for key, each in self.leaving.items() if each.removes}
        callers = set(self.earlier.ledger.callers)
        return {key: each for key, each in (found | self.abandoned).items() if key not in callers}

    def adopted(self, held: Collection[str]) -> list[Recorded]:
        """What Pulumi retains, so that `destroy` leaves it, and this run must therefore remove by itself."""
        subjects = {*self.earlier.ledger.adopted} - {*held}
        attached = {f"{tool.app}/agents/{agent}" for tool in self.wiring.all_tools for agent in tool.agents}
        return [
            each
            for key, each in self.leaving.items()
            if key in subjects
            or (
                each.kind == "cxwire.Attachment"
                and each.outputs.get("adopted")
                and each.outputs["agent"] not in attached
            )
        ]

    def lost_sessions(self, session: Session, held: Collection[str]) -> Iterator[Problem]:
        for subject, each in self.leaving.items():
            engine, spared = each.removes, subject in held or subject in self.earlier.ledger.disposable
            if spared or not (isinstance(engine, Resource) and engine.kind == "engine"):
                continue
            if has_sessions(session, engine):
                yield sessions_would_be_lost(engine, each.outputs["displayName"])

    @property
    def exchanges_a_callers_grant(self) -> bool:
        """Whether a caller loses one grant and stays, so that another may be taking its place."""
        members = {grant.member for grant in self.wiring.grants}
        going = (each.removes for each in self.leaving.values())
        return any(isinstance(each, Grant) and each.member in members for each in going)

    def refusals(self, held: Collection[str]) -> Iterator[Problem]:
        for subject, each in self.leaving.items():
            name = getattr(each.removes, "name", each.removes)
            if each.removes in self._referenced:
                yield Problem(
                    None,
                    f"This change would delete {name}, which the stack created and still uses.",
                    "Undo it, or remove what uses it too. To keep it without managing it, deploy it with "
                    "`hand_over: NEW_OWNER` first.",
                )
            elif subject not in held and subject in self.earlier.ledger.protected:
                fix = (
                    "Restore its entry, deploy it with `on_destroy: keep` or `delete`, "
                    "and then make this change."
                )
                yield Problem(None, f"This change would delete {name}, which is protected.", fix)
            elif subject not in held and each.outputs.get("deletionProtection"):
                fix = "Restore its entry, deploy it without `protect`, and then make this change."
                yield Problem(None, f"This change would delete {name}, which is protected.", fix)

    def holds(self, session: Session, projects: Collection[str], rewritten: Collection[str]) -> "Holds":
        """Live data decides only whether something is still needed. What is held comes from the state."""
        withdrawal = Withdrawal(
            projects=projects,
            going=list(self.holdable.values()),
            staying=[grant for grant in self.wiring.grants if not grant.manual],
            rewritten=[*rewritten, *(each.tool for each in self.leaving.values() if each.tool)],
            waived=self.wiring.withdraw,
        )
        try:
            used = withdrawal.read(session)
        except CxwireError as error:
            return Holds({subject: [UNREAD] for subject in self.holdable}, error)
        direct = {
            key: sorted(set(map(str, used[each]))) for key, each in self.holdable.items() if each in used
        }
        return Holds(self._with_supports(direct))

    def _with_supports(self, held: dict[str, list[str]]) -> dict[str, list[str]]:
        """What is held keeps whatever it rests on itself."""
        waiting = list(held)
        while waiting:
            holder = waiting.pop()
            for subject in self._supports(holder):
                if subject not in held:
                    held[subject] = held[holder]
                    waiting.append(subject)
        return held

    def _supports(self, holder: str) -> Iterator[str]:
        needed, recorded = self.holdable[holder], self.leaving.get(holder)
        member = needed.member if isinstance(needed, Grant) else recorded and recorded.runs_as
        hosted = recorded and recorded.runs_as and json.dumps(recorded.outputs)
        for subject, other in self.holdable.items():
            if isinstance(other, Grant):
                supports = bool(hosted) and other.member == member
            elif isinstance(other, Resource):
                supports = (
                    member == f"serviceAccount:{other.id}"
                    or (isinstance(needed, Grant) and needed.resource == other)
                    or any(each in (hosted or "") for each in self._addresses(subject, other))
                )
            else:
                supports = f"/{other}" in (hosted or "")
            if supports:
                yield subject

    def _addresses(self, subject: str, resource: Resource) -> list[str]:
        """How a hosted agent's settings would name it: as a callee, or as the home of its image."""
        if resource.kind == "run_service":
            return list(map(origin, self.leaving[subject].outputs.get("urls") or ()))
        return [f"/{resource.id}/"] if resource.kind in ("engine", "repository") else []

    @cached_property
    def _referenced(self) -> set[Needed]:
        wiring = self.wiring
        members = {*wiring.callers.values(), *(grant.member for grant in wiring.grants)}
        targets = wiring.targets.values()
        return {
            *filter(None, map(account_named, members)),
            *(grant.resource for grant in wiring.grants),
            *(target.resource for target in targets if target.resource),
            *(target.expected.app for target in targets if isinstance(target.expected, ExpectedApp)),
        }


@dataclass(frozen=True)
class Holds:
    """Each held subject with its users. After an `error`, all that might be in use is held."""

    users: Mapping[str, list[str]] = field(default_factory=dict)
    error: CxwireError | None = None
