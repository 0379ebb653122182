"""`cxwire verify`."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from cxwire.commands.options import (
    format_option,
    other_wirings,
    show,
    show_json,
    show_progress,
    stack_option,
    tell,
)

if TYPE_CHECKING:
    from cxwire.commands.verify.result import Verification

_PROPAGATION_SECONDS = 420  # Google says that a policy change can take seven minutes
_POLL_SECONDS = 15


@click.command()
@stack_option()
@click.option("--before", is_flag=True, help="Only check that the current credentials can deploy the stack.")
@click.option("--probe", is_flag=True, help="Also send one real message to each remote.")
@click.option(
    "--remotes", is_flag=True, help="Also compare each remote's card or tools with the committed ones."
)
@click.option("--as", "caller", metavar="CALLER", help="Send the probes as this caller of the stack.")
@click.option(
    "--wait",
    type=click.IntRange(0, 3600),
    is_flag=False,
    flag_value=_PROPAGATION_SECONDS,
    default=0,
    metavar="[SECONDS]",
    help=f"Look again while a change may be propagating, for up to {_PROPAGATION_SECONDS} s or SECONDS.",
)
@click.option("--strict", is_flag=True, help="Fail on tolerated findings too.")
@format_option()
def verify(
    stack_name: str,
    before: bool,
    probe: bool,
    remotes: bool,
    caller: str | None,
    wait: int,
    strict: bool,
    output_format: str,
) -> None:
    """Compare the live projects with the stack, and say what to fix.

    It shows each connection's first broken link, and access that the stack does not explain. It changes
    nothing and needs no Pulumi state. What it cannot read is unknown, which fails it too, except in a
    project where the stack only has manual grants.

    \b
    Examples:
      cxwire verify -s dev
      cxwire verify -s prod --before
      cxwire verify -s prod --remotes
      cxwire verify -s dev --probe --as contact-center --wait
    """
    if before and probe:
        raise click.UsageError("--before comes before there is anything to probe; leave one out.")
    if before and remotes:
        raise click.UsageError("--before checks only your permissions; leave it or --remotes out.")
    if caller and not probe:
        raise click.UsageError("--as applies only to --probe.")
    from cxwire.wiring import load_wiring

    declared = load_wiring(stack_name)

    from cxwire.cloud.destinations import identity_for
    from cxwire.cloud.identity import Identity
    from cxwire.cloud.session import Session
    from cxwire.commands.verify import chains
    from cxwire.commands.verify.before import verify_before
    from cxwire.commands.verify.probe import probed
    from cxwire.commands.verify.remotes import compared
    from cxwire.estate import Estate, read
    from cxwire.estate.access import access_without_state
    from cxwire.estate.reading import judged
    from cxwire.estate.scope import as_deployed
    from cxwire.output import as_text

    session, others = Session(), [] if before else other_wirings(declared.stack)
    identity_for(declared, caller, session)  # refuses an unknown caller before any request
    member = Identity(session).member if before else None

    def look(earlier: "Verification | None") -> "Verification":
        wiring, known = (declared, Estate()) if before else as_deployed(session, declared)

        def judge(estate: Estate) -> "Verification":
            access = access_without_state(wiring, others, estate)
            return verify_before(access, member) if before else chains.verify(access)

        if not before:  # all at once, so that the stack is judged in fewer rounds
            known = read(session, chains.first_questions(wiring), known=known, progress=show_progress)
        report, estate = judged(session, judge, known=known, progress=show_progress)
        if probe:
            tell("Probing the remotes...")
            report = probed(report, access_without_state(wiring, others, estate), session, caller, earlier)
        if remotes:
            tell("Reading the remotes' cards and tools...")
            report = compared(report, access_without_state(wiring, others, estate), session)
        return report

    report = _settled(look, wait)
    if output_format == "json":
        show_json(report.json(strict=strict))
    else:
        show(as_text(report.document(strict=strict, before=before)))
    if report.failures(strict=strict):
        raise click.exceptions.Exit(1)


def _settled(look: Callable[["Verification | None"], "Verification"], patience: int) -> "Verification":
    deadline = time.monotonic() + patience
    report = look(None)
    while report.may_settle and (left := deadline - time.monotonic()) > 0:
        links = ", ".join(sorted({finding.rule for finding in report.failures()}))
        tell(f"Still failing: {links}. Looking again for up to {left:.0f} s.")
        time.sleep(min(_POLL_SECONDS, left))
        report = look(report)
    return report
