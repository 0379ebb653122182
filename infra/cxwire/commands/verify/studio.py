"""The links inside the calling app: its tool, who has it, and whether that is what is being served."""

import re
from collections.abc import Iterator
from functools import partial

from cxwire.card_files import bundle_folder
from cxwire.cloud.ces.agents import attached_tools, attached_toolsets, which_agent
from cxwire.cloud.ces.api import declared_variables, last_segment
from cxwire.commands.verify.findings import Finding, run
from cxwire.commands.verify.foundations import key_usable
from cxwire.commands.verify.inspection import Chain, Inspection
from cxwire.commands.verify.origins import origins_allowed
from cxwire.estate import Use, Version, served_versions, use_of, uses_in
from cxwire.estate.bodies import ToolBody
from cxwire.estate.policies import secret_named
from cxwire.wiring import Resource, SecretVersion, Tool
from cxwire.wiring.tool_fields import DeclaredTool, differences, key_version
from cxwire.wiring.unknowns import filled


def tool_links(at: Inspection, tool: Tool) -> Chain:
    if secret := _secret_of(tool):
        yield partial(_key, at, tool, secret)
    for check in (_variables, _tool, _attachment, _origin, _released):
        yield partial(check, at, tool)


def live_tool(version: Version, tool: Tool) -> ToolBody | None:
    """Pushing a bundle may give a tool another id, but not another name."""
    listed = version.tools if tool.collection == "tools" else version.toolsets
    found = next((each for each in listed if last_segment(each["name"]) == tool.id), None)
    if found or tool.managed:
        return found
    return next((each for each in listed if use_of(each, version.estate).label == tool.display_name), None)


def _secret_of(tool: Tool) -> Resource | None:
    return next(
        (need.resource for need in (tool.auth.needs if tool.auth else ()) if need.resource.kind == "secret"),
        None,
    )


def _stored_version(at: Inspection, tool: Tool, found: ToolBody | None) -> str | None:
    """Only Pulumi's state says which version it stored last, so there the live tool's own counts."""
    secret, named = _secret_of(tool), at.estate.by_id(key_version(dict(found or {})) or "")
    ours = secret and at.wiring.secrets[secret.id].source == "pulumi" and secret_named(named) == secret
    return last_segment(named) if ours else None


def _key(at: Inspection, tool: Tool, secret: Resource) -> Finding | None:
    return key_usable(at, secret, _stored_version(at, tool, live_tool(at.version(tool.app), tool)))


def _departures(at: Inspection, tool: Tool, found: ToolBody) -> list[str]:
    """For a key from Pulumi's config, the draft says which version is the current one."""
    secret, version = _secret_of(tool), _stored_version(at, tool, live_tool(at.version(tool.app), tool))
    body = (
        filled(tool.body, {SecretVersion(secret.project, secret.id): version})
        if secret and version
        else tool.body
    )
    return differences(DeclaredTool(body, tool.stated), dict(found), by_id=at.estate.by_id)


def _variables(at: Inspection, tool: Tool) -> Finding | None:
    declared = declared_variables(dict(at.version(tool.app).app))
    missing = next((name for name in tool.variables if name not in declared), None)
    if missing is None:
        return None
    by_hand = "Add it under Variables in the console, or correct its name in the stack."
    fix = at.redeploy if at.wiring.studio[tool.app_key].created else by_hand
    return Finding(link="variable", subject=f"{missing} in {tool.app}", cause="It is not declared.", fix=fix)


def _tool(at: Inspection, tool: Tool) -> Finding | None:
    folder = f"out/{at.wiring.stack}/cards/{tool.app_key}/{bundle_folder(tool)}"
    push = f"Copy {folder} into the app's bundle, and push the bundle."
    broken = partial(Finding, link="tool", subject=tool.name, fix=at.redeploy if tool.managed else push)
    found = live_tool(at.version(tool.app), tool)
    if found is None:
        hint = " If a pushed bundle removed it, set `tools: files`." if tool.managed else ""
        return broken(cause=f"The tool does not exist.{hint}")
    if differing := _departures(at, tool, found):
        return broken(cause=f"It differs from the stack in {', '.join(differing)}.")
    return None


def _attachment(at: Inspection, tool: Tool) -> Finding | None:
    draft = at.version(tool.app)
    found = live_tool(draft, tool)
    return _routed(at, tool, found, draft) if found else None


def _routed(at: Inspection, tool: Tool, found: ToolBody, version: Version) -> Finding | None:
    agents = {last_segment(each["name"]): each for each in version.agents}
    if not tool.managed:  # a bundle's agents may get other ids, too
        agents = {each.get("displayName", ""): each for each in version.agents} | agents
    live_id, is_toolset = last_segment(found["name"]), tool.collection == "toolsets"
    holders = {
        key
        for key, each in agents.items()
        if live_id in (attached_toolsets if is_toolset else attached_tools)(each)
    }
    in_bundle = f"Add it to the agent's `{tool.collection}` in the bundle, and push that."
    for key in tool.agents:
        broken = partial(Finding, link="attachment", subject=f"{tool.app}/agents/{key}")
        if key not in agents:
            fix = f"Create it, or correct `agents` in the stack. {which_agent(key, version.agents)}"
            return broken(cause="The agent does not exist.", fix=fix)
        fix = at.redeploy if tool.managed else in_bundle
        if key not in holders:
            return broken(cause=f"It does not have the tool {tool.display_name}.", fix=fix)
        if tool.filter and set(attached_toolsets(agents[key])[live_id]) != set(tool.filter):
            return broken(
                cause=f"It has other operations of {tool.display_name} than the stack lists.", fix=fix
            )
    if tool.adopt:  # how the app uses it was someone's choice before the stack came
        return None
    if not holders:
        by_stack = (
            f"Write `agents: [ID]` at {at.wiring.locate(*tool.path)} and deploy, or attach it in the console."
        )
        fix = by_stack if tool.managed else in_bundle
        return Finding(link="attachment", subject=tool.name, cause="No agent has this tool.", fix=fix)
    if is_toolset and not tool.operations:  # the routing text cannot name what only the server knows
        return None
    name = use_of(found, at.estate).label
    reference = re.compile(rf"\{{@TOOL:\s*{re.escape(name)}{'_[^}]+' if is_toolset else ''}\s*\}}")
    shared = version.app.get("globalInstruction", "")
    silent = {key for key in holders if not reference.search(agents[key].get("instruction", "") + shared)}
    if unrouted := silent & set(tool.agents) or (silent if silent == holders else None):
        return Finding(
            link="instruction",
            subject=f"{tool.app}/agents/{min(unrouted)}",
            cause=f"Its instruction never says {{@TOOL: {name}{'_...' * is_toolset}}}, "
            "so the model may never call it.",
            fix=f"Add that tool's paragraph from out/{at.wiring.stack}/cards/{tool.app_key}.routing.txt.",
        )
    return None


def _origin(at: Inspection, tool: Tool) -> Finding | None:
    draft = at.version(tool.app)
    found = live_tool(draft, tool)
    return origins_allowed(at, tool.app, use_of(found, at.estate), _lazily(draft)) if found else None


def _lazily(version: Version) -> Iterator[Use]:
    yield from uses_in(version)


def _released(at: Inspection, tool: Tool) -> Finding | None:
    """No failure by itself: each served version's own links are checked apart."""
    named = at.wiring.studio[tool.app_key].deployment
    served = served_versions(at.estate, tool.app)
    pairs = sorted((each != named, each, version) for version, by in served.items() for each in by)
    for _, deployment, version in pairs:
        pinned = at.version(tool.app, version)
        if not pinned.is_draft and (fault := _fault_in(at, tool, pinned)):
            by_hand = "Create a version of the app in the console, and point the deployment at it."
            return Finding(
                status="drifted",
                link="deployment",
                subject=f"{tool.app}/deployments/{deployment}",
                cause=f"Not released yet: it serves version {version}, "
                f"where the tool {tool.display_name} {fault}.",
                fix=run(at.release(tool.app_key)) if deployment == named else by_hand,
                tolerated=True,
            )
    return None


def _fault_in(at: Inspection, tool: Tool, version: Version) -> str | None:
    found = live_tool(version, tool)
    if found is None:
        return "does not exist"
    if differing := _departures(at, tool, found):
        return f"differs in {', '.join(differing)}"
    return "is not attached, or not named in the instruction" if _routed(at, tool, found, version) else None
