"""`cxwire release`."""

from dataclasses import replace

import click

from cxwire.commands.options import format_option, other_wirings, show, show_json, stack_option, tell
from cxwire.errors import CxwireError, InputError


@click.command()
@click.argument("app")
@stack_option()
@click.option("--to", metavar="VERSION", help="Serve this existing version, by its id or its name.")
@click.option("--end-split", is_flag=True, help="End the deployment's traffic split, if it has one.")
@click.option("--dry-run", is_flag=True, help="Show and check the release, and change nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@format_option()
def release(
    app: str, stack_name: str, to: str | None, end_split: bool, dry_run: bool, yes: bool, output_format: str
) -> None:
    """Have APP's deployment serve a new version of the draft, or go back to an old one.

    It shows what changes for callers, edits made in the console too, and exits 1 if a call of that version
    would not work.

    \b
    Examples:
      cxwire release support -s prod
      cxwire release support -s prod --to release-20260301-091500-4f2a
    """
    from cxwire.cloud.session import Session
    from cxwire.commands.release import document
    from cxwire.commands.release.proposal import ReleaseRequest
    from cxwire.commands.release.serving import prepare, serve
    from cxwire.estate.scope import as_deployed
    from cxwire.output import as_text
    from cxwire.wiring import load_wiring

    session, request = (
        Session(),
        ReleaseRequest(wiring=load_wiring(stack_name), app=app, to=to, end_split=end_split),
    )
    wiring, others = as_deployed(session, request.wiring)[0], other_wirings(stack_name)
    proposal = prepare(session, replace(request, wiring=wiring, others=others))
    say = show if output_format == "text" else tell
    say(as_text(document.preview(proposal)))
    released = None
    if not (proposal.unchanged or proposal.problems or dry_run):
        if not yes:
            _confirm()
        released = serve(session, proposal)
        say("\n" + "\n".join(as_text([line]) for line in document.outcome(proposal, released)))
    if output_format == "json":
        show_json(document.as_json(proposal, released))
    if proposal.problems:
        tell("\nNothing was released, because:")
        raise CxwireError.of(proposal.problems)


def _confirm() -> None:
    try:
        agreed = click.confirm("\nRelease it?", err=True)
    except (click.Abort, RuntimeError):  # the second, if standard input is closed
        raise InputError("\nThere was no answer, so nothing was released.", "Add `--yes`.") from None
    if not agreed:
        raise CxwireError("Nothing was released.")
