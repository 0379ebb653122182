"""What a guard must know to refuse a `destroy`. That runs no program, so it is in the guard's inputs."""

import json
from collections.abc import Iterable

from cxwire.deploy.graph import Graph
from cxwire.deploy.plan import Action, Plan, described
from cxwire.deploy.state import DECLARED_TWICE, KINDS, Ledger, Removal, record_of
from cxwire.wiring import Grant, Tool
from cxwire.wiring.owned import Engine, Owned, Secret
from cxwire.wiring.targets import Json


def stakes(graph: Graph, ledger: Ledger, subjects: Iterable[str]) -> Json:
    """Returns the inputs of a guard that protects these subjects of the plan."""
    plan = graph.plan
    going, engines, protected, shared_grants, shared_callers = [], {}, [], [], []
    for subject in subjects:
        step = plan.steps[subject]
        if not step.goes_on_destroy:
            continue
        if step.removal is Removal.REFUSE:
            protected.append(subject)
        record = _record(plan, subject)
        if record is None:
            continue
        if step.removal is not Removal.REVOKE:
            going.append(record)
            if step.shared:
                shared_grants.append(record | {"declared": subject in plan.declared})
        elif step.shared == DECLARED_TWICE:  # no tool shows that the other stack's callers need it
            shared_callers.append(_described(plan, subject))
        if subject.startswith(f"{KINDS[Engine]} ") and step.removal is not Removal.FORCE:
            engines[_display_name(plan, subject)] = record
    return {
        **ledger.surroundings(),
        "going": graph.filled(going, _as_text),
        "shared_grants": graph.filled(shared_grants, _as_text),
        "rewritten": _tools(plan),
        "engines": graph.filled(engines),
        "protected": sorted(protected),
        "shared_callers": sorted(shared_callers),
    }


def _as_text(records: list[Json]) -> str:
    return json.dumps(sorted(records, key=str))


def _record(plan: Plan, subject: str) -> Json | None:
    """What deleting the subject takes away, if a call could rest on that."""
    thing = plan.declared.get(subject)
    if thing is None:
        return plan.state.records[subject] if plan.steps[subject].holders else None
    if isinstance(thing, Grant):
        return record_of(thing)
    if isinstance(thing, Secret) and thing.on_removal == "keep":
        return None
    return record_of(thing.identity) if isinstance(thing, Owned) and thing.identity else None


def _tools(plan: Plan) -> list[str]:
    """The draft tools that `destroy` deletes, and that therefore hold nothing."""
    names = []
    for subject, thing in plan.declared.items():
        if isinstance(thing, Tool) and plan.steps[subject].goes_on_destroy:
            names.append(str(thing.name))
    return names


def leaving_tools(plan: Plan) -> list[str]:
    """Returns the draft tools that this run is to delete. They hold nothing, even if it ends early."""
    records = (plan.state.records[subject] for subject in plan.those(Action.DELETE))
    return [record["tool"] for record in records if "tool" in record]


def _described(plan: Plan, subject: str) -> str:
    thing = plan.declared.get(subject)
    return described(thing if isinstance(thing, Grant) else plan.state.rested_on[subject])


def _display_name(plan: Plan, subject: str) -> str:
    thing = plan.declared.get(subject)
    return (
        thing.display_name if isinstance(thing, Engine) else str(plan.state.outputs(subject)["displayName"])
    )
