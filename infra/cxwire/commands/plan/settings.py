"""The rest of a difference: the policy's exceptions, cards, and every setting that grants do not show."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from cxwire.commands.plan.access import Renames
from cxwire.commands.plan.changes import Change, Kind
from cxwire.commands.plan.words import cut
from cxwire.text import looks_like_key
from cxwire.wiring import Wiring
from cxwire.wiring.ci_deployer import needs_in_words
from cxwire.wiring.deployer import keys_in_state

# Data that leaves or comes in, and code that runs with an identity.
_ACCESS = re.compile(
    r"inputs|outputs|agents|tool\.(headers|ca_certs|service_directory)|deploy\.(?!cpu|memory|m.._instances|port|protect|display_name|on_destroy)"
)


def setting_changes(old: Wiring, new: Wiring, renamed: Renames) -> Iterator[Change]:
    if new.projects:
        yield from _policy(old, new)
    if old.projects and new.projects:
        yield from _entries(old, new, renamed)
        yield from _deployment(old, new)
    for warning in new.warnings:
        if warning not in old.warnings:
            yield Change("other", "New warning: {}", (warning,))


def _policy(old: Wiring, new: Wiring) -> Iterator[Change]:
    for waiver in new.waivers:
        if waiver not in old.waivers:
            values = (waiver.rule, waiver.subject, cut(waiver.reason))
            yield Change("policy", "The rule {} is waived for {}: {}", values)
    waived = {(waiver.rule, waiver.subject) for waiver in new.waivers}
    for waiver in old.waivers:
        if (waiver.rule, waiver.subject) not in waived:
            yield Change("other", "The rule {} is no longer waived for {}.", (waiver.rule, waiver.subject))
    if old.production and not new.production:
        yield Change("policy", "The stack is no longer marked as production.")
    elif new.production and not old.production:
        yield Change("other", "The stack is marked as production.")
    for name in sorted({*new.withdraw} - {*old.withdraw}):
        yield Change(
            "destructive", "No access is held for {}, even where a served version needs it.", (name,)
        )
    if old.projects and old.owner != new.owner:
        yield Change(
            "other", "The stack's marks now name the owner {}.", (new.owner or "(Pulumi's project)",)
        )
    for allowed, what in (
        ([set(stack.allowed_roles) for stack in (old, new)], "grant the role"),
        ([{project.id for project in stack.projects} for stack in (old, new)], "touch the project"),
    ):
        was, now = allowed
        yield from (
            Change("policy", f"The stack may now {what} {{}}.", (each,)) for each in sorted(now - was)
        )
        for each in sorted(was - now):
            yield Change("other", f"The stack may no longer {what} {{}}.", (each,))


def _deployment(old: Wiring, new: Wiring) -> Iterator[Change]:
    numbers = {project.id: project.number for project in old.projects}
    for project, number in sorted({(each.id, each.number) for each in new.projects if each.number}):
        if (earlier := numbers.get(project)) and earlier != number:
            template = "The number of {} is now given as {} (was {}). A deployment refuses a wrong one."
            yield Change("other", template, (project, number, earlier))
    for project, needs in groupby(sorted(needs_in_words(new) - needs_in_words(old)), lambda need: need[0]):
        template = "Deploying now needs {} in {}: update the bootstrap stack first."
        yield Change("other", template, (", ".join(role for _, role in needs), project))
    if keys_in_state(new) and not keys_in_state(old):
        template = (
            "Pulumi now keeps the key {}: update the bootstrap stack before you set it, to end previews."
        )
        yield Change("other", template, (", ".join(keys_in_state(new)),))


def _entries(old: Wiring, new: Wiring, renamed: Renames) -> Iterator[Change]:
    for (section, key, *call), was in sorted(old.settings.items(), key=lambda item: (len(item[0]), item[0])):
        names = [
            renamed.get((section, key), key),
            *(renamed.get(("remotes", each), each) for each in call[1:]),
        ]
        now = new.settings.get((section, names[0], *call[:1], *names[1:]))
        if now is not None:
            for block in ("create.", "deploy."):  # told as a creation or a deletion, if it comes or goes
                if not all(any(each.startswith(block) for each in side) for side in (was, now)):
                    was, now = (
                        {k: v for k, v in side.items() if not k.startswith(block)} for side in (was, now)
                    )
            yield from _values(" -> ".join(names), was, now)


def _values(owner: str, was: Mapping[str, str], now: Mapping[str, str]) -> Iterator[Change]:
    for key in sorted(was.keys() | now.keys()):
        kind: Kind = "gained" if _ACCESS.match(key) else "other"
        if key not in now:
            yield Change("lost" if kind == "gained" else kind, "{}: {} is removed.", (owner, key))
        elif was.get(key) != now[key]:
            values = [now[key], was[key]] if key in was else [now[key]]
            if ".env." in key and any(map(looks_like_key, values)):
                yield Change(kind, "{}: {} changes (not shown: it looks like a key).", (owner, key))
            else:
                template = "{}: {} is now {}" + (" (was {})." if key in was else ".")
                yield Change(kind, template, (owner, key, *map(cut, values)))
