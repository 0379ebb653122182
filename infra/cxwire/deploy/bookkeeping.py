"""The ledger that opens a run, what the run carries over from the state, and the guard that closes it."""

import json
from importlib.metadata import version

import pulumi

from cxwire.deploy import resources
from cxwire.deploy.earlier import LEDGER, Recorded
from cxwire.deploy.graph import Graph
from cxwire.deploy.provider_base import own
from cxwire.deploy.records import record_of
from cxwire.deploy.subjects import KINDS
from cxwire.wiring import Grant, Resource
from cxwire.wiring.owned import Account, CreatedApp, Engine, Hosted, Secret


def open_ledger(graph: Graph) -> None:
    props = graph.course.ledger.props()
    if graph.course.failure and not pulumi.runtime.is_dry_run():
        props["failure"] = "All else is done, but what the apps still use could not be read. See the warning."
    graph.provide(LEDGER, resources.Ledger(props, opts=graph.after()))


def carry_over(graph: Graph) -> None:
    """With every input ignored, Pulumi keeps those in the state, and changes nothing."""

    def stage(each: Recorded) -> int:
        return 2 if isinstance(each.removes, Grant) else int(bool(each.runs_as))

    for each in sorted(graph.course.carried, key=stage):
        needed, dynamic = each.removes, each.token.startswith("pulumi-python:")
        rests_on = (needed.member, needed.resource) if isinstance(needed, Grant) else (each.runs_as,)
        opts = graph.options(
            each.subject,
            LEDGER,
            *rests_on,
            ignore_changes=sorted(each.outputs),
            version=None if dynamic else version("pulumi-gcp"),
        )
        made = pulumi.CustomResource(each.token, each.name, each.outputs if dynamic else {}, opts)
        graph.provide(each.subject if isinstance(needed, Grant | None) else needed, made)
        if isinstance(needed, Resource) and needed.kind == "account":
            graph.provide(f"serviceAccount:{needed.id}", made)


def close_with_guard(graph: Graph) -> None:
    """It depends on everything. So `destroy` deletes it first, and `up` deletes nothing before it."""
    course, wiring = graph.course, graph.wiring
    grants = [
        grant for grant in wiring.grants if not (grant.manual or grant.is_for_callers or graph.keeps(grant))
    ]
    owned = [each for each in wiring.owned if not graph.keeps(each)]
    held = [
        each
        for each in course.carried
        if each.subject in course.ledger.held and not graph.keeps(each.subject)
    ]
    going = [
        *grants,
        *(
            each.resource
            for each in owned
            if isinstance(each, Account | Hosted | Secret) and each.on_removal != "keep"
        ),
        *(each.name for each in owned if isinstance(each, CreatedApp)),
        *(each.removes for each in held if each.removes),
    ]
    engines = {
        **{
            each.label: vars(each.resource)
            for each in owned
            if isinstance(each, Engine) and not each.disposable
        },
        **{
            each.name: vars(each.removes)
            for each in held
            if each.kind == KINDS[Engine] and each.subject not in course.ledger.disposable
        },
    }
    opts = graph.after(*graph.everything)
    resources.Guard(
        serial=course.ledger.serial,
        projects=course.ledger.projects,
        going=graph.filled(
            [record_of(each) for each in going], lambda found: json.dumps(sorted(found, key=str))
        ),
        rewritten=[tool.name for tool in wiring.all_tools if tool.managed and not graph.keeps(tool)],
        waived=wiring.withdraw,
        engines=graph.filled(engines),
        # An attachment goes before its tools, and a tool before its grants.
        removing=[
            {"kind": each.kind, "props": record_of(each.removes) if each.removes else own(each.outputs)}
            for each in sorted(course.removing, key=lambda each: (bool(each.removes), bool(each.tool)))
        ],
        # A grant that takes another's place must have spread before that one is revoked.
        opts=graph.settled(opts, wiring.grants) if course.withdraws else opts,
    )
