"""The whole of `cxwire adopt`: what would be written, and what the user should know."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cxwire.cloud.ces.api import last_segment
from cxwire.cloud.session import Session
from cxwire.commands.adopt import access
from cxwire.commands.adopt.bundle import read_bundle
from cxwire.commands.adopt.draft import Draft, start_draft
from cxwire.commands.adopt.entries import Entry, LeftOut, entry_for
from cxwire.commands.adopt.fitting import Fitting
from cxwire.commands.adopt.found import FoundApp, FoundTool, read_app
from cxwire.commands.adopt.keys import slug, unused
from cxwire.commands.adopt.screening import keys_of, screen
from cxwire.commands.audit.judge import audit
from cxwire.errors import InputError, Location
from cxwire.estate import Estate, ask, read, read_for
from cxwire.estate.bodies import bare_url
from cxwire.estate.needs import host_of
from cxwire.estate.reading import Progress
from cxwire.estate.scope import known_from, read_whole
from cxwire.estate.snapshot import redacted
from cxwire.files import write_atomically
from cxwire.output import shown_value
from cxwire.text import masked
from cxwire.wiring import Tool, Wiring, wire
from cxwire.wiring.iam import SERVICE_AGENT_ROLE
from cxwire.wiring.tool_fields import VARIANTS, field_of


@dataclass(kw_only=True)
class Adoption:
    """`files` is what to write. `added` and `left_out` name tools; the other lists have sentences."""

    app: str
    files: dict[Path, bytes] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    risks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    callers: list[str] = field(default_factory=list)

    def write(self) -> None:
        """All files or none: only the last replaces one."""
        with contextlib.ExitStack() as undo:
            for path, content in self.files.items():
                write_atomically(path.resolve(), content)
                undo.callback(path.unlink)
            undo.pop_all()


def adopt(
    source: str,
    path: Path,
    progress: Progress = lambda done, total: None,
    *,
    tools: Sequence[str] = (),
    keyless: Sequence[str] = (),
) -> Adoption:
    """What the stack file at `path`, which need not exist, lacks of the app at `source`.

    Given the names or ids of `tools`, the app's other tools are passed over. In those that `keyless`
    names, what looks like a key is taken not to be one.
    """
    session = Session()
    app = read_bundle(Path(source)) if os.path.exists(source) else read_app(source, session, progress)  # noqa: PTH110
    app = app.with_keyless(keyless)
    app = app.with_only(tools) if tools else app
    draft = start_draft(path, app)
    estate, before = app.estate, wire(draft.stack) if draft.stack else Wiring(stack=path.stem)
    if estate:
        estate = read(session, [ask.project(each.id) for each in before.projects], known=estate)
        estate = read_for(
            session, lambda trial: _look_up(app, draft, before, trial), known=estate, progress=progress
        )
        draft = start_draft(path, app, estate, draft.stack)

    def completed(wiring: Wiring) -> Wiring:
        return wiring.knowing(known_from(wiring, estate)) if estate else wiring

    fitting = Fitting(draft, completed, estate.by_id if estate else str)
    adoption = Adoption(app=draft.app_key, left_out=fitting.left_out, notes=draft.notes)
    new = list(_undeclared(app, fitting, completed(before), adoption))
    entries, wiring = fitting.fit(_entries(new, draft, adoption.left_out, live=bool(estate)))
    remark = ""
    if estate:
        estate = read_whole(session, wiring, progress, estate)
        remark = _agents_named(app, adoption.app) + _judge_access(entries, wiring, fitting, estate, adoption)
    _refuse_side_effects(before, wiring, draft, entries)
    adoption.files = draft.files(entries, remark if draft.app else "")
    adoption.added = [each.key for each in entries]
    adoption.notes += [f"{each.key}: {note}" for each in entries for note in each.notes]
    adoption.notes += draft.guesses(entries)
    adoption.risks += _tokens_sent(app.tools)
    for agent in (each for each in app.agents if each.keys() & {"remoteA2aAgent", "remoteDialogflowAgent"}):
        adoption.left_out.append(
            (agent.get("displayName", ""), "it is an agent that hands the conversation off")
        )
    adoption.left_out = [(masked(name), masked(why)) for name, why in adoption.left_out]
    for lines in (adoption.differences, adoption.risks, adoption.notes):
        lines[:] = map(masked, lines)
    return adoption


def _look_up(app: FoundApp, draft: Draft, before: Wiring, estate: Estate) -> None:
    """Asks all that the entries will rest on."""
    known_from(before, estate)
    _entries(app.tools, start_draft(draft.path, app, estate, draft.stack), [], live=True)


def _entries(
    tools: Sequence[FoundTool], draft: Draft, left_out: list[tuple[str, str]], *, live: bool
) -> list[Entry]:
    entries, taken = [], {draft.app_key, *draft.typed_keys}
    # An address that names its project and region shows where to look for those that do not.
    for tool in sorted(tools, key=lambda tool: (not draft.places.note(tool.use.urls), tool.use.label)):
        try:
            entry = entry_for(tool, draft.places, draft.home)
            if not tool.keyless:
                screen(entry)
        except LeftOut as why:
            left_out.append((tool.use.label, str(why)))
            continue
        entry.key = unused(slug(entry.tool.use.label, slug(host_of(entry.url), "remote")), taken)
        entry.call |= {"adopt": True} if live else {}
        taken.add(entry.key)
        entries.append(entry)
    return sorted(entries, key=lambda entry: entry.key)


def _undeclared(app: FoundApp, fitting: Fitting, before: Wiring, adoption: Adoption) -> Iterator[FoundTool]:
    """The tools that the stack lacks. Of the others, the differences are noted."""
    declared = fitting.tools(before).values()
    by_id, by_name = {each.id: each for each in declared}, {each.display_name: each for each in declared}
    for found in app.tools:
        if tool := by_id.get(found.id) or by_name.get(found.use.label):
            adoption.differences += _differences(tool, found, fitting)
        else:
            yield found


def _differences(tool: Tool, found: FoundTool, fitting: Fitting) -> Iterator[str]:
    fields = {
        name: (field_of(tool.body, name), field_of(found.body, name))
        for name in fitting.differing(tool, found.body)
    }
    if tool.managed:
        fields |= {"id": (tool.id, found.id), "agents": (sorted(tool.agents), sorted(found.agents))}
    for name, (ours, theirs) in fields.items():
        if name in ("agentCard", "openApiSchema", "serverAddress"):
            ours, theirs = bare_url(tool.url), ", ".join(map(bare_url, found.use.urls))
        # A header or a credential may hold a key of any shape.
        if ours != theirs and name not in ("customHeaders", "apiAuthentication") and not keys_of(theirs):
            yield (
                f"{tool.remote}, {name}: the stack has {shown_value(str(ours))}; the app has "
                f"{shown_value(str(theirs))}"
            )
        elif ours != theirs or name not in ("id", "agents"):
            yield f"{tool.remote}, {name}: the stack's differs from the app's."


def _judge_access(
    entries: list[Entry], wiring: Wiring, fitting: Fitting, estate: Estate, adoption: Adoption
) -> str:
    """Returns the comment that lists today's callers."""
    key = adoption.app
    calls = {each.target.name: each for each in wiring.connections if each.source == key}
    if [each for each in entries if access.settle_grants(each, calls[each.key], estate)]:
        wiring = fitting.wiring(entries)
    grants = [grant for each in wiring.connections if each.source == key for grant in each.grants]
    own_role = (
        g
        for g in wiring.grants
        if (g.role, g.resource.project) == (SERVICE_AGENT_ROLE, wiring.studio[key].project)
    )
    found = audit(wiring, (), redacted(estate))
    adoption.risks += [
        *access.missing_grants([*own_role, *grants], estate),
        *access.public_targets(found, {key, *calls}),
    ]
    remark, adoption.callers = access.todays_callers(found, wiring, key)
    if found.unknown:
        adoption.notes.append(
            f"More may be able to call it: `cxwire audit -s {wiring.stack}` says what was not read."
        )
    return remark


def _agents_named(app: FoundApp, key: str) -> str:
    """A comment, since the ids that the console gives tell a reader nothing."""
    lines = (f"#   {last_segment(each['name'])}  {each.get('displayName', '')}" for each in app.agents)
    inert = (
        "".join(letter if letter.isprintable() else " " for letter in masked(line)).rstrip() for line in lines
    )
    return "\n".join([f"\n# The agents of {key}, by id:", *inert, ""]) if app.agents else ""


def _tokens_sent(tools: Sequence[FoundTool]) -> Iterator[str]:
    for use in (tool.use for tool in tools):
        hosts = {host for host in map(host_of, use.urls) if host and not host.endswith(".googleapis.com")}
        if hosts and use.account:
            yield f"{use.label} sends a Google access token of {use.account} to {', '.join(sorted(hosts))}."
        elif hosts and not use.auth and use.type in VARIANTS:
            yield (
                f"{use.label} names no credential, so CES may send Google's access token to "
                f"{', '.join(sorted(hosts))}. "
                "With `auth: {kind: none}`, `up` changes that to an ID token, which is good for nothing else."
            )


def _refuse_side_effects(before: Wiring, after: Wiring, draft: Draft, entries: list[Entry]) -> None:
    """An anchor, a merge key or an inherited list can make an added key change another entry."""
    calls = {(each.source, each.target.name) for each in after.connections}
    wanted = {(each.source, each.target.name) for each in before.connections} | {
        (draft.app_key, each.key) for each in entries
    }
    if calls != wanted:
        changed = ", ".join(f"{source} -> {target}" for source, target in sorted(calls ^ wanted))
        fix = (
            f"Write the `calls` of {draft.app_key} out in this file, with no anchor or `<<`, and run this "
            "again."
        )
        raise InputError(
            f"Adding to this file would also change {changed}. Nothing was written.",
            fix,
            Location(draft.path),
        )
