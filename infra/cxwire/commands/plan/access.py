"""Calls and grants that are gained, lost or pointed somewhere else."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from cxwire.commands.plan.changes import Arrow, Change, Kind
from cxwire.commands.plan.diagram import arrow_of
from cxwire.commands.plan.words import ADMITTED_ANYWAY, place
from cxwire.wiring import Connection, Grant, Target, Tool, Wiring
from cxwire.wiring.gcloud import gcloud_command

# (section of the stack file, old key): new key
Renames = Mapping[tuple[str, str], str]
_HELD = " It is held while a served version uses it, so this takes effect at the next release."
_Pair = tuple[Connection | None, Connection | None]


def renames(before: Wiring, after: Wiring) -> Renames:
    """An entry is renamed if its key is gone and a new key stands for the very same thing."""
    old, new = _identities(before), _identities(after)
    arrived: dict[tuple[str, str], list[str]] = {}
    for section, name in sorted(new.keys() - old.keys(), reverse=True):
        arrived.setdefault((section, new[section, name]), []).append(name)
    return {
        key: same.pop()
        for key in sorted(old.keys() - new.keys())
        if (same := arrived.get((key[0], old[key])))
    }


def _identities(side: Wiring) -> dict[tuple[str, str], str]:
    return {
        **{("apps", name): app for name, app in side.apps.items()},
        **{("callers", name): member for name, member in side.callers.items()},
        **{
            ("remotes", t.name): f"{_destination(t)} {t.auth.config}"
            for t in side.targets.values()
            if t.name not in side.apps
        },
    }


def _destination(target: Target) -> str:
    return target.send_url or target.destination


def _credential(connection: Connection) -> dict[str, str]:
    settings = (connection.auth.config or {}).values()
    return {k: v if isinstance(v, str) else ", ".join(v) for each in settings for k, v in each.items()}


def _pairs(before: Wiring, after: Wiring, renamed: Renames) -> list[_Pair]:
    def key(connection: Connection, names: Renames) -> tuple[bool, str, str]:
        source, target = connection.source, connection.target.name
        return (
            not connection.from_app,
            names.get((str(connection.path[0]), source), source),
            names.get((str(connection.target.path[0]), target), target),
        )

    old = {key(connection, renamed): connection for connection in before.connections}
    new = {key(connection, {}): connection for connection in after.connections}
    return [(old.get(each), new.get(each)) for each in sorted(old.keys() | new.keys())]


def call_changes(before: Wiring, after: Wiring, renamed: Renames) -> Iterator[Change]:
    had, has = ({tool.path: tool for tool in side.toolsets} for side in (before, after))
    for old, new in _pairs(before, after, renamed):
        if old and new:
            yield from _redirections(before, old, after, new)
        elif new:
            values = (new.source, new.target.name, _destination(new.target), new.auth.label)
            yield Change(
                "gained",
                "{} can now call {} at {} ({})" + f"{', through a bridge' * bool(new.bridge)}.",
                values,
            )
        elif old:
            ending = _timing(before, old) + f" {ADMITTED_ANYWAY}" * old.admitted_anyway
            yield Change("lost", "{} no longer calls {}." + ending, (old.source, old.target.name))
        if new and new.path in has:
            yield from _operations(had.get(old.path) if old else None, has[new.path])
    yield from _open_new_apps(before, after)
    names = {tool.name for tool in after.all_tools}
    replaced = {tool.remote for tool in before.all_tools if tool.name not in names}
    for (section, name), new_name in renamed.items():
        retooled = section == "remotes" and name in replaced
        ending = " Its tool is replaced: update the instructions that name it." if retooled else ""
        yield Change("other", "{} is renamed to {}." + ending, (name, new_name))


def _timing(wiring: Wiring, connection: Connection) -> str:
    pinned = connection.from_app and wiring.studio[connection.source].deployment
    return " For a pinned version, this takes effect at the next release." if pinned else ""


def _operations(old: Tool | None, new: Tool) -> Iterator[Change]:
    was, now, ends = old.operations if old else (), new.operations, (new.app_key, new.remote)
    if now is None and was is not None:
        yield Change("gained", "{} can now run every operation that {} ever offers.", ends)
    elif was is None and now is not None:
        yield Change("lost", "{} now runs of {} only {}.", (*ends, ", ".join(now)))
    elif was is not None and now is not None:
        for operation in sorted({*now} - {*was}):
            yield Change("gained", "{} can now run {}.", (new.app_key, f"{new.remote}: {operation}"))
        for operation in sorted({*was} - {*now}):
            yield Change("lost", "{} can no longer run {}.", (new.app_key, f"{new.remote}: {operation}"))


def _redirections(before: Wiring, old: Connection, after: Wiring, new: Connection) -> Iterator[Change]:
    aspects = [
        ("at", _destination(old.target), _destination(new.target)),
        ("as", old.member, new.member),
        ("through", *(each.first_hop.url if each.bridge else "no bridge" for each in (old, new))),
    ]
    if old.from_app:
        aspects.append(("from", before.apps[old.source], after.apps[new.source]))
    if old.auth.label != new.auth.label:
        aspects.append(("with", old.auth.label, new.auth.label))
    else:
        one, other = _credential(old), _credential(new)
        for key in sorted(one.keys() | other.keys()):
            aspects.append((f"with {key}", one.get(key, "unset"), other.get(key, "unset")))
    if old.target.document and new.target.document:  # an id may stay while its method or path changes
        was, now = old.target.document.operations, new.target.document.operations
        for key in sorted(was.keys() & now.keys()):
            aspects.append(("by", *(f"{key}: {each[key].method} {each[key].path}" for each in (was, now))))
    # One bridge serves every version, so what is behind it changes at once.
    timing = "" if old.bridge and new.bridge else _timing(after, new)
    for word, earlier, later in aspects:
        if earlier != later:
            template = "{} now calls {} " + word + " {} (was {})." + timing
            yield Change("redirected", template, (new.source, new.target.name, later, earlier))


def _open_new_apps(before: Wiring, after: Wiring) -> Iterator[Change]:
    """A role on the whole project admits a new app, though no line of the stack says so."""
    declared = {(connection.member, connection.target.name) for connection in after.connections}
    new_apps = [after.targets[name] for name, app in after.apps.items() if app not in before.apps.values()]
    for target in new_apps:
        (need,) = target.needs
        for grant in after.grants:
            covers = (grant.resource, grant.role, grant.condition) == (need.resource, need.role, None)
            if covers and (grant.member, target.name) not in declared:
                template = "{} can also call {}, because its role covers every app in {}."
                yield Change("gained", template, (grant.member, target.name, grant.resource.project))


def marked_calls(before: Wiring, after: Wiring, renamed: Renames) -> tuple[Arrow, ...]:
    calls = []
    for old, new in _pairs(before, after, renamed):
        if old and new:
            calls.append(arrow_of(new, "changed" if any(_redirections(before, old, after, new)) else ""))
        elif new:
            calls.append(arrow_of(new, "new"))
        elif old:
            source = renamed.get((str(old.path[0]), old.source), old.source)
            calls.append(replace(arrow_of(old, "removed"), source=source))
    return tuple(calls)


def grant_changes(before: Wiring, after: Wiring) -> Iterator[Change]:
    old, new = ({grant.key: grant for grant in wiring.grants} for wiring in (before, after))
    for key, grant in new.items():
        command = gcloud_command(grant) if grant.manual else ""
        if key not in old:
            yield _about(grant, "gained", "gains", " Ask its owners to run:" if command else "", command)
        elif grant.manual and not old[key].manual:
            yield _about(
                grant, "other", "keeps", " The grant becomes manual: it stays, and is now its owners'."
            )
        elif old[key].manual and not grant.manual:
            yield _about(grant, "gained", "gets", " The grant was manual; now the deployment makes it.")
        if grant.adopt and not (key in old and old[key].adopt):
            yield _about(grant, "other", "has", " The stack adopts this grant, and may later revoke it.")
    pinned = any(app.deployment for app in before.studio.values())
    for key, grant in old.items():
        if key in new:
            continue
        if grant.manual:
            ending = " It stays until its owners run:"
            yield _about(grant, "lost", "no longer needs", ending, gcloud_command(grant, "remove"))
        elif grant.kept_on_destroy:
            yield _about(grant, "other", "keeps", " The grant leaves the stack; other apps may need it.")
        elif grant.hand_over:
            yield _about(grant, "other", "keeps", " The grant was handed over.")
        else:
            held = pinned and not grant.is_a_callers and "all" not in after.withdraw
            yield _about(grant, "destructive" if grant.adopt else "lost", "loses", _HELD * held)


def _about(grant: Grant, kind: Kind, verb: str, ending: str = "", command: str = "") -> Change:
    first, *more = grant.because
    reason = first + (f", and {len(more)} more" if more else "")
    who = grant.member.removeprefix("serviceAccount:")
    return Change(
        kind, "{} " + verb + " {} on {} ({})." + ending, (who, grant.role, place(grant), reason), command
    )
