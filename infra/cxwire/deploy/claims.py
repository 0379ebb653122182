"""Which grants and tools are the stack's to remove, and which were there first."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cxwire.cloud.ces.agents import which_agent
from cxwire.cloud.ces.api import last_segment
from cxwire.cloud.ces.tools import taken, unusable_key
from cxwire.deploy.earlier import Earlier
from cxwire.deploy.records import record_of
from cxwire.deploy.subjects import subject_of
from cxwire.errors import Problem
from cxwire.estate import Estate, UnreadableError, ask, grants_on
from cxwire.estate.policies import key_of
from cxwire.text import quoted
from cxwire.wiring import Grant, Known, Resource, Tool
from cxwire.wiring.targets import Json
from cxwire.wiring.tool_fields import DeclaredTool, differences, field_of, key_version
from cxwire.wiring.unknowns import filled, references


def described(grant: Grant) -> str:
    return f"{grant.role} for {grant.member} on {grant.resource.label}"


def is_live(estate: Estate, grant: Grant) -> bool:
    return key_of(grant) in map(key_of, grants_on(estate, grant.resource))


def as_deployed(grant: Grant, known: Known) -> Grant | None:
    """With the id and the identity of its engine; None while that does not exist."""
    on, member = filled(grant.resource.id, known), filled(grant.member, known)
    return (
        None
        if references(on, member)
        else replace(grant, resource=replace(grant.resource, id=on), member=member)
    )


@dataclass
class Claims:
    """`kept`, `adopted` and `making` are as in the ledger. What is `absent` is yet to be created."""

    earlier: Earlier
    absent: set[Resource]
    kept: set[str] = field(default_factory=set)
    adopted: set[str] = field(default_factory=set)
    making: dict[str, Json | None] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._kept_before = set(self.earlier.ledger.kept)
        self._adopted_before = set(self.earlier.ledger.adopted)
        self._attached = {each.outputs.get("agent") for each in self.earlier.resources.values()}

    def grant(self, grant: Grant, estate: Estate) -> None:
        subject = subject_of(grant)
        if grant.kept_on_destroy or grant.hand_over:
            self.kept.add(subject)
        elif subject in self.earlier:
            self.kept |= {subject} if subject in self._kept_before and not grant.adopt else set()
            self._still_adopted(subject, grant.adopt)
        elif self.earlier.seen:
            deployed = as_deployed(grant, self.earlier.known)
            self.making[subject] = record_of(deployed) if deployed else None
            ours = subject in self.earlier.ledger.making or grant.resource in self.absent
            if deployed and not ours and is_live(estate, deployed):
                del self.making[subject]
                if grant.adopt:
                    self.adopted.add(subject)
                    return
                self.kept.add(subject)
                self.warnings.append(
                    f"{described(deployed)} was there first, so this stack will never revoke it. To take it "
                    f"over, set `adopt: true` where {grant.because[0]}."
                )

    def tool(self, tool: Tool, estate: Estate) -> None:
        subject = subject_of(tool)
        recorded = subject in self.earlier
        if tool.hand_over:
            self.kept.add(subject)
        elif recorded and subject not in self._kept_before:
            self._still_adopted(subject, tool.adopt)
            self._key(tool, json.loads(self.earlier.outputs(subject)["body"]), estate)
        elif self.earlier.seen:
            self.making |= {} if recorded else {subject: None}
            listed = estate[ask.tools(tool.app) if tool.collection == "tools" else ask.toolsets(tool.app)]
            live = next((each for each in listed if last_segment(each["name"]) == tool.id), None)
            namesake = next((each for each in listed if each.get("displayName") == tool.display_name), None)
            if live and subject not in self.earlier.ledger.making:
                self._found(tool, dict(live), estate)
            elif namesake and not live:
                cause = f"{tool.app} already has a tool named {quoted(tool.display_name)}."
                fix = (
                    f"To take it over or to keep it, write `tool: {{id: {last_segment(namesake['name'])}}}` "
                    "and `adopt: true` on the call. To leave it, choose another `tool.name`."
                )
                self.problems.append(Problem(None, cause, fix))

    def agents(self, tool: Tool, estate: Estate) -> None:
        """Only a warning, since the user's own program may be about to create the agent."""
        if new := [key for key in tool.agents if f"{tool.app}/agents/{key}" not in self._attached]:
            live = estate.found(ask.agents(tool.app)) or ()
            ids = {last_segment(each["name"]) for each in live}
            self.warnings += [
                f"{tool.app} has no agent {quoted(key)} to give {tool.display_name} to, so `up` will stop "
                f"there. {which_agent(key, live)}"
                for key in new
                if ids and key not in ids
            ]

    def _still_adopted(self, subject: str, adopt: bool) -> None:
        if subject in self._adopted_before or (adopt and self.earlier.was_there_first(subject)):
            self.adopted.add(subject)

    def _found(self, tool: Tool, live: Json, estate: Estate) -> None:
        if tool.adopt:
            self.adopted.add(subject_of(tool))
            self.making.pop(subject_of(tool), None)
        differing = differences(DeclaredTool(tool.body, tool.stated), live, by_id=estate.by_id)
        if differing and not tool.adopt:
            self.problems.append(taken(tool.name, live, differing))
        elif differing:
            self._key(tool, live, estate)
            wording = [
                f"Its {key} is now: {field_of(live, key)}"
                for key in ("name", "description")
                if key in differing
            ]
            self.warnings.append(
                " ".join([f"Adopting {tool.name} overwrites its {', '.join(differing)}.", *wording])
            )
        elif not tool.adopt:
            self.kept.add(subject := subject_of(tool))
            if self.making.pop(subject, False) is None:
                self.warnings.append(
                    f"{tool.name} was there first, so this stack will neither change nor delete it. To take "
                    "it over, set `adopt: true` on the call."
                )

    def _key(self, tool: Tool, before: Mapping[str, Any], estate: Estate) -> None:
        """A tool that works is not pointed at a key that does not."""
        version = key_version(tool.body)
        if not version or references(version) or version == estate.by_id(key_version(dict(before)) or ""):
            return
        if Resource("secret", *version.split("/")[1:4:2]) in self.absent:
            return  # it can get a value only once this run has made it, so the tool's own provider stops
        try:
            usable = (estate[ask.secret_version(version)] or {}).get("state") == "ENABLED"
        except UnreadableError:
            return  # whoever may not read it cannot tell
        self.problems += [] if usable else [unusable_key(tool.name, version)]
