"""A release as a document and as JSON."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict

from cxwire.commands.release.changes import AppChange
from cxwire.commands.release.proposal import Proposal
from cxwire.estate import DRAFT
from cxwire.estate.links import fixes
from cxwire.output import Block, Bullet, Paragraph, Phrase, Section, joined

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


def preview(proposal: Proposal) -> Iterator[Block]:
    """What the user is asked to confirm."""
    yield Paragraph(_headline(proposal))
    if proposal.unchanged:
        return
    yield Section(Phrase("What changes for callers:"), [_change(proposal, each) for each in proposal.changes])
    if not proposal.changes:
        yield Paragraph(Phrase("The contents are the same."))
    if proposal.previous and proposal.stranded:
        ending = (
            "The next `up` ends the way back to {}: the stack no longer declares the access that it needs "
            "for {}."
        )
        yield Paragraph(Phrase(ending, proposal.label(proposal.previous), joined(proposal.stranded)))
    for each in proposal.warnings:
        yield Bullet(Phrase("Warning: {}", each.cause), [Phrase("Fix: {}", each.fix)])


def outcome(proposal: Proposal, version: str) -> Iterator[Block]:
    request = proposal.request
    yield Paragraph(Phrase("{} now serves {}.", proposal.deployment_label, proposal.label(version)))
    if proposal.previous:
        back = f"{fixes.release(request.wiring, request.app)} --to {shlex.quote(proposal.previous)}"
        when = Phrase(", before the next `up`" if proposal.stranded else "")
        yield Paragraph(Phrase("To go back{}: {}", when, back))


def as_json(proposal: Proposal, released: str | None) -> dict[str, object]:
    request, candidate = proposal.request, proposal.candidate
    return {
        "stack": request.wiring.stack,
        "app": request.app,
        "deployment": request.deployment,
        "ok": not proposal.problems,
        "released": released is not None,
        "version": released or (None if candidate.is_draft else candidate.id),
        "previous": proposal.previous,
        "changes": [asdict(each) | {"in_stack": _in_stack(proposal, each)} for each in proposal.changes],
        "way_back_ends": list(proposal.stranded),
        "problems": [each.json() for each in proposal.problems],
        "warnings": [each.json() for each in proposal.warnings],
    }


def _headline(proposal: Proposal) -> Phrase:
    deployment, candidate = proposal.deployment_label, proposal.candidate
    wanted = Phrase("a new version of the draft") if candidate.is_draft else proposal.label(candidate.id)
    if proposal.unchanged:
        same = Phrase(", which equals the draft" if proposal.request.to is None else "")
        return Phrase("{} already serves {}{}. There is nothing to release.", deployment, wanted, same)
    if not proposal.served:
        return Phrase("{} will be created, as an API deployment that serves {}.", deployment, wanted)
    if proposal.split:
        return Phrase("{} splits its traffic, and all of it will go to {}.", deployment, wanted)
    first = proposal.served[0]
    served = Phrase("the draft, edit by edit") if first == DRAFT else proposal.label(first)
    return Phrase("{} serves {}, and will serve {}.", deployment, served, wanted)


def _change(proposal: Proposal, change: AppChange) -> Bullet:
    is_tool = change.part in ("tool", "toolset") and change.action != "removed"
    note = Phrase(" (not in the stack)" if is_tool and not _in_stack(proposal, change) else "")
    text = Phrase("{} {}{}", Phrase(change.part), change.label, note)
    return Bullet(text, change.details, lead=f"{_SIGNS[change.action]} ")


def _in_stack(proposal: Proposal, change: AppChange) -> bool:
    name = proposal.request.app_name.child(f"{change.part}s", change.id)
    return any(tool.name == name for tool in proposal.request.wiring.all_tools)
