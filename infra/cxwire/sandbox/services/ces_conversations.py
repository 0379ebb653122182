"""An app's conversation history, with the spans of each turn, and its entries in Cloud Logging.

The shapes follow published recordings. Those of an MCP call, and of a failure before any answer, are guesses.
"""

import re
import time
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import unquote

from cxwire.sandbox.emulator.cloud import Json, now, relative
from cxwire.sandbox.emulator.collection import page
from cxwire.sandbox.emulator.errors import Rejection, invalid, status_for
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services import ces, logs
from cxwire.sandbox.services.ces_execution import McpToolError
from cxwire.sandbox.services.ces_outbound import ToolError

_TYPES = {"remoteAgentTool": "RemoteAgentTool", "mcpToolset": "McpTool"}
_MAX_TURNS = 100
_MAX_BODY = 4096


@dataclass
class ToolSpan:
    """It joins its turn's trace only once it has ended."""

    trace: "Trace"
    kind: str
    attributes: Json
    began: str = field(default_factory=now)
    clock: float = field(default_factory=time.monotonic)

    def end(self, response: Json, **more: str) -> None:
        attributes = self.attributes | {"response": response, **more}
        self.trace.spans.append(_span(self.kind, self.began, self.clock, attributes=attributes))

    def fail(self, error: ToolError) -> None:
        if isinstance(error, McpToolError):
            return self.end(error.result)
        code = "DEADLINE_EXCEEDED" if error.timeout else status_for(error.status)
        if not error.status:
            text = str(error)
        elif self.attributes["type"] == "RemoteAgentTool":
            detail = "UNREACHABLE_5xx" if error.status >= 500 else "ERROR_OTHER"
            text = f"A2A call failed with status: generic::{code}: {detail}. Body: {error.body[:_MAX_BODY]}"
        else:
            text = f"Request URL was unreachable - {error.body[:_MAX_BODY]}"
        return self.end({"status": "error", "errorCode": code, "error": text}, error=text)


@dataclass
class Trace:
    spans: list[Json] = field(default_factory=list)
    began: str = field(default_factory=now)
    clock: float = field(default_factory=time.monotonic)

    def begin(self, name: str, holder: Json, arguments: Json) -> ToolSpan:
        kind = next((each for key, each in _TYPES.items() if key in holder), "OpenApiTool")
        about = {"name": name, "type": kind, "args": arguments, "tool call id": f"adk-{uuid.uuid4()}"}
        return ToolSpan(
            self, "Async Tool" if holder.get("executionType") == "ASYNCHRONOUS" else "Tool", about
        )


def _span(name: str, began: str, clock: float, **more: object) -> Json:
    seconds = time.monotonic() - clock
    return {"name": name, "startTime": began, "endTime": now(), "duration": f"{seconds:.6f}s", **more}


def record_turn(call: Call, session_id: str, release: Json, messages: list[Json], trace: Trace) -> None:
    """The caller holds the lock. Logging is a setting of the app, not of the version that answers."""
    cloud, app = call.cloud, ces.app_of(call.resource)
    settings = cloud.resources.get(app, {}).get("loggingSettings", {})
    if settings.get("requiredRecordingConsent"):  # no client of the sandbox gives it
        return
    root = _span("root", trace.began, trace.clock, **({"childSpans": trace.spans} if trace.spans else {}))
    deployment = relative(call.resource) if "/deployments/" in call.resource else ""
    if settings.get("cloudLoggingSettings", {}).get("enableCloudLogging"):
        _, _, _, location, _, app_id = relative(app).split("/")
        labels = {"session_id": session_id, "app_id": app_id, "location_id": location}
        entry = {
            "labels": labels | {"deployment_id": deployment.rpartition("/")[2]},
            "jsonPayload": {
                "turnCompleted": True,
                "diagnosticInfo": {"messages": messages, "rootSpan": root},
            },
        }
        logs.write(cloud, call.project, "ces.googleapis.com%2Fresponses", entry)
    if not settings.get("conversationLoggingSettings", {}).get("disableConversationLogging"):
        name = f"{app}/conversations/{session_id}"
        new = {"name": cloud.numbered(relative(name)), "startTime": trace.began, "source": "LIVE"}
        served = {"deployment": deployment, "appVersion": release.get("appVersion")}
        kept = cloud.hidden.setdefault(name, new | {key: each for key, each in served.items() if each})
        turns = [*kept.get("turns", ())[1 - _MAX_TURNS :], {"messages": messages, "rootSpan": root}]
        kept |= {"turns": turns, "turnCount": len(turns), "endTime": now()}


@ces.api.method(f"{ces.APPS}.conversations.get", "ces.conversations.get")
def _get(call: Call) -> Json:
    if (found := call.cloud.hidden.get(unquote(call.resource))) is None:
        raise Rejection("NOT_FOUND", f"Resource '{relative(call.resource)}' was not found.")
    return dict(found)


@ces.api.method(f"{ces.APPS}.conversations.list", "ces.conversations.list")
def _list(call: Call) -> Json:
    """Without their turns, as clients of the real API find them."""
    call.cloud.get(call.resource)
    found = [
        each for name, each in call.cloud.hidden.items() if name.startswith(f"{call.resource}/conversations/")
    ]
    if wanted := call.query.get("filter"):
        if not (after := re.fullmatch(r'start_time > "([\dT:.-]+Z)"', wanted)):
            raise invalid('The sandbox filters only by start_time > "TIMESTAMP".')
        since = datetime.fromisoformat(after[1])
        found = [each for each in found if datetime.fromisoformat(each["startTime"]) > since]
    if source := call.query.get("sources"):
        found = [each for each in found if each.get("source") == source]
    listed = page(call, "conversations", found)
    brief = [{key: each[key] for key in each if key != "turns"} for each in listed.get("conversations", ())]
    return listed | ({"conversations": brief} if brief else {})
