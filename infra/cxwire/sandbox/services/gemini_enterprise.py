"""Gemini Enterprise's A2A proxy. It speaks 0.3 only, and its agents repeat what they are told."""

import json
import re
import uuid
from collections.abc import Iterator

from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Json, digits, relative
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call, HttpReply
from cxwire.sandbox.services import registry
from cxwire.sandbox.services.ces_tools import require_fields

api = GoogleApi(
    name="discoveryengine", versions=("v1",), hosts=r"[-a-z0-9]+-discoveryengine\.googleapis\.com"
)

_METHODS = "projects.locations.collections.engines.assistants.agents.a2a.v1"
_ASSIST = "discoveryengine.assistants.assist"


def add_agent(
    cloud: Cloud, project: str, location: str, display_name: str, *, a2a: bool = True, name: str = ""
) -> str:
    """An agent of a Gemini Enterprise app, and its entry in the registry. Gives its URL."""
    parent, agent_id = f"projects/{project}/locations/{location}", digits(f"{cloud.serial()}", 19)
    assistant = f"{parent}/collections/default_collection/engines/app/assistants/default_assistant"
    name = name or f"{assistant}/agents/{agent_id}"
    url = (
        f"https://{'' if location == 'global' else f'{location}-'}{api.service}/v1/{cloud.numbered(name)}/a2a"
    )
    about = {"displayName": display_name, "description": f"{display_name} in the sandbox."}
    protocol = {
        "type": "A2A_AGENT",
        "protocolVersion": "0.3.0",
        "interfaces": [{"url": url, "protocolBinding": "HTTP_JSON"}],
    }
    cloud.add(f"//{api.service}/{name}", about | {"url": url, "a2a": a2a})
    entry = f"//{registry.api.service}/{parent}/agents/agentregistry-{agent_id}"
    cloud.add(entry, about | {"protocols": [protocol]} if a2a else about)
    return url


def array_stream(message: Json, field: str, **extra: object) -> HttpReply:
    """The message a word at a time, as Google's APIs stream: in one JSON array."""

    def chunks() -> Iterator[bytes]:
        for at, word in enumerate(re.findall(r"\s*\S+\s*", message[field][0]["text"])):
            event = {"message": message | extra | {field: [{"text": word}]}}
            yield f"{',' if at else '['}{json.dumps(event)}\n".encode()
        yield b"]"

    return HttpReply(body=chunks(), headers={"Content-Type": "application/json; charset=UTF-8"})


def _agent(call: Call) -> Json:
    agent = call.cloud.get(call.resource)
    if not f"https://{call.host}/{call.path}".startswith(f"{agent['url']}/"):
        raise Rejection("NOT_FOUND", "The URL must be the registry's, with its host and project number.")
    return agent


@api.method(f"{_METHODS}.getCard", _ASSIST)
def _card(call: Call) -> Json:
    agent = _agent(call)
    if not agent["a2a"]:
        raise Rejection("UNIMPLEMENTED", "GetAgentCard for this kind of agent is not yet supported.")
    return {
        "name": agent["displayName"],
        "description": agent["description"],
        "url": agent["url"],
        "capabilities": {},
        "defaultInputModes": ["text"],
        "defaultOutputModes": ["text"],
        "preferredTransport": "HTTP+JSON",
    }


def _send(call: Call) -> Json:
    agent, message = _agent(call), call.body.get("message", {})
    if not agent["a2a"]:
        raise invalid("Unsupported agent.")
    require_fields(message, "message", "messageId role content")
    if message["role"] != "ROLE_USER":
        raise invalid("Invalid value at 'message.role'.")
    sessions = call.cloud.numbered(relative(call.resource).partition("/assistants/")[0]) + "/sessions"
    session = message.get("contextId", f"{sessions}/{digits(str(call.cloud.serial()), 19)}")
    key = f"turns of {session}"
    if "contextId" in message and key not in call.cloud.hidden:
        raise invalid(f"The session '{session}' does not exist.")
    turn = call.cloud.hidden[key] = call.cloud.hidden.get(key, 0) + 1
    heard = "".join(part.get("text", "") for part in message["content"])
    text = f"[Stand-in for {agent['displayName']}, turn {turn}.] {heard}"
    return {"message": {"contextId": session, "role": "ROLE_AGENT", "content": [{"text": text}]}}


def _stream(call: Call) -> HttpReply:
    message = _send(call)["message"]
    metadata = {"sessionInfo": {"session": message["contextId"]}, "assistToken": uuid.uuid4().hex}
    return array_stream(message, "content", metadata=metadata)


api.method(f"{_METHODS}.message.send", _ASSIST)(_send)
api.method(f"{_METHODS}.message.stream", _ASSIST)(_stream)
