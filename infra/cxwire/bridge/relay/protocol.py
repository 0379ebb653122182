"""A2A on plain JSON: writes a request in a remote's dialect, and reads any dialect's reply as A2A 1.0.

The bridge, `cxwire call` and the probe all use it, so it needs only the standard library. Text, data and
metadata are passed on as the same objects, so nothing large is copied and no number is rounded.
"""

import base64
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]
Request = tuple[str, str, Json | None]  # the method, the URL and the body

# In the order of their numbers, which protobuf's JSON may hold instead.
_STATES = (
    *("UNSPECIFIED", "SUBMITTED", "WORKING", "COMPLETED", "FAILED"),
    *("CANCELED", "INPUT_REQUIRED", "REJECTED", "AUTH_REQUIRED"),
)
_WORKING = ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING")
_WAITING = ("TASK_STATE_INPUT_REQUIRED", "TASK_STATE_AUTH_REQUIRED")
# A2A's errors: the number in JSON-RPC, and the HTTP and the gRPC status.
_ERRORS = {
    "TASK_NOT_FOUND": (-32001, 404, "NOT_FOUND"),
    "TASK_NOT_CANCELABLE": (-32002, 400, "FAILED_PRECONDITION"),
    "PUSH_NOTIFICATION_NOT_SUPPORTED": (-32003, 400, "FAILED_PRECONDITION"),
    "UNSUPPORTED_OPERATION": (-32004, 400, "FAILED_PRECONDITION"),
    "CONTENT_TYPE_NOT_SUPPORTED": (-32005, 400, "INVALID_ARGUMENT"),
    "INVALID_AGENT_RESPONSE": (-32006, 500, "INTERNAL"),
    "EXTENDED_AGENT_CARD_NOT_CONFIGURED": (-32007, 400, "FAILED_PRECONDITION"),
    "EXTENSION_SUPPORT_REQUIRED": (-32008, 400, "FAILED_PRECONDITION"),
    "VERSION_NOT_SUPPORTED": (-32009, 400, "FAILED_PRECONDITION"),
    "INVALID_REQUEST": (-32600, 400, "INVALID_ARGUMENT"),
    "METHOD_NOT_FOUND": (-32601, 404, "NOT_FOUND"),
    "INVALID_PARAMS": (-32602, 400, "INVALID_ARGUMENT"),
    "INTERNAL_ERROR": (-32603, 500, "INTERNAL"),
}
OTHER_ERROR = "REMOTE_ERROR"
# 0.3 takes only an object as data. a2a-sdk puts any other value under `value`, and sets this in the metadata.
_BOXED = "data_part_compat"


class NotA2A(ValueError):
    """A body that is no A2A reply. The message says why, and quotes nothing of the body."""


class RemoteError(Exception):
    """An error that the remote reported. `message` is in the remote's words, and may repeat a credential.

    One of A2A's errors has A2A's `reason`, HTTP `code` and gRPC `status`. Any other is a 502, `OTHER_ERROR`.
    """

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(reason)
        self.code, self.reason, self.message = code, reason, message
        self.status = _ERRORS[reason][2] if reason in _ERRORS else "UNAVAILABLE"


@dataclass(frozen=True)
class Dialect:
    """How a remote is spoken to: `JSONRPC` or `HTTP+JSON`, in `1.0` or `0.3`. Only 1.0 has tenants."""

    binding: str = "HTTP+JSON"
    version: str = "1.0"
    tenant: str = ""

    @property
    def headers(self) -> dict[str, str]:
        """The version header. A2A 0.3 has none."""
        return {"A2A-Version": self.version} if self.version == "1.0" else {}

    def send(self, url: str, request: Json, *, stream: bool = False) -> Request:
        """The HTTP request for a `SendMessageRequest`, which is given as A2A 1.0 JSON."""
        if self.version == "1.0":
            params = _present(request | {"tenant": self.tenant or None})
            method = "SendStreamingMessage" if stream else "SendMessage"
        else:
            params, method = self._request_0_3(request), "message/stream" if stream else "message/send"
        if self.binding == "JSONRPC":
            return _rpc(url, method, params)
        return "POST", self._below(url, "message:stream" if stream else "message:send"), params

    def get_task(self, url: str, task_id: str) -> Request:
        """The HTTP request that asks for a task as it is now."""
        if self.binding != "JSONRPC":
            return "GET", self._below(url, f"tasks/{quote(task_id, safe='')}"), None
        if self.version == "1.0":
            return _rpc(url, "GetTask", _present({"id": task_id, "tenant": self.tenant or None}))
        return _rpc(url, "tasks/get", {"id": task_id})

    def _below(self, url: str, path: str) -> str:
        base, mark, query = url.partition("?")
        base = base.rstrip("/")
        if self.version != "1.0":
            base = base.removesuffix("/v1") + "/v1"
        elif self.tenant:
            base += f"/{quote(self.tenant, safe='')}"
        return f"{base}/{path}{mark}{query}"

    def _request_0_3(self, request: Json) -> Json:
        message, given = dict(request["message"]), request.get("configuration") or {}
        parts = [self._part_0_3(part) for part in message.pop("parts")]
        if self.binding == "JSONRPC":
            role = "agent" if message.get("role") == "ROLE_AGENT" else "user"
            message |= {"kind": "message", "role": role, "parts": parts}
        else:
            message = _present(message | {"content": parts, "referenceTaskIds": None})
        configuration = {key: given[key] for key in ("acceptedOutputModes", "historyLength") if key in given}
        configuration["blocking"] = not given.get("returnImmediately")  # only 1.0 waits unasked
        return _present(
            {"message": message, "configuration": configuration, "metadata": request.get("metadata")}
        )

    def _part_0_3(self, part: Json) -> Json:
        is_rpc, metadata = self.binding == "JSONRPC", part.get("metadata")
        if "text" in part:
            kind, value = "text", part["text"]
        elif "data" in part:
            kind, value = "data", part["data"]
            if not isinstance(value, dict):
                value, metadata = {"value": value}, (metadata or {}) | {_BOXED: True}
            value = value if is_rpc else {"data": value}
        else:
            url, raw = part.get("url"), part.get("raw")
            # Over HTTP+JSON, a2a-sdk's 0.3 encodes the base64 a second time.
            twice = raw and not is_rpc and base64.b64encode(raw.encode()).decode()
            file = (
                {"uri": url, "bytes": raw} if is_rpc else {"fileWithUri": url, "fileWithBytes": twice or raw}
            )
            file |= {"name": part.get("filename"), "mimeType": part.get("mediaType")}
            kind, value = "file", _present(file)
        return _present({"kind": kind if is_rpc else None, kind: value, "metadata": metadata})


def _rpc(url: str, method: str, params: Json) -> Request:
    return "POST", url, {"jsonrpc": "2.0", "id": str(uuid.uuid4()), "method": method, "params": params}


def read_reply(body: Any, dialect: Dialect | None = None) -> Json:
    """The answer to a send or to `get_task`, as `{"message": ...}` or `{"task": ...}`.

    Raises `RemoteError` or `NotA2A`. Servers mix the dialects, so `dialect` decides only what the body cannot
    show: HTTP+JSON 0.3 has a part's data one level deeper.
    """
    event = read_event(body[0] if isinstance(body, list) and len(body) == 1 else body, dialect)
    if update := event.get("statusUpdate"):  # the end of a stream, in place of the task
        return read_event({"task": update})
    if not event.keys() & {"message", "task"}:
        raise NotA2A("it is neither a message nor a task")
    return event


def read_event(body: Any, dialect: Dialect | None = None) -> Json:
    """One event of a stream: a reply, `statusUpdate` or `artifactUpdate`. Empty if it is none of these."""
    if not isinstance(body, dict):
        raise NotA2A("it is not a JSON object")
    if body.get("error"):
        raise read_error(body)
    body = _fields(body.get("result", body))
    nested = dialect is not None and (dialect.binding, dialect.version) == ("HTTP+JSON", "0.3")
    # Which wrapper a server uses, if any, says little: what is inside decides.
    wrappers = ("task", "statusUpdate", "artifactUpdate", "message", "msg")
    wrapper = next((key for key in wrappers if isinstance(body.get(key), dict)), None)
    if isinstance(body.get("status"), dict):
        wrapper = None
    item = _fields(body[wrapper]) if wrapper else body
    about = _texts(item, "taskId", "contextId") | _extras(item)
    if "artifact" in item:
        flags = {key: True for key in ("append", "lastChunk") if item.get(key) is True}
        return {"artifactUpdate": about | flags | {"artifact": _artifact(item["artifact"], nested)}}
    has_status = isinstance(item.get("status"), dict)
    if wrapper == "statusUpdate" or (has_status and not wrapper and "taskId" in item and "id" not in item):
        return {"statusUpdate": about | {"status": _status(item.get("status"), nested)}}
    if (
        has_status
        or "artifacts" in item
        or ("id" in item and (wrapper == "task" or item.get("kind") == "task"))
    ):
        return {"task": _task(item, nested)}
    if isinstance(item.get("parts", item.get("content")), list) or (
        wrapper and item.keys() & {"messageId", "role", "content", "parts", "contextId"}
    ):
        return {"message": _message(item, nested)}
    return {}


def is_working(reply: Json) -> bool:
    """Whether what `read_reply` gave is a task whose answer is still to come."""
    return "task" in reply and reply["task"]["status"]["state"] in _WORKING


def read_error(body: Any) -> RemoteError:
    """The error in the JSON of a refusal, however the server writes it. Its message may be empty."""
    if isinstance(body, list) and body:  # a refused stream is an array of one error
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return RemoteError(502, OTHER_ERROR, str(body.get("error_description", error)) if error else "")
    message = str(error.get("message") or error.get("detail") or error.get("title") or "")
    details = _listed(error.get("details") or error.get("data"))
    # A problem document names the error in the last part of its `type`; A2A 0.3 only in its message.
    given = [
        *(each.get("reason") for each in (*details, error) if isinstance(each, dict)),
        str(error.get("type")).rpartition("/")[2],
        message[:100],
    ]
    names = {_letters(name).removesuffix("ERROR"): name for name in _ERRORS}
    named = (names.get(_letters(str(each)).removesuffix("ERROR")) for each in given)
    numbered = (name for name, (number, _, _) in _ERRORS.items() if number == error.get("code"))
    reason = next(filter(None, named), None) or next(numbered, None)
    return RemoteError(_ERRORS[reason][1] if reason else 502, reason or OTHER_ERROR, message)


def _task(item: Json, nested: bool) -> Json:
    status = _status(item.get("status"), nested)
    task_id = _text(item.get("id", item.get("taskId")))
    if status["state"] in _WORKING and not (task_id or "").strip("."):  # dots would be a step in a URL
        raise NotA2A("its task is not finished, and has no id to ask for it by")
    if not task_id and status["state"] not in _WAITING:  # nobody will send this id back
        task_id = str(uuid.uuid4())
    artifacts = [
        {"artifactId": f"artifact-{at}"} | _artifact(each, nested)
        for at, each in enumerate(_listed(item.get("artifacts")), 1)
    ]
    history = [_message(each, nested) for each in _listed(item.get("history")) if isinstance(each, dict)]
    task = {"id": task_id, "status": status, "artifacts": artifacts, "history": history}
    return {key: value for key, value in task.items() if value} | _texts(item, "contextId") | _extras(item)


def _status(raw: Any, nested: bool) -> Json:
    item = _fields(raw) if isinstance(raw, dict) else {"state": raw or 0}
    status: Json = {"state": _state(item.get("state", 0))}
    if said := item.get("message", item.get("update")):
        status["message"] = _message(said if isinstance(said, dict) else {"parts": said}, nested)
    time = str(item.get("timestamp"))
    if re.fullmatch(r"[1-8]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)", time):
        with suppress(ValueError):  # many servers write no zone, and a time is not worth the answer
            datetime.fromisoformat(time)
            status["timestamp"] = time
    return status


def _state(raw: Any) -> str:
    said = _letters(str(raw)).removeprefix("TASKSTATE")
    said = {"CANCELLED": "CANCELED", "UNKNOWN": "UNSPECIFIED"}.get(said, said)
    for number, name in enumerate(_STATES):
        if said == _letters(name) or str(raw) == str(number):
            return f"TASK_STATE_{name}"
    raise NotA2A("its task is in a state that A2A does not have")  # which may be a failure


def _message(raw: Json, nested: bool) -> Json:
    item = _fields(raw)
    is_users = str(item.get("role")).upper() in ("ROLE_USER", "USER", "1")
    return {
        "messageId": _text(item.get("messageId")) or str(uuid.uuid4()),
        "role": "ROLE_USER" if is_users else "ROLE_AGENT",
        "parts": _parts(item, nested),
        **_texts(item, "contextId", "taskId"),
        **_extras(item, "extensions", "referenceTaskIds"),
    }


def _artifact(raw: Any, nested: bool) -> Json:
    item = _fields(raw)
    named = _texts(item, "artifactId", "name", "description")
    return named | {"parts": _parts(item, nested)} | _extras(item, "extensions")


def _parts(item: Json, nested: bool) -> list[Json]:
    given = _listed(item.get("parts") or item.get("content") or item.get("text"))
    return [part for each in given if each is not None and (part := _part(each, nested))]


def _part(raw: Any, nested: bool) -> Json:
    """A part, or nothing if it is empty. A kind that A2A lacks becomes data, so that it is not lost."""
    if not isinstance(raw, dict):
        return {"text": _text(raw)} if isinstance(raw, str) else {"data": raw}
    item = _fields(raw["root"] if isinstance(raw.get("root"), dict) else raw)  # pydantic's wrapper
    nested = nested and "kind" not in item
    if isinstance(item.get("file"), dict):
        file = _fields(item["file"])
        item |= _present(
            {
                "url": file.get("uri", file.get("fileWithUri")),
                "raw": file.get("bytes", _encoded_once(file.get("fileWithBytes"))),
                "filename": file.get("name"),
                "mediaType": file.get("mimeType"),
            }
        )
    about = _texts(item, "filename", "mediaType") | _extras(item)
    # Servers that write every field leave the unused ones empty.
    if content := _texts(item, "text") or _texts(item, "url") or _texts(item, "raw"):
        if "raw" in content and _decoded(content["raw"]) is None:
            raise NotA2A("a file in it is not base64")
        return content | about
    if "data" in item:
        data = item["data"]
        if nested and isinstance(data, dict) and data.keys() == {"data"}:
            data = data["data"]
        if about.get("metadata", {}).get(_BOXED) and isinstance(data, dict) and "value" in data:
            rest = {key: value for key, value in about["metadata"].items() if key != _BOXED}
            data, about = data["value"], _present(about | {"metadata": rest or None})
        return {"data": data} | about
    if empty := next((key for key in ("text", "raw") if item.get(key) == ""), None):
        return {empty: ""} | about
    return {"data": raw} if item.keys() - {"kind", "type", "metadata", *about} else {}


def _encoded_once(raw: Any) -> Any:
    """a2a-sdk's 0.3 encodes a file's base64 a second time over HTTP+JSON. Other servers do not."""
    inner = _decoded(raw) if isinstance(raw, str) else None
    if inner and not len(inner) % 4 and re.fullmatch(rb"[A-Za-z0-9+/]+={0,2}", inner):
        return inner.decode()
    return raw


def _decoded(text: str) -> bytes | None:
    try:
        return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
    except ValueError:
        return None


def _fields(raw: Any) -> Json:
    """An object's own fields, with their keys in camel case. A null is a key left out."""
    if not isinstance(raw, dict):
        raise NotA2A("it has another value where A2A has an object")
    return {re.sub("_([a-z])", lambda at: at[1].upper(), key): value for key, value in _present(raw).items()}


def _present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _listed(raw: Any) -> list[Any]:
    return raw if isinstance(raw, list) else [raw] if raw else []


def _text(raw: Any) -> str | None:
    if not isinstance(raw, str):
        return str(raw) if type(raw) in (int, float) else None
    # Half of a surrogate pair, as JavaScript leaves when it cuts a string, is not valid in protobuf.
    return raw if raw.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", raw)


def _texts(item: Json, *keys: str) -> Json:
    return {key: text for key in keys if (text := _text(item.get(key)))}


def _extras(item: Json, *lists: str) -> Json:
    """The metadata, and those of `lists` that hold text."""
    extras: Json = {key: [*filter(None, map(_text, _listed(item.get(key))))] for key in lists}
    if isinstance(item.get("metadata"), dict):
        extras["metadata"] = item["metadata"]
    return {key: value for key, value in extras.items() if value}


def _letters(name: str) -> str:
    return re.sub("[^A-Z]", "", name.upper())
