"""A release as text and as JSON."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict

from cxwire.commands.release.changes import Change
from cxwire.commands.release.proposal import Proposal
from cxwire.estate import DRAFT

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


def preview(proposal: Proposal) -> str:
    """What the user is asked to confirm."""
    return "\n\n".join(_paragraphs(proposal))


def outcome(proposal: Proposal, version: str) -> str:
    request, text = proposal.request, f"{proposal.request.deployment} now serves {version}."
    if not proposal.previous:
        return text
    back = ["cxwire", "release", request.app, "-s", request.wiring.stack, "--to", proposal.previous]
    return f"{text}\nTo go back{', before the next `up`' if proposal.stranded else ''}: {shlex.join(back)}"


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


def _paragraphs(proposal: Proposal) -> Iterator[str]:
    request, candidate = proposal.request, proposal.candidate
    if proposal.unchanged:
        same = ", which equals the draft" if request.to is None else ""
        yield f"{request.deployment} already serves {candidate.id}{same}. There is nothing to release."
        return
    wanted = "a new version of the draft" if candidate.is_draft else candidate.id
    if not proposal.served:
        yield f"{request.deployment} will be created, as an API deployment that serves {wanted}."
    elif proposal.split:
        yield f"{request.deployment} splits its traffic, and all of it will go to {wanted}."
    else:
        served = "the draft, edit by edit," if proposal.served[0] == DRAFT else f"{proposal.served[0]},"
        yield f"{request.deployment} serves {served} and will serve {wanted}."
    lines = [line for each in proposal.changes for line in _lines(proposal, each)]
    yield "\n".join(["What changes for callers:", *lines]) if lines else "The contents are the same."
    if proposal.stranded:
        yield (
            f"The next `up` ends the way back to {proposal.previous}: the stack no longer declares the "
            f"access that it needs for {', '.join(proposal.stranded)}."
        )
    yield from (f"Warning: {each}" for each in proposal.warnings)


def _lines(proposal: Proposal, change: Change) -> Iterator[str]:
    foreign = change.part in ("tool", "toolset") and change.action != "removed"
    note = " (not in the stack)" if foreign and not _in_stack(proposal, change) else ""
    yield f"  {_SIGNS[change.action]} {change.part} {' '.join(change.label.split())}{note}"
    yield from (f"      {' '.join(each.split())}" for each in change.details)


def _in_stack(proposal: Proposal, change: Change) -> bool:
    wiring, name = proposal.request.wiring, f"{proposal.request.app_name}/{change.part}s/{change.id}"
    return any(tool.name == name for tool in (*wiring.tools, *wiring.toolsets))
