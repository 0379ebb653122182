"""The resources that carry out a plan besides the stack's own: the ledger, what is held, and the guard.

The ledger is saved first, and the guard last. Pulumi deletes only after the program has ended without an
error, so the checks around the guard are what stands between a run and its deletions.
"""

import json
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import pulumi

from cxwire.deploy import resources
from cxwire.deploy.graph import Graph
from cxwire.deploy.plan import Action, Plan, as_deployed
from cxwire.deploy.preflight import confirm_unused
from cxwire.deploy.state import KINDS, LEDGER, Ledger, Removal, Thing, record_of
from cxwire.errors import CxwireError
from cxwire.estate.access import runs_as
from cxwire.text import printable
from cxwire.wiring import Grant, Resource, Tool
from cxwire.wiring.owned import Account, CreatedApp, Engine, Hosted, Secret
from cxwire.wiring.targets import Json
from cxwire.wiring.unknowns import references


def open_ledger(graph: Graph) -> Ledger:
    """No grant is made until it is saved: one that it did not list could never be revoked."""
    ledger = _ledger_for(graph.plan)
    made = resources.Ledger(ledger.props(), graph.after(delete_before_replace=True))
    graph.provide(LEDGER, made)

    def require(saved: object) -> list[pulumi.Resource]:
        if saved != ledger.serial and not pulumi.contains_unknowns(saved):
            raise pulumi.RunError(
                "The stack has new grants, and this run did not save the ledger that lists them.\n"
                "  Fix: Correct any error above. With `--target`, add `--target '**:Ledger::ledger'`."
            )
        return []

    if not graph.offline and any(map(graph.makes, graph.wiring.grants)):
        graph.ledger_saved = made.serial.apply(require, run_with_unknowns=True)
    return ledger


def _ledger_for(plan: Plan) -> Ledger:
    """The saved ledger if nothing has changed, so that a preview after an `up` is empty."""
    state, steps, old = plan.state, plan.steps, plan.state.ledger
    new = [
        key
        for key in plan.those(Action.CREATE)
        if key not in state and steps[key].removal is not Removal.KEEP
    ]
    held = {key: list(steps[key].holders) for key in plan.those(Action.HOLD)}
    ledger = Ledger(
        serial=old.serial,
        owners=[*(each for each in old.owners if each != plan.owner), plan.owner],
        projects=sorted({*plan.wiring.service_agents, *(old.projects if held or _is_deleting(plan) else ())}),
        removal={key: step.removal for key, step in steps.items()},
        shared={key: step.shared for key, step in steps.items() if step.shared},
        making={
            key: record
            for key, record in old.making.items()
            if key in steps and key not in plan.declared and steps[key].action is not Action.LET_GO
        }
        | {key: _about_to_make(plan, plan.declared[key]) for key in new},
        held=held,
        revoking=[state.records[key] for key, step in steps.items() if step.urgent],
        # In reverse, since a policy keeps its metrics and channels from being deleted.
        clearing=[url for step in reversed([*steps.values()]) for url in step.leftovers],
    )
    same = replace(ledger, projects=[]) == replace(old, projects=[]) and {*ledger.projects} <= {*old.projects}
    unchanged = state.has_current_ledger and same and not _is_deleting(plan) and not _missing(plan)
    return state.saved if unchanged else replace(ledger, serial=old.serial + 1)


def _about_to_make(plan: Plan, thing: Thing) -> Json | None:
    """What a later run is to remove, if this one dies and the stack then drops it. All else bears a mark."""
    if isinstance(thing, Grant):
        grant = as_deployed(thing, plan.state)
        unknown = references(grant.resource.id, grant.member)
        return None if unknown else record_of(grant) | {"unrecorded": True}
    return record_of(thing) if isinstance(thing, Tool) else None


def _missing(plan: Plan) -> list[Thing]:
    """The grants and tools that the state has, and the cloud does not."""
    things = (plan.declared[key] for key in plan.those(Action.CREATE) if key in plan.state)
    return [each for each in things if isinstance(each, Grant | Tool)]


def _is_deleting(plan: Plan) -> bool:
    """Whether anything leaves the state, or the cloud."""
    return any(
        key not in plan.declared and not (step.carried or step.holders) for key, step in plan.steps.items()
    )


def carry_over(graph: Graph) -> None:
    """With every input ignored, Pulumi keeps those in the state, and changes nothing."""
    state = graph.plan.state

    def stage(subject: str) -> int:
        return (
            2
            if isinstance(state.rested_on.get(subject), Grant)
            else int(bool(runs_as(state.outputs(subject))))
        )

    for subject in sorted((key for key, step in graph.plan.steps.items() if step.carried), key=stage):
        each, needed = state.resources[subject], state.rested_on.get(subject)
        dynamic = each.token.startswith("pulumi-python:")
        rests_on = (needed.member, needed.resource) if isinstance(needed, Grant) else (runs_as(each.outputs),)
        plugin = None if dynamic else version("pulumi-gcp")
        opts = graph.options(subject, LEDGER, *rests_on, ignore_changes=sorted(each.outputs), version=plugin)
        made = pulumi.CustomResource(each.token, each.name, each.outputs if dynamic else {}, opts)
        graph.provide(subject if isinstance(needed, Grant | None) else needed, made)
        if isinstance(needed, Resource) and needed.kind == "account":
            graph.provide(f"serviceAccount:{needed.id}", made)


def close_with_guard(graph: Graph, ledger: Ledger) -> None:
    """It depends on everything. So `destroy` deletes it first, and `up` deletes nothing before it."""
    plan = graph.plan
    deleting, for_real = _is_deleting(plan), not pulumi.runtime.is_dry_run()
    # A grant that takes another's place must have spread before that one is revoked.
    opts = graph.after(*graph.replaceable, delete_before_replace=True)
    opts = graph.settled(opts, plan.wiring.grants) if _revokes_in_exchange(plan) else opts
    intact = pulumi.Output.all(*(each.urn for each in graph.irreplaceable)).apply(lambda _: True)
    if deleting and for_real:
        opts = opts.merge(pulumi.ResourceOptions(depends_on=_once_confirmed(graph)))
    props = {
        "serial": ledger.serial,
        "intact": intact,
        "restoring": graph.filled(
            [record_of(each) for each in _missing(plan) if isinstance(each, Grant)], json.dumps
        ),
        "removing": json.dumps(_removed_by_the_guard(plan)),
        "failure": "\n".join(map(str, plan.failures)),
        **_for_destroy(graph, ledger),
    }
    guard = resources.Guard(props, opts)

    def require_guard(saved: object) -> None:
        if saved != ledger.serial:
            raise pulumi.RunError(
                "This run did not reach its last step, so nothing was deleted.\n"
                "  Fix: Correct any error above, and run `pulumi up` again, without `--target`."
            )

    if deleting and for_real:
        guard.serial.apply(require_guard, run_with_unknowns=True)


def _once_confirmed(graph: Graph) -> "pulumi.Output[Any]":
    def confirm(values: list[str]) -> list[pulumi.Resource]:
        try:
            confirm_unused(graph.plan, dict(zip(graph.generated, values, strict=False)))
        except CxwireError as error:
            raise pulumi.RunError(printable(str(error))) from None
        return []

    urns = (each.urn for each in (*graph.irreplaceable, *graph.providing(*graph.replaceable)))
    return pulumi.Output.all(*graph.generated.values(), *urns).apply(confirm)


def _revokes_in_exchange(plan: Plan) -> bool:
    """Whether something goes that a new grant may be replacing. A caller who leaves has no new one."""
    members = {grant.member for grant in plan.wiring.grants}
    going = ((plan.steps[key], plan.state.rested_on.get(key)) for key in plan.those(Action.DELETE))
    return any(
        each and (step.removal is not Removal.REVOKE or (isinstance(each, Grant) and each.member in members))
        for step, each in going
    )


def _removed_by_the_guard(plan: Plan) -> list[Json]:
    """What is to go, and that Pulumi retains, never recorded, or will not reach because the run fails."""
    state = plan.state
    return [
        state.records[key]
        for key in plan.those(Action.DELETE)
        if plan.failures or plan.steps[key].shared or key not in state or state.outputs(key).get("adopted")
    ]


def _for_destroy(graph: Graph, ledger: Ledger) -> Json:
    """`destroy` runs no program, so the guard keeps all that it must know to refuse."""
    plan, state = graph.plan, graph.plan.state
    going: dict[str, Json] = {key: state.records[key] for key in ledger.held}
    for key, thing in plan.declared.items():
        if isinstance(thing, Grant):
            going[key] = record_of(thing)
        elif isinstance(thing, Account | Hosted | Secret) and thing.on_removal != "keep":
            going[key] = record_of(thing.resource)
        elif isinstance(thing, CreatedApp):
            going[key] = {"app": thing.name}
    steps = {
        key: step
        for key, step in plan.steps.items()
        if not step.retained and step.removal is not Removal.REVOKE
    }
    going = {key: record for key, record in going.items() if key in steps}
    engines = {
        getattr(plan.declared.get(key), "display_name", None) or state.outputs(key)["displayName"]: record
        for key, record in going.items()
        if key.startswith(KINDS[Engine] + " ") and steps[key].removal is not Removal.FORCE
    }
    listed = {project.id for stack in (plan.wiring, *plan.access.others) for project in stack.projects}
    return {
        "projects": sorted(
            {each for own in plan.wiring.projects for each in plan.access.known_to_call(own.id)}
        ),
        "listed": sorted(listed),
        "going": graph.filled(list(going.values()), lambda found: json.dumps(sorted(found, key=str))),
        "rewritten": [
            each.name for key, each in plan.declared.items() if isinstance(each, Tool) and key in steps
        ],
        "engines": graph.filled(engines),
        "protected": sorted(key for key, step in steps.items() if step.removal is Removal.REFUSE),
        "waived": list(plan.wiring.withdraw),
    }
