"""The audit of one stack, and what has changed between two audits."""

from collections.abc import Iterable
from dataclasses import replace

from cxwire.commands.audit.gates import intended_reach
from cxwire.commands.audit.inbound import Callers
from cxwire.commands.audit.lines import Audit, Inbound, Outbound
from cxwire.commands.audit.outbound import Destinations
from cxwire.commands.verify import held
from cxwire.commands.verify.inspection import Inspection
from cxwire.estate import Estate
from cxwire.estate.policies import key_of
from cxwire.estate.scope import known_from
from cxwire.policy.waivers import AUDIT_RULES, INBOUND, OUTBOUND
from cxwire.wiring import Wiring


def audit(wiring: Wiring, others: Iterable[Wiring], estate: Estate) -> Audit:
    """`others` are the project's other stacks and its bootstrap, whose grants are declared too."""
    wiring, *others = (each.knowing(known_from(each, estate)) for each in (wiring, *others))
    at, unknown = Inspection(wiring, estate), set[str]()
    declared = {key_of(grant) for each in (wiring, *others) for grant in each.grants}
    used = held.in_use(at, others)[0]
    # What a draft of the stack's own still uses waits for no release.
    used = {
        grant: users for grant, users in used.items() if all(held.is_held_for(at, each) for each in users)
    }

    def waived(rule: str) -> dict[str, str]:
        return {each.subject: each.reason for each in wiring.waivers if each.rule == rule}

    intended = intended_reach((wiring, *others))
    callers = Callers(at, declared, intended, set(map(key_of, used)), waived(INBOUND), unknown)
    inbound = tuple(callers.lines())
    resting = {user.use for users in used.values() for user in users}
    destinations = Destinations(at, resting, waived(OUTBOUND), unknown)
    outbound = tuple(line for key in wiring.studio for line in destinations.lines(key))
    accepted = {
        line.verdict.subject for lines in (inbound, outbound) for line in lines if line.verdict.waived
    }
    return Audit(
        stack=wiring.stack,
        inbound=inbound,
        outbound=outbound,
        unknown=tuple(sorted(unknown)),
        held=tuple(held.holds(at, used)),
        unused_waivers=tuple(
            w for w in wiring.waivers if w.rule in AUDIT_RULES and w.subject not in accepted
        ),
    )


def changes(before: Audit, now: Audit) -> Audit:
    """The lines that are new, or that another deployment now serves; and in `gone`, those that have ended."""

    def way(line: Inbound) -> object:
        return line[:-1]

    def route(line: Outbound) -> object:
        return line.verdict.subject, line.url

    old_ways, new_ways = set(map(way, before.inbound)), set(map(way, now.inbound))
    old_routes, new_routes = (
        {(route(each), each.served_by) for each in before.outbound},
        set(map(route, now.outbound)),
    )
    return replace(
        now,
        inbound=tuple(each for each in now.inbound if way(each) not in old_ways),
        outbound=tuple(each for each in now.outbound if (route(each), each.served_by) not in old_routes),
        unknown=tuple(each for each in now.unknown if each not in before.unknown),
        held=tuple(each for each in now.held if each not in before.held),
        gone=Audit(
            stack=now.stack,
            inbound=tuple(each for each in before.inbound if way(each) not in new_ways),
            outbound=tuple(each for each in before.outbound if route(each) not in new_routes),
        ),
    )
