"""`cxwire traffic`."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from cxwire.commands.options import format_option, show, show_json, show_progress, stack_option

_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_LONGEST = timedelta(days=731)  # CES keeps nothing for longer


def _since(ctx: click.Context, param: click.Parameter, typed: str | None) -> datetime | None:
    if typed is None:
        return None
    found = re.fullmatch(r"([1-9]\d{0,5}) ?([mhd])", typed.strip().lower(), re.ASCII)
    if not found or (period := timedelta(**{_UNITS[found[2]]: int(found[1])})) > _LONGEST:
        raise click.BadParameter("write minutes, hours or days, up to two years: 90m, 24h or 7d.")
    return datetime.now(UTC) - period


@click.command()
@stack_option()
@click.option(
    "--since",
    callback=_since,
    metavar="PERIOD",
    help="How far back to look, such as 90m, 24h or 7d.  [default: 24h; with --from, all]",
)
@click.option(
    "--from",
    "files",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    metavar="FILE",
    help="Judge a saved conversation, or a folder of them, not the live apps. Repeat it for more.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    default=10_000,
    show_default=True,
    metavar="NUMBER",
    help="Of an app with more conversations, read a random sample of this many.",
)
@format_option("markdown")
def traffic(
    stack_name: str, since: datetime | None, files: tuple[Path, ...], sample: int, output_format: str
) -> None:
    """Show which calls fail and why, from the apps' conversations.

    It fails if a connection fails more often than the stack's `failure_rate`, or if some conversations were
    not seen. It prints and stores nothing that a user or a remote said.

    \b
    Examples:
      cxwire traffic -s prod
      cxwire traffic -s prod --since 7d --format markdown
      cxwire traffic -s prod --from conversation.json
    """
    from cxwire.commands.traffic import document
    from cxwire.output import as_markdown, as_text
    from cxwire.traffic.reading import read_files, read_live
    from cxwire.traffic.verdict import verdict
    from cxwire.wiring import load_wiring

    wiring = load_wiring(stack_name)
    if files:
        found = verdict(wiring, read_files(wiring, files, since))
    else:
        from cxwire.cloud.session import Session
        from cxwire.estate.access import access_without_state
        from cxwire.estate.reading import judged
        from cxwire.estate.scope import as_deployed

        session, since = Session(), since or datetime.now(UTC) - timedelta(hours=24)
        wiring, known = as_deployed(session, wiring)
        tally = read_live(session, wiring, since, sample=sample, progress=show_progress)
        found, _ = judged(
            session, lambda each: verdict(wiring, tally, access_without_state(wiring, (), each)), known=known
        )
    if output_format == "json":
        show_json(document.as_json(found))
    elif output_format == "markdown":
        show(as_markdown(document.blocks(found, diagram=True), level=2))
    else:
        show(as_text(document.blocks(found, diagram=False)))
    if not found.ok:
        raise click.exceptions.Exit(1)
