"""A plan or a difference for a terminal. No URL or command is broken, so each can be copied whole."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator

import click

from cxwire.commands.plan.changes import FILES_TITLE, TITLES, Change, Difference
from cxwire.commands.plan.words import ADMITTED_ANYWAY, count, facts, grant_phrase, operations
from cxwire.text import printable
from cxwire.wiring import Connection, Tool, Wiring
from cxwire.wiring.gcloud import gcloud_command
from cxwire.wiring.owned import Account, Secret

_WIDTH = 100
_COLOURS = {"destructive": "red", "finding": "red"} | dict.fromkeys(
    ("gained", "redirected", "policy", "code"), "yellow"
)
_SOURCES = {
    "pulumi": "value from `pulumi config set --secret cxwire:{}`",
    "manual": "value from `cxwire secret set {}`",
    "existing": "owned by someone else",
}


def plan_text(wiring: Wiring) -> str:
    tools = {tool.path: tool for tool in wiring.all_tools}
    totals = ", ".join(
        count(len(things), noun)
        for things, noun in ((wiring.connections, "connection"), (wiring.grants, "grant"))
    )
    blocks = [
        _heading(f"Stack {wiring.stack}: {totals}"),
        *(
            "\n".join(_connection(connection, tools.get(connection.path)))
            for connection in wiring.connections
        ),
        _section("APIs", _apis(wiring)),
        _section("Identities", _identities(wiring)),
        _section("Other grants", _other_grants(wiring)),
        _section("Secrets", _secrets(wiring)),
        _section("Also created", _created(wiring)),
        _section("Origins that CES must be allowed to reach", _origins(wiring)),
        _section("Manual grants: ask the target's owners to run", _commands(wiring), "yellow"),
        _section("Warnings", (_wrapped("  - ", warning) for warning in wiring.warnings), "yellow"),
    ]
    return "\n\n".join(filter(None, blocks))


def difference_text(differences: Iterable[Difference]) -> str:
    differences = list(differences)
    files = dict.fromkeys(file for difference in differences for file in difference.files)
    blocks = [_section(FILES_TITLE, (_wrapped("  - ", file) for file in files), "yellow")]
    for difference in differences:
        blocks.append(f"{_heading(f'Stack {difference.stack}')}\n{_wrapped('  ', difference.verdict)}")
        if difference.problem:
            blocks.append(_wrapped("  ", difference.problem))
        for kind, title in TITLES.items():
            blocks.append(_section(title, map(_change, difference.of_kind(kind)), _COLOURS.get(kind)))
    return "\n\n".join(filter(None, blocks)) or "No stacks."


def _change(change: Change) -> str:
    command = change.command and f"\n      {printable(change.command)}"
    return _wrapped("  - ", change.sentence()) + command


def _heading(text: str, colour: str | None = None) -> str:
    return click.style(printable(text), bold=True, fg=colour)


def _section(title: str, lines: Iterable[str], colour: str | None = None) -> str:
    body = "\n".join(lines)
    return body and f"{_heading(title, colour)}\n{body}"


def _wrapped(lead: str, text: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _connection(connection: Connection, tool: Tool | None) -> Iterator[str]:
    target = connection.target
    yield f"{_heading(f'{connection.source} -> {target.name}')}  ({facts(connection)})"
    yield _wrapped("  url    ", target.send_url or "found in Agent Registry when it is called")
    if connection.bridge:
        yield _wrapped("  bridge ", connection.first_hop.url)
    yield _wrapped("  auth   ", connection.auth.label)
    if tool and tool.collection == "toolsets":
        yield _wrapped("  runs   ", operations(tool))
    if tool and tool.managed and not tool.agents:
        yield _wrapped("  tool   ", "given to no agent: name some in `agents`, or attach it in the console")
    for grant in connection.grants:
        yield _wrapped("  grant  ", grant_phrase(grant))
    if not connection.grants:
        yield "  grant  none needed"
    if connection.admitted_anyway:
        yield _wrapped("  note   ", ADMITTED_ANYWAY)


def _apis(wiring: Wiring) -> Iterator[str]:
    width = max((len(api.project) for api in wiring.apis), default=0)
    for project, apis in itertools.groupby(wiring.apis, lambda api: api.project):
        yield _wrapped(f"  {project:{width}}  ", ", ".join(api.service for api in apis))


def _identities(wiring: Wiring) -> Iterator[str]:
    members = {app: wiring.service_agents[name.split("/")[1]] for app, name in wiring.apps.items()}
    created = {account.member for account in wiring.accounts}
    rows = [*members.items(), *wiring.callers.items()]
    rows += [("(hosting)", member) for member in sorted(created - set(wiring.callers.values()))]
    width = max((len(name) for name, _ in rows), default=0)
    for name, member in rows:
        who = member.removeprefix("serviceAccount:")
        yield _wrapped(f"  {name:{width}}  ", who + (" (created)" if member in created else ""))


def _other_grants(wiring: Wiring) -> Iterator[str]:
    shown = {grant.key for connection in wiring.connections for grant in connection.grants}
    for grant in wiring.grants:
        if grant.key not in shown:
            yield _wrapped("  ", f"{grant_phrase(grant)} ({'; '.join(grant.because)})")
            yield _wrapped("    to ", grant.member.removeprefix("serviceAccount:"))


def _secrets(wiring: Wiring) -> Iterator[str]:
    for name, secret in sorted(wiring.secrets.items()):
        yield f"  {secret.label}: {_SOURCES[secret.source].format(name)}"


def _created(wiring: Wiring) -> Iterator[str]:
    for owned in sorted(wiring.owned, key=lambda each: (each.noun.lower(), each.label)):
        if not isinstance(owned, Account | Secret):
            yield _wrapped("  ", f"{owned.noun} {owned.label}")


def _origins(wiring: Wiring) -> Iterator[str]:
    for (project, location), origins in wiring.origins.items():
        yield _wrapped(f"  {project}/{location}  ", ", ".join(origins))


def _commands(wiring: Wiring) -> Iterator[str]:
    for grant in wiring.grants:
        if grant.manual:
            yield _wrapped("  # ", grant.because[0])
            yield f"  {printable(gcloud_command(grant))}"
