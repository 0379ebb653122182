"""What a stack writes into its own state, so that later runs know what is theirs."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from cxwire.estate.holds import Needed
from cxwire.wiring import Condition, Grant, Resource
from cxwire.wiring.targets import Json
from cxwire.wiring.values import Member


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """It is saved before any grant or tool is made, and lists things by subject.

    Whatever is in the state is the stack's to remove, unless it is `kept`. What is `adopted` was there first:
    `destroy` leaves it, and it goes only with its entry. `making` is the stack's too, although the run may
    die before Pulumi records it; a grant there has its record. The `callers`' grants are never held.
    `disposable` engines may be deleted with their sessions. `held` says who uses what the stack no longer
    declares. `abandoned` grants and `duplicates` of engines are what a run made and never recorded: saving
    the ledger removes them.
    """

    serial: int = 0
    owner: str = ""
    projects: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    adopted: list[str] = field(default_factory=list)
    disposable: list[str] = field(default_factory=list)
    callers: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    making: dict[str, Json | None] = field(default_factory=dict)
    held: dict[str, list[str]] = field(default_factory=dict)
    abandoned: list[Json] = field(default_factory=list)
    duplicates: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, props: Mapping[str, Any]) -> Self:
        stored = {key: props[key] for key in cls.__dataclass_fields__.keys() & props.keys()}
        stored |= {"serial": int(props["serial"]), "making": json.loads(props["making"])}
        return cls(**stored)

    def props(self) -> Json:
        """`making` is text, which Pulumi's SDK passes on far faster than a thousand maps."""
        return asdict(self) | {"making": json.dumps(self.making, sort_keys=True)}


def record_of(needed: Needed) -> Json:
    if isinstance(needed, str):
        return {"app": needed}
    if isinstance(needed, Resource):
        return {"resource": vars(needed)}
    condition = {"condition": needed.condition.body} if needed.condition else {}
    return {"resource": vars(needed.resource), "role": needed.role, "member": needed.member, **condition}


def grant_from(record: Mapping[str, Any]) -> Grant:
    condition = Condition(**record["condition"]) if record.get("condition") else None
    resource = Resource(**record["resource"])
    return Grant(resource=resource, role=record["role"], member=Member(record["member"]), condition=condition)


def needed_from(record: Mapping[str, Any]) -> Needed:
    if "role" in record:
        return grant_from(record)
    return str(record["app"]) if "app" in record else Resource(**record["resource"])
