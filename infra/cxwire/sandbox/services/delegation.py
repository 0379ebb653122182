"""What CX Agent Studio does when an app calls an A2A tool, as Google's guide describes it.

It speaks 1.0 over HTTP+JSON whatever the tool's card says, since nothing else is known to work.
It shares no code with cxwire's own client, so that each is a check on the other.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from cxwire.sandbox.emulator.cloud import Json, now
from cxwire.sandbox.services.agent_context import read_context, write_context
from cxwire.sandbox.services.ces_outbound import Outbound, ToolError


@dataclass(frozen=True, kw_only=True)
class Delegated:
    text: str
    context: str | None
    closed: bool


def delegate(
    outbound: Outbound, tool: Json, text: str, context: str | None, history: Sequence[Json] = ()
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
        "metadata": write_context(sent, history=history),
    }
    url, body = interface["url"], {"message": message | {"contextId": context} if context else message}
    if tenant := interface.get("tenant"):
        url, body = f"{url}/{quote(tenant, safe='')}", body | {"tenant": tenant}
    authentication, headers = tool.get("apiAuthentication"), {"A2A-Version": "1.0"}
    if authentication is None:  # not anonymous: whatever the address, it gets the service agent's token
        headers |= outbound.as_service_agent
    answer = outbound.send("POST", f"{url}/message:send", authentication, headers=headers, json=body).json()

    reply = answer.get("message") or answer["task"]
    status = reply.get("status", {})
    holders = [reply, *reply.get("artifacts", ()), status.get("message", {})]
    said = "".join(part.get("text", "") for holder in holders for part in holder.get("parts", ()))
    if status.get("state") in ("TASK_STATE_FAILED", "TASK_STATE_REJECTED"):
        raise ToolError(f"{status['state']}: {said}")
    returned, closed = read_context(*holders)
    outputs = tool.get("outputVariableMapping", {})
    outbound.variables.update(
        {own: returned[remote] for remote, own in outputs.items() if remote in returned}
    )
    return Delegated(text=said, context=reply.get("contextId"), closed=closed)
