"""`cxwire release`."""

import re
from dataclasses import replace

import click

from cxwire.commands.options import format_option, other_wirings, show, show_json, stack_option, tell
from cxwire.errors import CxwireError, InputError


def _percent(ctx: click.Context, param: click.Parameter, typed: str | None) -> int | None:
    if typed is None:
        return None
    if not (found := re.fullmatch(r"([1-9]\d?) ?%?", typed.strip(), re.ASCII)):
        raise click.BadParameter("write a whole percentage from 1 to 99. To send all, leave the option out.")
    return int(found[1])


@click.command()
@click.argument("app")
@stack_option()
@click.option("--to", metavar="VERSION", help="Serve this existing version, by its id or its name.")
@click.option(
    "--deployment",
    "deployments",
    multiple=True,
    metavar="NAME",
    help="Move only this deployment, by its id or its name. Repeat it for more.",
)
@click.option(
    "--canary", callback=_percent, metavar="PERCENT", help="Send only this share to the new version."
)
@click.option(
    "--watch",
    "minutes",
    type=click.FloatRange(0, 1440, min_open=True),
    metavar="MINUTES",
    help="Compare the canary's calls with the served version's for this long, then finish or go back.",
)
@click.option("--end-split", is_flag=True, help="End a traffic split that was made in the console.")
@click.option("--dry-run", is_flag=True, help="Show and check the release, and change nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@format_option()
def release(
    app: str,
    stack_name: str,
    to: str | None,
    deployments: tuple[str, ...],
    canary: int | None,
    minutes: float | None,
    end_split: bool,
    dry_run: bool,
    yes: bool,
    output_format: str,
) -> None:
    """Have APP's deployments serve a new version of the draft, or go back to an old one.

    It shows what changes for callers, edits made in the console too, and exits 1 if a call of that version
    would not work or an evaluation fails. During a canary, a plain release finishes it, and --to abandons it.

    \b
    Examples:
      cxwire release support -s prod
      cxwire release support -s prod --canary 10 --watch 30
      cxwire release support -s prod --to release-20260301-091500-4f2a
    """
    if minutes and not canary:
        raise click.UsageError("--watch compares the two sides of a split, so it needs --canary.")
    from cxwire.cloud.session import Session
    from cxwire.commands.release import document
    from cxwire.commands.release.proposal import ReleaseRequest
    from cxwire.commands.release.serving import conclude, prepare, serve
    from cxwire.commands.release.watching import require_history, watch
    from cxwire.estate.scope import as_deployed
    from cxwire.output import as_text
    from cxwire.wiring import load_wiring

    request = ReleaseRequest(
        wiring=load_wiring(stack_name),
        app=app,
        to=to,
        deployments=deployments,
        canary=canary,
        end_split=end_split,
    )
    session, say = Session(), show if output_format == "text" else tell
    request = replace(
        request, wiring=as_deployed(session, request.wiring)[0], others=other_wirings(stack_name)
    )
    proposal = prepare(session, request)
    say(as_text(document.preview(proposal)))
    released = decision = None
    if minutes and not proposal.problems:
        require_history(session, request)
    if not (proposal.unchanged or proposal.problems or dry_run):
        if not yes:
            _confirm()
        released = serve(session, proposal, tell)
        say("\n" + "\n".join(as_text([line]) for line in document.outcome(proposal, released)))
    if minutes and proposal.splits and not (proposal.problems or dry_run):
        version = released or proposal.candidate.id
        try:
            decision = watch(session, proposal, version, minutes, tell)
        except KeyboardInterrupt:
            raise CxwireError(
                "\nThe watch was stopped, and the split stays.", document.ways_on(proposal)
            ) from None
        conclude(session, proposal, version, decision, tell)
        say("\n" + as_text(document.watched(proposal, version, decision)))
    if output_format == "json":
        show_json(document.as_json(proposal, released, decision))
    if proposal.problems:
        tell("\nNothing was released, because:")
        raise CxwireError.of(proposal.problems)
    if decision and decision.action != "finish":
        raise click.exceptions.Exit(1)


def _confirm() -> None:
    try:
        agreed = click.confirm("\nRelease it?", err=True)
    except (click.Abort, RuntimeError):  # the second, if standard input is closed
        raise InputError("\nThere was no answer, so nothing was released.", "Add `--yes`.") from None
    if not agreed:
        raise CxwireError("Nothing was released.")
