"""Which links each connection rests on, in the order in which they are repaired."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial

from cxwire.commands.verify import held
from cxwire.commands.verify.findings import Finding, Pair, Report, gathered
from cxwire.commands.verify.foundations import key_usable, member_links, project_links
from cxwire.commands.verify.grants import grant_links
from cxwire.commands.verify.inspection import Chain, Inspection
from cxwire.commands.verify.studio import live_tool, tool_links
from cxwire.commands.verify.targets import app_links, credential_links, target_links
from cxwire.commands.verify.unexplained import unexplained
from cxwire.commands.verify.versions import served_findings
from cxwire.estate import Estate, UnreadableError, Use, ask, key_of, use_of
from cxwire.estate.needs import names_of
from cxwire.wiring import Connection, Grant, Known, ProjectNumber, Tool, Wiring
from cxwire.wiring.iam import SERVICE_AGENT_ROLE
from cxwire.wiring.model import App
from cxwire.wiring.names import CES_API
from cxwire.wiring.owned import RegistryEntry
from cxwire.wiring.targets import ExpectedApp
from cxwire.wiring.unknowns import references


def verify(wiring: Wiring, others: Iterable[Wiring], estate: Estate) -> Report:
    """`others` are the project's other stacks, whose grants are not unexplained."""
    at, tools = Inspection(wiring, estate), {tool.path: tool for tool in wiring.all_tools}
    own_roles = {grant.resource.project: grant for grant in wiring.grants if grant.role == SERVICE_AGENT_ROLE}
    of_apps = {
        key: at.follow(_calling_app(at, app, own_roles[app.project])) for key, app in wiring.studio.items()
    }
    found: list[tuple[Finding, list[Pair]]] = [
        (each, []) for findings in of_apps.values() for each in findings
    ]
    for connection in wiring.connections:
        findings = list(of_apps[connection.source]) if connection.from_app else []
        if not any(each.status == "broken" for each in findings):
            findings += at.follow(_connection(at, connection, tools.get(connection.path)))
        found += [(each, [(connection.source, connection.target.name)]) for each in findings]
    found += [(each, []) for chain in _outside_connections(at) for each in at.follow(chain)]
    for key in wiring.studio:
        if not any(each.status == "broken" for each in of_apps[key]):
            found += _served(at, key, [tool for tool in tools.values() if tool.app_key == key])

    numbers: Known = {ProjectNumber(project): number for project, number in estate.numbers.items()}
    explained = {
        key_of(grant) for each in (wiring, *(o.knowing(numbers) for o in others)) for grant in each.grants
    }
    used, hidden = held.in_use(at, [each.knowing(numbers) for each in others])
    holds = tuple(held.holds(at, used))
    explained |= {
        key_of(grant)
        for grant, found_users in used.items()
        if any(held.is_held_for(at, u) for u in found_users)
    }
    found += [(each, []) for each in (*hidden, *unexplained(at, explained, used))]
    pairs = sorted((each.source, each.target.name) for each in wiring.connections)
    return Report(stack=wiring.stack, findings=gathered(found), connections=tuple(pairs), held=holds)


def _connection(at: Inspection, connection: Connection, tool: Tool | None) -> Chain:
    target, bridge = connection.target, connection.bridge
    if not connection.from_app:
        yield from member_links(at, connection.member)
    if bridge:
        yield from target_links(at, bridge.target, from_app=True)
    for account in connection.made_as.acts_as if connection.made_as else ():
        yield from credential_links(at, account)
    from_outside = connection.from_app and not (tool and "serviceDirectoryConfig" in tool.stated)
    yield from target_links(at, target, from_app=from_outside)
    if target.pending or references([grant.member for grant in connection.grants]):
        return  # a link above has said which value could not be read
    expected = target.expected
    names = names_of(expected.release or expected.app) if isinstance(expected, ExpectedApp) else []
    for grant in connection.grants:
        yield from grant_links(at, grant, names, spare=grant.manual and connection.admitted_anyway)
    if bridge or not tool:
        secrets = (need.resource for need in target.auth.needs if need.resource.kind == "secret")
        yield from (partial(key_usable, at, secret) for secret in secrets)
    if tool:
        yield from tool_links(at, tool)


def _calling_app(at: Inspection, app: App, own_role: Grant) -> Chain:
    yield from project_links(at, app.project, CES_API)
    if not references(own_role.member):
        yield from grant_links(at, own_role)
    yield from app_links(at, app.name)


def _served(at: Inspection, key: str, tools: list[Tool]) -> Iterator[tuple[Finding, list[Pair]]]:
    """A served tool that is as the draft has it was checked as a connection."""
    checked: dict[Use, Tool] = {}
    for tool in tools:
        with contextlib.suppress(UnreadableError):
            if found := live_tool(at.version(tool.app), tool):
                checked[use_of(found, at.estate)] = tool
    by_name = {use.name: tool for use, tool in checked.items()}
    try:
        for use, finding in served_findings(at, key, checked):
            yield finding, [(key, by_name[use.name].remote)] if use.name in by_name else []
    except UnreadableError as error:
        yield at.unknown(error), []


def _outside_connections(at: Inspection) -> Iterator[Chain]:
    """What the stack declares, whether or not a call rests on it."""
    wiring = at.wiring
    called = {connection.target.name for connection in wiring.connections}
    for_calls = {grant.key for connection in wiring.connections for grant in connection.grants}
    yield from (project_links(at, project) for project in sorted(wiring.numbered_projects))
    yield from (project_links(at, api.project, api.service) for api in wiring.apis)
    yield from (member_links(at, account.member) for account in wiring.accounts)
    yield from (target_links(at, target) for name, target in wiring.targets.items() if name not in called)
    yield from (_registration(at, entry) for entry in wiring.owned_of(RegistryEntry))
    for grant in wiring.grants:
        if grant.key not in for_calls and grant.role != SERVICE_AGENT_ROLE and not references(grant.member):
            yield _supporting_grant(at, grant)


def _supporting_grant(at: Inspection, grant: Grant) -> Chain:
    """To an impersonator, or to the account of a hosted agent or of its build."""
    yield from member_links(at, grant.member)
    if grant.resource.kind in ("secret", "account"):
        yield from credential_links(at, grant.resource)
    yield from grant_links(at, grant)
    if grant.resource.kind == "secret":
        yield partial(key_usable, at, grant.resource)


def _registration(at: Inspection, entry: RegistryEntry) -> Chain:
    missing = Finding(
        link="registration", subject=entry.name, cause="The entry does not exist.", fix=at.redeploy
    )
    yield from project_links(at, entry.project, entry.api)
    yield lambda: None if at.estate[ask.registry_entry(entry.name)] else missing
