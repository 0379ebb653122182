"""`cxwire audit`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cxwire.commands.options import format_option, other_wirings, show, show_progress, stack_option

if TYPE_CHECKING:
    from cxwire.commands.audit.lines import Audit
    from cxwire.estate import Estate

_SNAPSHOT = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@stack_option()
@click.option(
    "--since", type=_SNAPSHOT, metavar="SNAPSHOT", help="Show only what changed since this snapshot."
)
@click.option(
    "--from", "source", type=_SNAPSHOT, metavar="SNAPSHOT", help="Judge this, not the live projects."
)
@click.option("--strict", is_flag=True, help="Fail on what is unknown too.")
@format_option("markdown")
def audit(stack_name: str, since: Path | None, source: Path | None, strict: bool, output_format: str) -> None:
    """List who can really call in, and where data can really go.

    It fails if any of that is neither declared nor waived. It changes nothing, and needs no Pulumi state.

    \b
    Examples:
      cxwire audit -s prod
      cxwire audit -s prod --since last-week.json --format markdown
    """
    from cxwire.bootstrap.identities import ci_projects, granted_by
    from cxwire.commands.audit import judge as auditing
    from cxwire.commands.audit import report
    from cxwire.estate.snapshot import load_snapshot, redacted
    from cxwire.stack import find_root
    from cxwire.wiring import load_wiring

    wiring, others = load_wiring(stack_name), other_wirings(stack_name)
    bootstraps = ci_projects(find_root() / "bootstrap", os.environ, wiring.stack)
    earlier = load_snapshot(since) if since else None

    def judge(estate: "Estate") -> "Audit":
        ci = [granted_by(each, estate.numbers.get(each, "0"), [wiring, *others]) for each in bootstraps]
        return auditing.audit(wiring, [*others, *ci], estate)

    if source:
        found = judge(load_snapshot(source))
    else:
        from cxwire.cloud.session import Session
        from cxwire.estate.scope import read_whole

        # Judged as its snapshot would be, so no key in an address can be shown.
        found = judge(redacted(read_whole(Session(), wiring, show_progress)))
    if earlier:
        found = auditing.changes(judge(earlier), found)
    if output_format == "json":
        click.echo(report.as_json(found, strict=strict))
    else:
        show((report.as_text if output_format == "text" else report.as_markdown)(found, strict=strict))
    if not found.passes(strict=strict):
        raise click.exceptions.Exit(1)
