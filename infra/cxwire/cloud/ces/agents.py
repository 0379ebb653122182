"""Giving tools to an agent that someone else may own and be editing."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from cxwire.cloud.ces.api import change, find, last_segment, writable_app
from cxwire.cloud.retry import retrying
from cxwire.cloud.session import Json, Session
from cxwire.errors import CxwireError
from cxwire.wiring.checks import MAX_TOOLS_PER_AGENT
from cxwire.wiring.values import ResourceName


@dataclass(frozen=True)
class Share:
    """The tools, toolsets and child agents that one stack gives to an agent.

    Each maps an id to the paragraph that routes to it, or to "" where the instruction is not ours to write.
    `filters` has the operations of the toolsets that are limited.
    """

    tools: Mapping[str, str] = field(default_factory=dict)
    toolsets: Mapping[str, str] = field(default_factory=dict)
    filters: Mapping[str, Collection[str]] = field(default_factory=dict)
    agents: Mapping[str, str] = field(default_factory=dict)


def attached_tools(agent: Mapping[str, Any]) -> set[str]:
    return {last_segment(tool) for tool in agent.get("tools", ())}


def children(agent: Mapping[str, Any]) -> set[str]:
    return {last_segment(each) for each in agent.get("childAgents", ())}


def attached_toolsets(agent: Mapping[str, Any]) -> dict[str, list[str]]:
    """The agent's toolsets, each with the operations that it may run. An empty list means all."""
    return {last_segment(each["toolset"]): each.get("toolIds", []) for each in agent.get("toolsets", ())}


def attach(session: Session, agent: str, old: Share, new: Share) -> None:
    """Go from the `old` share to the `new`, and leave all else. After a racing edit, start over."""
    app = ResourceName(agent).app

    def attempt() -> None:
        live = find(session, agent)
        if live is None:
            if new.tools or new.toolsets or new.agents:
                raise _missing_agent(session, app, agent)
            return
        instruction = _instruction(live.get("instruction", ""), old.tools, new.tools)
        instruction = _instruction(instruction, old.agents, new.agents)
        staying = (
            each
            for each in live.get("childAgents", ())
            if last_segment(each) not in old.agents.keys() - new.agents.keys()
        )
        wanted = {
            "childAgents": [
                *staying,
                *(f"{app}/agents/{each}" for each in sorted(new.agents.keys() - children(live))),
            ],
            "tools": _tools(live, app, old.tools.keys() - new.tools.keys(), new.tools),
            "toolsets": _toolsets(live, app, old, new),
            "instruction": _instruction(instruction, old.toolsets, new.toolsets),
        }
        if changed := {k: value for k, value in wanted.items() if (value or None) != (live.get(k) or None)}:
            writable_app(session, app)
            body = changed | {"etag": live.get("etag", "")}
            change(session, "PATCH", agent, body, updateMask=",".join(changed))

    retrying(attempt, when=lambda error: error.conflict)


def _tools(live: Json, app: str, removed: Collection[str], wanted: Collection[str]) -> list[str]:
    kept = [tool for tool in live.get("tools", ()) if last_segment(tool) not in removed]
    tools = kept + [f"{app}/tools/{tool}" for tool in sorted(set(wanted) - attached_tools(live))]
    if len(tools) > MAX_TOOLS_PER_AGENT:
        raise CxwireError(
            f"{live['name']} would have {len(tools)} tools; CES allows {MAX_TOOLS_PER_AGENT}.",
            "Name another agent in `agents:` for some of them.",
        )
    return tools


def _toolsets(live: Json, app: str, old: Share, new: Share) -> list[Json]:
    """The agent's toolsets after the change. A filter that the stack never stated stays as it is."""
    entries = {last_segment(each["toolset"]): each for each in live.get("toolsets", ())}
    for toolset in old.toolsets.keys() - new.toolsets.keys():
        entries.pop(toolset, None)
    for toolset in sorted(new.toolsets):
        entry = entries.setdefault(toolset, {"toolset": f"{app}/toolsets/{toolset}"})
        wanted = sorted(new.filters.get(toolset, ()))
        if (wanted or toolset in old.filters) and wanted != sorted(entry.get("toolIds", ())):
            entries[toolset] = {"toolset": entry["toolset"]} | ({"toolIds": wanted} if wanted else {})
    return list(entries.values())


def _instruction(text: str, old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """The instruction with the new routing paragraphs. One that a person edited or removed stays so."""
    for tool, paragraph in old.items():
        if paragraph and tool not in new:
            text = text.replace(f"\n{paragraph}", "")
        elif paragraph and new[tool]:
            text = text.replace(paragraph, new[tool])
    for tool, paragraph in sorted(new.items()):  # Pulumi hands a map over in any order
        reference = paragraph[paragraph.find("{@") :].partition("}")[0]
        if paragraph and tool not in old and paragraph not in text and f"{reference}}}" not in text:
            text += f"\n{paragraph}"
    return text


def _missing_agent(session: Session, app: str, agent: str) -> CxwireError:
    writable_app(session, app)
    return CxwireError(
        f"The agent {agent} does not exist.",
        "Correct `agents` in the stack. If it was the root agent of an app that the stack creates, "
        "`pulumi up --refresh` makes it again.",
    )
