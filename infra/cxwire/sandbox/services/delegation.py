"""What CX Agent Studio does when an app calls an A2A tool, as Google's guide describes it.

It speaks 1.0 over HTTP+JSON whatever the tool's card says, since nothing else is known to work.
It shares no code with cxwire's own client, so that each is a check on the other.
"""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from cxwire.sandbox.emulator.cloud import Json, now
from cxwire.sandbox.emulator.errors import invalid
from cxwire.sandbox.services.ces_outbound import ToolCaller

_KEY = "gecx_a2a_agent_context"


@dataclass(frozen=True, kw_only=True)
class Delegated:
    """`result` is the tool's: the remote's own `message` or `task`, in whatever state it is."""

    result: Json
    state: str | None
    text: str
    context: str | None
    closed: bool


def delegate(
    outbound: ToolCaller, tool: Json, text: str, context: str | None, history: Sequence[Json] = ()
) -> Delegated:
    """Send `text` as the `remoteAgentTool` says, and update the variables with what comes back."""
    interface = tool["agentCard"]["supportedInterfaces"][0]
    known = {"current_date": now(), "_session": {"modality": "text"}} | outbound.variables
    sent = {
        remote: known[own] for remote, own in tool.get("inputVariableMapping", {}).items() if own in known
    }
    message = {
        "messageId": str(uuid.uuid4()),
        "role": "ROLE_USER",
        "parts": [{"text": text}],
        "metadata": write_context(sent, history=[each | {"role": each["role"].upper()} for each in history]),
    }
    url, body = interface["url"], {"message": message | {"contextId": context} if context else message}
    if tenant := interface.get("tenant"):
        url, body = f"{url}/{quote(tenant, safe='')}", body | {"tenant": tenant}
    authentication, headers = tool.get("apiAuthentication"), {"A2A-Version": "1.0"}
    if authentication is None:  # not anonymous: whatever the address, it gets the service agent's token
        headers |= outbound.as_service_agent
    answer = outbound.send("POST", f"{url}/message:send", authentication, headers=headers, json=body).json()

    kind = "message" if answer.get("message") else "task"
    reply = answer[kind]
    status = reply.get("status", {})
    holders = [reply, *reply.get("artifacts", ()), status.get("message", {})]
    said = "".join(_as_text(part) for holder in holders for part in holder.get("parts", ()))
    if not said and (last := reply.get("history", [{}])[-1:]) and last[0].get("role") == "ROLE_AGENT":
        said = "".join(map(_as_text, last[0].get("parts", ())))
    returned, closed = read_context(*holders)
    outputs = tool.get("outputVariableMapping", {})
    outbound.variables.update(
        {own: returned[remote] for remote, own in outputs.items() if remote in returned}
    )
    return Delegated(
        result={kind: reply},
        state=status.get("state"),
        text=said,
        context=reply.get("contextId"),
        closed=closed,
    )


def _as_text(part: Json) -> str:
    if "url" in part or "raw" in part:
        return f"[a file: {part.get('filename') or part.get('url') or 'no name'}]"
    return json.dumps(part["data"], ensure_ascii=False) if "data" in part else part.get("text", "")


def write_context(variables: Json, *, closed: bool = False, history: Sequence[Json] = ()) -> Json:
    context = {"variables": variables, "sessionMetadata": {"closed": closed}}
    return {_KEY: json.dumps(context | {"history": history} if history else context)}


def read_context(*holders: Json) -> tuple[Json, bool]:
    """The variables and whether the session is closed, from the last holder that has a context."""
    texts = [each["metadata"][_KEY] for each in holders if _KEY in each.get("metadata", ())]
    try:
        context = json.loads(texts[-1]) if texts else {}
        return dict(context.get("variables", {})), bool(context.get("sessionMetadata", {}).get("closed"))
    except (ValueError, TypeError, AttributeError):
        raise invalid(f"{_KEY} is not a serialized AgentContext.") from None
