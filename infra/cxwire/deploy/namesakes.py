"""What already has the name of something that the stack creates: its own, or someone else's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from cxwire.cloud.ces import apps
from cxwire.cloud.ces.api import last_segment
from cxwire.cloud.ownership import not_ours, owner_of
from cxwire.cloud.secrets import USE_AS_IT_IS
from cxwire.deploy.earlier import Earlier
from cxwire.deploy.subjects import subject_of
from cxwire.errors import Problem
from cxwire.estate import Estate, Query, ask
from cxwire.wiring import Resource, gcloud
from cxwire.wiring.owned import Account, Build, CreatedApp, Engine, Owned, RegistryEntry, RunService, Secret

_SAME_ATTEMPT = timedelta(minutes=15)
# An import records no label as Pulumi's, so its own label and `gcp:defaultLabels` would always differ.
_LABELS = ("pulumiLabels", "effectiveLabels")
# Google's provider cannot create these twice, so they are imported. An import leaves these settings as it
# finds them, since older engines refuse one in which anything differs.
_IMPORTED: dict[type[Owned], list[str]] = {
    RunService: ["template", "ingress", "customAudiences", "deletionProtection", "description", *_LABELS],
    RegistryEntry: ["agentSpec", "displayName", "description"],
    Engine: ["spec", "description", "deletionPolicy", *_LABELS],
}
Body = Mapping[str, Any]


def looking_for(owned: Owned) -> tuple[Query[Any], str]:
    """The question that finds a namesake, and how the stack could use one without owning it."""
    match owned:
        case Account():
            return ask.account(owned.resource), f"Choose another id, or name it as `{owned.member}`."
        case Secret():
            return ask.secret(owned.resource), USE_AS_IT_IS
        case CreatedApp():
            return ask.app(owned.name), apps.USE_AS_IT_IS
        case RegistryEntry():
            return ask.registry_entry(owned.name), "Remove `register:`, or choose another id."
        case Engine():
            question: Query[Any] = ask.engines(owned.project, owned.region)
        case RunService():
            question = ask.service(owned.resource)
        case _:
            assert isinstance(owned, Build)
            question = ask.resource(owned.repository)
    return question, "Choose another name, or remove `deploy:` to call it as it is."


@dataclass
class Namesakes:
    """`imports` has resource options by subject. `duplicates` are the addresses of engines to delete."""

    earlier: Earlier
    owner: str
    problems: list[Problem] = field(default_factory=list)
    imports: dict[str, dict[str, Any]] = field(default_factory=dict)
    duplicates: list[str] = field(default_factory=list)

    def judge(self, owned: Owned, estate: Estate) -> None:
        subject, (question, instead) = subject_of(owned), looking_for(owned)
        found, owners = estate[question], {self.owner, self.earlier.ledger.owner or self.owner}
        if isinstance(owned, Engine):
            found = self._engine(
                owned, [each for each in found if each.get("displayName") == owned.display_name]
            )
        if not found or (owned.hand_over and subject in self.earlier):
            return
        name, marked = estate.by_id(found["name"]), owner_of(found)
        if subject in self.earlier:
            let_go = (
                subject in self.earlier.ledger.kept and self.earlier.resources[subject].marked_for == marked
            )
            if marked in owners or (marked in self.earlier.owners_of(subject) and not (let_go and marked)):
                return
            instead = f"To let go of it, deploy with `hand_over: {marked}`, and then remove the entry."
        elif marked in (*owners, owned.hand_over or self.owner) or not (marked or self.earlier.seen):
            if type(owned) in _IMPORTED and self.earlier.seen:
                self.imports[subject] = {"import_": name, "ignore_changes": _IMPORTED[type(owned)]}
            return
        self.problems.append(not_ours(name, marked, self.owner, instead))

    def _engine(self, engine: Engine, namesakes: list[Body]) -> Body | None:
        """The provider repeats a creation whose reply is lost, and remembers only the last engine."""
        ours = [each for each in namesakes if owner_of(each) == self.owner]
        ours.sort(key=_created, reverse=True)
        recorded = self.earlier.known.get(engine.reference)
        if recorded:
            kept = next((each for each in namesakes if last_segment(each["name"]) == recorded), None)
        else:
            kept = next(iter(ours + namesakes), None)
        for other in (each for each in ours if each is not kept and self.earlier.seen):
            url = Resource("engine", engine.project, last_segment(other["name"]), engine.region).url
            # Only one that was made along with the kept one is certain never to have been used.
            if kept and abs(_created(other) - _created(kept)) <= _SAME_ATTEMPT:
                self.duplicates.append(url)
            else:
                cause = (
                    f"The engine {other['name']} has the name {engine.display_name} too, and may be in use."
                )
                self.problems.append(Problem(None, cause, f"Rename it, or delete it: {gcloud.delete(url)}"))
        return kept


def _created(body: Body) -> datetime:
    return datetime.fromisoformat(body["createTime"])
