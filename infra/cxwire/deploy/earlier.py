"""The stack as its last run left it, read from Pulumi's state."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from pydantic.alias_generators import to_camel

from cxwire.cloud.ces.api import last_segment
from cxwire.cloud.ownership import UNNAMED, owner_of
from cxwire.deploy.records import Ledger
from cxwire.deploy.subjects import KINDS
from cxwire.estate.holds import Needed
from cxwire.policy.registered import TOOL_KINDS, kind_of
from cxwire.wiring import Condition, EngineId, Grant, Known, Reference, Resource
from cxwire.wiring.iam import SERVICE_AGENT_ROLE
from cxwire.wiring.owned import Account, Build, CreatedApp, Engine, RunService, Secret
from cxwire.wiring.resource_types import RESOURCE_TYPES
from cxwire.wiring.targets import Json
from cxwire.wiring.unknowns import EarlierId, EngineIdentity
from cxwire.wiring.values import Member

COMPONENT = "cxwire:index:Connections"
LEDGER, GUARD = "cxwire.Ledger ledger", "cxwire.Guard still-in-use"
_GRANTED_ON = {row.member_class: kind for kind, row in RESOURCE_TYPES.items()}


@dataclass(frozen=True)
class Recorded:
    """One resource in the state."""

    token: str
    name: str
    outputs: Json = field(repr=False)

    @cached_property
    def kind(self) -> str:
        return kind_of(self.token)

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.name}"

    @cached_property
    def removes(self) -> Needed | None:
        """What a call could rest on, and deleting this resource would take away."""
        kind, outputs = self.kind, self.outputs
        if kind in _GRANTED_ON:
            return self._grant()
        project, *rest = self.name.split("/")
        if kind == KINDS[Account]:
            return Resource("account", project, outputs["email"])
        if kind == KINDS[Secret] and (outputs["on_destroy"] == "delete" or not outputs["holds_originals"]):
            return Resource("secret", project, rest[0])
        if kind == KINDS[RunService]:
            return Resource("run_service", project, rest[1], rest[0])
        if kind == KINDS[Build]:
            return Resource("repository", project, rest[1], rest[0])
        if kind == KINDS[Engine] and outputs.get("name"):
            return Resource("engine", project, last_segment(outputs["name"]), rest[0])
        return str(outputs["app"]) if kind == KINDS[CreatedApp] else None

    @property
    def tool(self) -> str | None:
        """The resource name, if it is a tool or a toolset."""
        collection = next((key for key, kind in TOOL_KINDS.items() if kind == self.kind), None)
        return collection and f"{self.outputs['app']}/{collection}/{self.outputs['tool_id']}"

    @property
    def runs_as(self) -> str | None:
        """The member that a hosted agent is."""
        spec = self.outputs.get("template") or self.outputs.get("spec") or {}
        if spec.get("identityType") == "AGENT_IDENTITY":
            return f"principal://{spec['effectiveIdentity']}"
        return f"serviceAccount:{spec['serviceAccount']}" if spec.get("serviceAccount") else None

    @property
    def marked_for(self) -> str | None:
        return self.outputs.get("owner") or owner_of(self.outputs)

    def _grant(self) -> Grant:
        """The provider may have made a full name of an id."""
        kind, outputs = _GRANTED_ON[self.kind], self.outputs
        named = {field: outputs[to_camel(key)] for key, field in RESOURCE_TYPES[kind].member_inputs.items()}
        if full := named.pop("name", None):
            named = {"project": full.split("/")[1], "id": full}
        stated = outputs.get("condition")
        return Grant(
            resource=Resource(kind, **{key: last_segment(value) for key, value in named.items()}),
            role=outputs["role"],
            member=Member(outputs["member"]),
            condition=Condition(title=stated["title"], expression=stated["expression"]) if stated else None,
        )


@dataclass(frozen=True)
class Earlier:
    """`seen` is false where the state could not be looked at: offline, and in some previews."""

    resources: Mapping[str, Recorded] = field(default_factory=dict)
    seen: bool = False

    @classmethod
    def of(cls, state: Mapping[str, Json] | None) -> Self:
        found = [
            Recorded(each["type"], urn.split("::", 3)[3], each.get("outputs") or {})
            for urn, each in (state or {}).items()
            if urn.split("::")[2].endswith(f"{COMPONENT}${each['type']}")
        ]
        return cls({each.subject: each for each in found}, seen=state is not None)

    def __contains__(self, subject: str) -> bool:
        return subject in self.resources

    def outputs(self, subject: str) -> Json:
        return self.resources[subject].outputs if subject in self else {}

    @cached_property
    def saved(self) -> Ledger:
        return Ledger.of(self.outputs(LEDGER)) if LEDGER in self else self._first_release()

    @cached_property
    def ledger(self) -> Ledger:
        """The saved one, less what has been done. The guard is written last, so it shows a finished run."""
        finished = self.outputs(GUARD).get("serial") == self.saved.serial
        making = {key: record for key, record in self.saved.making.items() if not (finished or key in self)}
        return replace(self.saved, making=making, abandoned=[], duplicates=[])

    @cached_property
    def known(self) -> Known:
        """The ids that its apps, agents and tools have, and those that Google gave to its engines."""
        found: dict[Reference, str] = {}
        for each in self.resources.values():
            if each.tool:
                found[EarlierId(each.tool)] = each.tool
            elif isinstance(app := each.removes, str):
                found |= {
                    EarlierId(name): name for name in (app, f"{app}/agents/{each.outputs['root_agent']}")
                }
            elif isinstance(on := each.removes, Resource) and on.kind == "engine":
                found[engine := EngineId(on.project, on.location, each.outputs["displayName"])] = on.id
                if (each.runs_as or "").startswith("principal:"):
                    found[EngineIdentity(engine)] = str(each.runs_as)
        return found

    def next_ledger(self, wanted: Ledger, staying: Collection[str]) -> Ledger:
        """The saved ledger if it says the same, so that a preview after an `up` is empty.

        A new one still lists what is leaving, since the run may end before that is gone.
        """
        old, present = self.ledger, {*staying, *wanted.held}
        lists = ("kept", "adopted", "disposable", "callers", "protected")

        def listing(key: str) -> list[str]:
            return sorted(
                {*getattr(wanted, key), *(each for each in getattr(old, key) if each not in staying)}
            )

        def essence(ledger: Ledger) -> Ledger:
            trimmed: Json = {key: sorted(present.intersection(getattr(ledger, key))) for key in lists}
            return replace(ledger, serial=0, **trimmed)

        whole: Json = {
            key: [each for each in listing(key) if each in present or each in self] for key in lists
        }
        new = replace(wanted, serial=old.serial + 1, **whole)
        return self.saved if "adopted" in self.outputs(LEDGER) and essence(new) == essence(old) else new

    def was_there_first(self, subject: str) -> bool:
        """Of something in the state that the stack adopts. An earlier ledger does not say, so it may be."""
        return subject in self.ledger.kept or "adopted" not in self.outputs(LEDGER)

    def owners_of(self, subject: str) -> set[str | None]:
        """The marks that something in the state may bear and still be this stack's."""
        return {None, UNNAMED, self.ledger.owner, self.resources[subject].marked_for}

    def _first_release(self) -> Ledger:
        """What a state with no ledger implies: all in it is the stack's, apart from what it retained."""
        every, deleted = self.resources.values(), self.outputs(GUARD).get("created")
        grants = {each.subject: each.removes for each in every if isinstance(each.removes, Grant)}
        agents = [each.outputs for each in every if each.kind == "cxwire.ServiceAgent"]
        machines = {*(agent["member"] for agent in agents), *(each.runs_as for each in every)}
        apps = {each.subject: each.removes for each in every if isinstance(each.removes, str)}
        return Ledger(
            projects=sorted(agent["project"] for agent in agents),
            kept=[
                *(subject for subject, grant in grants.items() if grant.role == SERVICE_AGENT_ROLE),
                *(subject for subject, app in apps.items() if deleted is not None and app not in deleted),
            ],
            callers=[subject for subject, grant in grants.items() if grant.member not in machines],
        )
