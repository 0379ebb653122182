"""The lines that say where each app's data can go, and what is made of each."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from cxwire.commands.audit.exits import Exit, exits_in, exits_of
from cxwire.commands.audit.lines import Outbound, Verdict
from cxwire.commands.verify.inspection import Inspection
from cxwire.estate import DRAFT, Estate, UnreadableError, Use, served_versions, use_of
from cxwire.estate.bodies import bare_url
from cxwire.wiring import Connection, Tool
from cxwire.wiring.tool_fields import VARIANTS

_IN_DRAFT = "draft"


@dataclass
class Destinations:
    """`held` has the tools that rest on a held grant, and `waived` a reason for each subject."""

    at: Inspection
    held: Collection[Use]
    waived: Mapping[str, str]
    unknown: set[str]

    def lines(self, key: str) -> Iterator[Outbound]:
        wiring = self.at.wiring
        calls = {each.path: each for each in wiring.connections if each.source == key}
        tools = [tool for tool in (*wiring.tools, *wiring.toolsets) if tool.app_key == key]
        declared: dict[Exit, list[tuple[Exit, Connection]]] = {}
        for tool in tools:
            for each in exits_of(_use(tool.body, self.at.estate)):
                declared.setdefault(_route(each), []).append((each, calls[tool.path]))
        for found, served_by in self._exits(wiring.studio[key].name).items():
            alike = declared.get(_route(found), ())
            call = next((call for each, call in alike if {*found.variables} <= {*each.variables}), None)
            verdict = self._verdict(key, found, served_by, tools, declared=bool(call))
            for each in self._beyond(found, call) if call and call.bridge else [found]:
                yield Outbound(
                    app=key,
                    tool=found.tool,
                    type=each.type,
                    url=each.url,
                    auth=each.auth,
                    variables=each.variables,
                    via=None if each is found else found.url,
                    served_by=tuple(served_by),
                    verdict=verdict,
                )

    def _exits(self, app: str) -> dict[Exit, list[str]]:
        versions, found = {DRAFT: [_IN_DRAFT]}, dict[Exit, list[str]]()
        try:
            if self.at.version(app).app:
                for version, deployments in served_versions(self.at.estate, app).items():
                    versions.setdefault(version, []).extend(deployments)
            else:
                self.unknown.add(f"{app} was not found.")
        except UnreadableError as error:
            self.unknown.add(f"Could not read what {app} serves: {error.cause}")
        for version, served_by in versions.items():
            try:
                for each in exits_in(self.at.version(app, version)):
                    listed = found.setdefault(each, [])
                    listed += [name for name in served_by if name not in listed]
            except UnreadableError as error:
                what = "the draft" if version == DRAFT else f"version {version}"
                self.unknown.add(f"Could not read all of {what} of {app}: {error.cause}")
        return found

    def _beyond(self, hop: Exit, call: Connection) -> list[Exit]:
        """Where a bridge sends what it gets."""
        card = {"supportedInterfaces": [{"url": call.target.destination}]}
        use = _use(
            {"remoteAgentTool": {"agentCard": card, "apiAuthentication": call.auth.config or {}}},
            self.at.estate,
        )
        use = replace(use, variables=hop.variables)
        found = list(exits_of(use))
        return [replace(each, auth="none") for each in found] if call.auth.anonymous else found

    def _verdict(
        self, key: str, found: Exit, served_by: list[str], tools: list[Tool], *, declared: bool
    ) -> Verdict:
        sent = f"{', '.join(found.variables)} " if found.variables else ""
        credential = f" from {found.credential}" if found.credential else ""
        subject = (
            f"{key}: {found.tool} ({found.type}) sends {sent}to {found.url} with {found.auth}{credential}"
        )
        if declared:
            return Verdict(status="declared", subject=subject)
        if subject in self.waived:
            return Verdict(status="waived", subject=subject, waived=self.waived[subject])
        use = found.use
        ours = use and any(use.name.split("/")[6:] == [tool.collection, tool.id] for tool in tools)
        if _IN_DRAFT not in served_by:
            if ours or use in self.held:
                return Verdict(status="held", subject=subject)
            fix = f"The draft no longer has it. Run `{self.at.release(key)}`."
        elif ours:
            fix = f"The stack declares this tool otherwise. {self.at.redeploy}"
        elif use and use.type in VARIANTS:
            adopt = self.at.adopt(self.at.wiring.studio[key].name, use)
            fix = f"Declare it with `{adopt}`, or delete it in the console."
        else:
            fix = "A stack cannot declare this. Remove it in the console, or waive it."
        return Verdict(status="finding", subject=subject, fix=fix)


def _use(body: Any, estate: Estate) -> Use:
    return use_of(body, estate)


def _route(found: Exit) -> Exit:
    """What must be the same for a live tool to count as a declared one, whatever it is called."""
    return replace(found, tool="", url=bare_url(found.url).rstrip("/"), variables=())
