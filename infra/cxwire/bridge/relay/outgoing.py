"""What leaves for an agent: the A2A 1.0 request that the bridge builds from the app's."""

import uuid
from typing import Any

from .bodies import encode, parse
from .protocol import Json
from .settings import Settings

CONTEXT_KEY = "gecx_a2a_agent_context"
TOKEN_VARIABLE = "cxwire_token"
_CONTENT = {"text": str, "raw": str, "url": str, "data": object}


def outgoing(received: Any, settings: Settings) -> tuple[Json, object]:
    """The request to send, and the caller's token if it has one. Raises `ValueError` for a bad request."""
    message = _object(_object(received).get("message"))
    # Google's guide writes `content` where the protocol has `parts`.
    parts = message.get("parts") or message.get("content")
    if not (parts and isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise ValueError("no parts")
    metadata = _object(message.get("metadata"))
    given = metadata.get(CONTEXT_KEY)
    context = _object(parse(given) if given and isinstance(given, str) else given)
    variables = _object(context.get("variables"))
    has_token, token = TOKEN_VARIABLE in variables, variables.pop(TOKEN_VARIABLE, None)
    if settings.send == "task":
        return _task(message, parts, context, settings.inputs), token
    if has_token:
        metadata[CONTEXT_KEY] = encode(context).decode()
    return _conversation(received, message, parts), token


def _task(message: Json, parts: list[Json], context: Json, inputs: tuple[str, ...]) -> Json:
    """Each thing that leaves is named here, so a field that CES adds later stays behind."""
    task = next((part["text"] for part in parts if isinstance(part.get("text"), str)), None)
    if task is None:
        raise ValueError("no text")
    variables = _object(context.get("variables"))
    kept = {
        "variables": {name: variables[name] for name in inputs if name in variables},
        "sessionMetadata": {"closed": _object(context.get("sessionMetadata")).get("closed") is True},
    }
    ids = {key: message[key] for key in ("contextId", "taskId") if message.get(key)}
    if not all(isinstance(each, str) for each in ids.values()):
        raise ValueError("an id is not text")
    own = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": task}]}
    return {"message": own | ids | {"metadata": {CONTEXT_KEY: encode(kept).decode()}}}


def _conversation(received: Json, message: Json, parts: list[Json]) -> Json:
    """A2A's own fields, but none that names another destination or asks not to wait."""
    if not all(
        any(key in part and isinstance(part[key], kind) for key, kind in _CONTENT.items()) for part in parts
    ):
        raise ValueError("an empty part")
    fields = ("messageId", "role", "contextId", "taskId", "metadata", "extensions", "referenceTaskIds")
    sent = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER"} | _only(message, *fields)
    sent["parts"] = [_only(part, *_CONTENT, "filename", "mediaType", "metadata") for part in parts]
    configuration = _only(_object(received.get("configuration")), "acceptedOutputModes", "historyLength")
    return {"message": sent, "configuration": configuration} | _only(received, "metadata")


def _only(fields: Json, *keys: str) -> Json:
    return {key: fields[key] for key in keys if key in fields}


def _object(value: Any) -> Json:
    if value and not isinstance(value, dict):
        raise ValueError("not an object")
    return value or {}
