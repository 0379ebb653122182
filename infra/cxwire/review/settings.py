"""The rest of a difference: the policy's exceptions, cards, and every setting that grants do not show."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

from pydantic import BaseModel

from cxwire.cards import Card
from cxwire.review.access import Renames
from cxwire.review.changes import Change, Kind, Side
from cxwire.review.words import cut
from cxwire.stack import Stack
from cxwire.text import looks_like_key
from cxwire.wiring.deployer import to_deploy

# The keys that are compared as they stand. The others show as calls, grants or destinations.
_COMPARED = {
    "apps": ("tools", "create", "card"),
    "remotes": ("deploy", "card"),
    "secrets": ("source", "version", "on_destroy", "locations"),
}
# Data that leaves or comes in, and code that runs with an identity.
_ACCESS = re.compile(r"inputs|outputs|agents|deploy\.(?!cpu|memory|m.._instances|port|protect|display_name)")


def setting_changes(before: Side, after: Side, renamed: Renames) -> Iterator[Change]:
    old, new = before.stack, after.stack
    if new.projects:
        yield from _policy(old, new)
    if old.projects and new.projects:
        yield from _entries(old, new, renamed)
        yield from _deployment(old, new)
    for warning in after.wiring.warnings:
        if warning not in before.wiring.warnings:
            yield Change("other", "New warning: {}", (warning,))


def _policy(old: Stack, new: Stack) -> Iterator[Change]:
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
    for allowed, what in (
        ([set(stack.allowed_roles) for stack in (old, new)], "grant the role"),
        ([{project.id for project in stack.projects.values()} for stack in (old, new)], "touch the project"),
    ):
        was, now = allowed
        yield from (
            Change("policy", f"The stack may now {what} {{}}.", (each,)) for each in sorted(now - was)
        )
        for each in sorted(was - now):
            yield Change("other", f"The stack may no longer {what} {{}}.", (each,))


def _deployment(old: Stack, new: Stack) -> Iterator[Change]:
    numbers = {project.id: project.number for project in old.projects.values()}
    for project, number in sorted({(each.id, each.number) for each in new.projects.values() if each.number}):
        if (earlier := numbers.get(project)) and earlier != number:
            template = "The number of {} is now given as {} (was {}). A deployment refuses a wrong one."
            yield Change("other", template, (project, number, earlier))
    was, now = ({(need.project, need.task.role) for need in to_deploy(stack)} for stack in (old, new))
    for project, needs in groupby(sorted(now - was), lambda need: need[0]):
        template = "Deploying now needs {} in {}: update the bootstrap stack first."
        yield Change("other", template, (", ".join(role for _, role in needs), project))


def _entries(old: Stack, new: Stack, renamed: Renames) -> Iterator[Change]:
    for section, keys in _COMPARED.items():
        for old_name, entry in sorted(getattr(old, section).items()):
            name = renamed.get((section, old_name), old_name)
            if later := getattr(new, section).get(name):
                was, now = ({key: getattr(each, key, None) for key in keys} for each in (entry, later))
                for key in ("create", "deploy"):  # told as a creation or a deletion, if it comes or goes
                    if not (was.get(key) and now.get(key)):
                        was[key] = now[key] = None
                yield from _values(name, dict(_flat(was, old)), dict(_flat(now, new)))
    for old_name, app in sorted(old.apps.items()):
        name = renamed.get(("apps", old_name), old_name)
        for old_remote, call in sorted(app.calls.items()):
            remote = renamed.get(("remotes", old_remote), old_remote)
            if name in new.apps and (later := new.apps[name].calls.get(remote)):
                yield from _values(f"{name} -> {remote}", dict(_flat(call, old)), dict(_flat(later, new)))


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


def _flat(value: object, stack: Stack, path: str = "") -> Iterator[tuple[str, str]]:
    """Dotted key and text, for each value that is set."""
    if isinstance(value, Card):
        value = {
            **{key: getattr(value, key) for key in ("description", "version", "input_modes", "output_modes")},
            "streaming": value.streaming,
            "protocolVersion": value.interface.version,
            "skills": {skill.id: vars(skill) | {"id": None} for skill in value.skills},
        }
    if isinstance(value, BaseModel | dict):
        for key, inner in dict(value).items():
            yield from _flat(inner, stack, f"{path}.{key}" if path else key)
    elif isinstance(value, Path):
        yield path, os.path.relpath(value, stack.locate().file.parent)
    elif isinstance(value, bool):
        yield path, str(value).lower()
    elif value not in (None, ()):
        yield path, ", ".join(value) if isinstance(value, tuple) else str(value)
