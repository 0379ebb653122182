"""A plan and a difference as a reviewer reads them: in a terminal, in a comment and as a diagram."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cxwire.commands.diagram import edges_of
from cxwire.commands.plan.changes import ADMITTED_ANYWAY, FILES_TITLE, TITLES, Difference, place
from cxwire.output import (
    Block,
    Bullet,
    Diagram,
    Edge,
    Paragraph,
    Phrase,
    Section,
    Table,
    Verbatim,
    as_markdown,
    as_mermaid,
    as_text,
    count,
    cut,
    joined,
    percent,
)
from cxwire.output.markdown import DIAGRAMS
from cxwire.wiring import Connection, Grant, Tool, Wiring
from cxwire.wiring.gcloud import gcloud_command
from cxwire.wiring.model import Bridge
from cxwire.wiring.owned import Account, Alerting, Secret

_WIDTH = 100
_READABLE_EDGES = 40
_COLOURS = {"destructive": "red", "finding": "red"} | dict.fromkeys(
    ("gained", "redirected", "policy", "code"), "yellow"
)
_SOURCES = {
    "pulumi": "value from `pulumi config set --secret cxwire:{}`",
    "manual": "value from `cxwire secret set {}`",
    "existing": "owned by someone else",
}
_STACKS, _CALLS, _MANUAL, _WARNINGS = "Stacks", "Connections", "Manual grants", "Warnings"
*_URGENT, _ADVICE, _REST = TITLES.values()
# What a comment keeps first, if not all of it fits.
_PRIORITY = [_STACKS, FILES_TITLE, *_URGENT, _WARNINGS, _MANUAL, DIAGRAMS, _CALLS, _ADVICE, _REST]


def plan_text(wiring: Wiring) -> str:
    tools = {tool.path: tool for tool in wiring.all_tools}
    totals = f"{count(len(wiring.connections), 'connection')}, {count(len(wiring.grants), 'grant')}"
    title = f"Stack {wiring.stack}: {totals}"
    sections = [
        *(_connection(connection, tools.get(connection.path)) for connection in wiring.connections),
        Section("APIs", [_apis(wiring)]),
        Section("Identities", [_identities(wiring)]),
        Section("Other grants", [*_other_grants(wiring)]),
        Section("Secrets", [*_secrets(wiring)]),
        Section("Also created", [*_created(wiring)]),
        Section("Alerts", [*_alerts(wiring)]),
        Section("Origins that CES must be allowed to reach", [*_origins(wiring)]),
        Section("Manual grants: ask the target's owners to run", [*_commands(wiring)], colour="yellow"),
        _warnings(wiring),
    ]
    return _for_terminal([Section(title, sections)]) or _for_terminal([Paragraph(title)])


def plan_markdown(wiring: Wiring) -> str:
    toolsets = {tool.path: tool for tool in wiring.toolsets}
    calls = [_connection_in_brief(each, toolsets.get(each.path)) for each in wiring.connections]
    manual = [Bullet(each.because[0], command=gcloud_command(each)) for each in wiring.grants if each.manual]
    blocks: list[Block] = [
        replace(_plan_diagram(wiring), most=_READABLE_EDGES),
        Section(Phrase(_CALLS), calls),
        Section(Phrase(_MANUAL), manual),
        Section(Phrase("Alerts"), [*_alerts(wiring)], topic=_CALLS),
        _warnings(wiring),
    ]
    return _for_comment([Section(Phrase("Stack {}", wiring.stack), blocks)])


def plan_mermaid(wiring: Wiring) -> str:
    return as_mermaid(_plan_diagram(wiring))


def difference_text(differences: Sequence[Difference]) -> str:
    return _for_terminal(_differences(differences)) or "No stacks."


def difference_markdown(differences: Sequence[Difference], commits: tuple[str, str] | None = None) -> str:
    """`commits` are the one that is checked out, and the earlier one."""
    head = "Commit {:.12} against {:.12}.\n\n".format(*commits) if commits else ""
    return head + (_for_comment(_differences(differences)) or "No stacks.")


def difference_mermaid(differences: Sequence[Difference]) -> str:
    """Several stacks get a frame each."""
    framed = len(differences) > 1
    edges = [replace(edge, frame=each.stack if framed else "") for each in differences for edge in each.calls]
    return as_mermaid(_diagram(edges))


def _for_terminal(document: Sequence[Block]) -> str:
    return as_text(document, width=_WIDTH, styled=True)


def _for_comment(document: Sequence[Block]) -> str:
    advice = "`cxwire plan` prints everything in its text format."
    return as_markdown(document, priority=_PRIORITY, advice=advice)


def _diagram(edges: Sequence[Edge]) -> Diagram:
    return Diagram(edges, noun="connection")


def _plan_diagram(wiring: Wiring) -> Diagram:
    return _diagram(edges_of((connection, "") for connection in wiring.connections))


def _differences(differences: Sequence[Difference]) -> list[Block]:
    files = dict.fromkeys(file for difference in differences for file in difference.files)
    return [
        Section(Phrase(FILES_TITLE), [Bullet(file, lead="- ") for file in files], colour="yellow"),
        *(Section(Phrase("Stack {}", each.stack), [*_changes(each)], topic=_STACKS) for each in differences),
    ]


def _changes(difference: Difference) -> Iterator[Block]:
    verdict = Phrase(difference.verdict)
    yield Paragraph(Phrase("{} {}", verdict, cut(difference.problem)) if difference.problem else verdict)
    for kind, title in TITLES.items():
        if changes := difference.of_kind(kind):
            bullets = [Bullet(change.sentence(), lead="- ", command=change.command) for change in changes]
            yield Section(Phrase(title), bullets, colour=_COLOURS.get(kind))
    if difference.shows_access:
        yield replace(_diagram(difference.calls), most=_READABLE_EDGES)


def _connection(connection: Connection, tool: Tool | None) -> Section:
    target = connection.target
    rows = [("url", target.send_url or "found in Agent Registry when it is called")]
    if connection.bridge:
        rows.append(("bridge", connection.first_hop.url + _billing(connection.bridge)))
    rows.append(("auth", connection.auth.label))
    if connection.sends:
        rows.append(("sends", connection.sends.words))
    if tool and tool.collection == "toolsets":
        rows.append(("runs", _operations(tool)))
    if tool and tool.managed and not tool.agents:
        rows.append(("tool", "given to no agent: name some in `agents`, or attach it in the console"))
    rows += [("grant", _grant(grant)) for grant in connection.grants] or [("grant", "none needed")]
    if connection.admitted_anyway:
        rows.append(("note", ADMITTED_ANYWAY))
    bullets = [Bullet(value, lead=f"{label:7}") for label, value in rows]
    return Section(f"{connection.source} -> {target.name}", bullets, note=_facts(connection))


def _connection_in_brief(connection: Connection, toolset: Tool | None) -> Bullet:
    target, bridge = connection.target, connection.bridge
    details = [
        *([Phrase("URL: {}", target.send_url)] if target.url else []),
        *([Phrase("Through the bridge: {}" + _billing(bridge), bridge.target.url)] if bridge else []),
        *([Phrase("Sends: {}", connection.sends.words)] if connection.sends else []),
        *([Phrase("Operations: {}", _operations(toolset))] if toolset else []),
        Phrase("Authentication: {}", connection.auth.label),
        *(Phrase("Grant: {}", _grant(grant)) for grant in connection.grants),
    ]
    return Bullet(Phrase("{} calls {} ({})", connection.source, target.name, _facts(connection)), details)


def _billing(bridge: Bridge) -> str:
    warm = bridge.service.min_instances
    return f" (keeps {count(warm, 'instance')} warm, billed when idle)" if warm else ""


def _facts(connection: Connection) -> Phrase:
    """What is called and, where CX Agent Studio takes part, in what kind of session."""
    target = connection.target
    if target.speaks != "a2a":
        return Phrase(f"{target.label}, {'OpenAPI' if target.document else 'MCP'}")
    state = "stateful" if connection.stateful else "stateless"
    session = f", {state}, {count(connection.sessions, 'session')} billed" if connection.sessions else ""
    return Phrase(target.label + session)


def _operations(tool: Tool) -> str:
    return ", ".join(tool.operations) if tool.operations else "all that the server ever offers"


def _grant(grant: Grant) -> str:
    return f"{grant.role} on {place(grant)}{' (manual)' if grant.manual else ''}"


def _warnings(wiring: Wiring) -> Section:
    return Section(Phrase(_WARNINGS), [Bullet(each, lead="- ") for each in wiring.warnings], colour="yellow")


def _apis(wiring: Wiring) -> Table:
    by_project = itertools.groupby(wiring.apis, lambda api: api.project)
    return Table([(project, ", ".join(api.service for api in apis)) for project, apis in by_project])


def _identities(wiring: Wiring) -> Table:
    members = {key: wiring.service_agents[app.project] for key, app in wiring.studio.items()}
    created = {account.member for account in wiring.accounts}
    rows = [*members.items(), *wiring.callers.items()]
    rows += [("(hosting)", member) for member in sorted(created - set(wiring.callers.values()))]
    return Table(
        [
            (name, member.removeprefix("serviceAccount:") + (" (created)" if member in created else ""))
            for name, member in rows
        ]
    )


def _other_grants(wiring: Wiring) -> Iterator[Bullet]:
    shown = {grant.key for connection in wiring.connections for grant in connection.grants}
    for grant in wiring.grants:
        if grant.key not in shown:
            member = Bullet(grant.member.removeprefix("serviceAccount:"), lead="to ")
            yield Bullet(f"{_grant(grant)} ({'; '.join(grant.because)})", [member])


def _secrets(wiring: Wiring) -> Iterator[Verbatim]:
    for name, secret in sorted(wiring.secrets.items()):
        yield Verbatim(f"{secret.label}: {_SOURCES[secret.source].format(name)}")


def _created(wiring: Wiring) -> Iterator[Bullet]:
    for owned in sorted(wiring.owned, key=lambda each: (each.noun.lower(), each.label)):
        if not isinstance(owned, Account | Secret | Alerting):
            yield Bullet(f"{owned.noun} {owned.label}")


def _alerts(wiring: Wiring) -> Iterator[Bullet]:
    if wiring.notify:
        yield Bullet(
            Phrase(
                f"Above {percent(wiring.failure_rate)} of failures, these are told: {{}}",
                joined(wiring.notify),
            )
        )
    for watch in wiring.watches:
        said = f"watched in {watch.log}." if watch.log else f"not watched. {watch.why_not}"
        yield Bullet(Phrase(f"{{}}: {said}", watch.connection))


def _origins(wiring: Wiring) -> Iterator[Bullet]:
    for (project, location), origins in wiring.origins.items():
        yield Bullet(", ".join(origins), lead=f"{project}/{location}  ")


def _commands(wiring: Wiring) -> Iterator[Block]:
    for grant in wiring.grants:
        if grant.manual:
            yield Bullet(grant.because[0], lead="# ")
            yield Verbatim(gcloud_command(grant))
