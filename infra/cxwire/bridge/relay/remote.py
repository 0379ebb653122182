"""The remote agent: one send in its own dialect, then its task followed to the end."""

import asyncio
import json
import re
import uuid
from urllib.parse import quote, quote_plus

import httpx
from a2a.client.transports import ClientTransport, JsonRpcTransport, RestTransport
from a2a.compat.v0_3.jsonrpc_transport import CompatJsonRpcTransport
from a2a.compat.v0_3.rest_transport import CompatRestTransport
from a2a.types import AgentCard, GetTaskRequest, SendMessageRequest, SendMessageResponse, Task, TaskState
from google.protobuf.json_format import MessageToDict

from .credentials import Credential
from .failures import Failure, explained, not_a2a
from .network import Network
from .settings import Settings

_DIALECTS = {
    ("JSONRPC", "1.0"): JsonRpcTransport,
    ("JSONRPC", "0.3"): CompatJsonRpcTransport,
    ("HTTP+JSON", "1.0"): RestTransport,
    ("HTTP+JSON", "0.3"): CompatRestTransport,
}
_WORKING = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
_PASSING = {"REMOTE_DOWN", *(f"REMOTE_HTTP_{status}" for status in (429, 500, 502, 503, 504))}


class Remote:
    """The one destination. It keeps nothing between calls but its credential."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._host = settings, httpx.URL(settings.url).host
        http = httpx.AsyncClient(
            transport=_SignedIn(settings), headers={"A2A-Version": settings.version}, trust_env=False
        )
        dialect = _DIALECTS[settings.binding, settings.version]
        self._agent: ClientTransport = dialect(http, AgentCard(), settings.url.partition("?")[0])

    async def ask(self, request: SendMessageRequest) -> dict[str, object]:
        """The remote's message or task, as A2A 1.0 writes it in JSON."""
        request.tenant = self._settings.tenant
        request.configuration.return_immediately = False
        request.configuration.ClearField("task_push_notification_config")  # it names another destination
        state = "The message is not sent again; the remote may still act on it."
        try:
            async with asyncio.timeout(self._settings.timeout):
                reply = await self._agent.send_message(request)
                if reply.HasField("task") and reply.task.status.state in _WORKING:
                    state = f"Its task {reply.task.id[:100]} is still working."
                    reply = SendMessageResponse(task=await self._finished(reply.task))
            if reply.HasField("message"):  # Gemini Enterprise gives its messages no id
                reply.message.message_id = reply.message.message_id or str(uuid.uuid4())
            elif not reply.task.id:
                raise not_a2a(self._host)
            return MessageToDict(reply)
        except TimeoutError:
            late = f"{self._host} did not finish within {self._settings.timeout:g} s."
            raise Failure(504, "REMOTE_TOO_SLOW", f"{late} {state}") from None
        except Exception as error:
            raise explained(error, self._host) from None

    async def _finished(self, task: Task) -> Task:
        pause = 0.05
        while task.status.state in _WORKING:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 1)
            try:
                task = await self._agent.get_task(GetTaskRequest(id=task.id, tenant=self._settings.tenant))
            except Exception as error:
                if explained(error, self._host).reason not in _PASSING:  # unlike a send, safe to repeat
                    raise
        return task


class _SignedIn(httpx.AsyncBaseTransport):
    """Adds the credential below a2a-sdk, whose errors quote the request's URL."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._network = settings, Network(settings.endpoint)
        self._credential = Credential(settings, self._network)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        settings, secret = self._settings, await self._credential.value()
        query, headers = [settings.url.partition("?")[2], request.url.query.decode()], request.headers.copy()
        if settings.auth == "api_key" and settings.key_query:
            query.append(f"{settings.key_query}={quote(secret, safe='')}")
        elif settings.auth == "api_key":
            headers[settings.key_header] = secret
        elif secret:
            headers["Authorization"] = f"Bearer {secret}"
        url = request.url.copy_with(query="&".join(filter(None, query)).encode() or None)
        signed = httpx.Request(request.method, url, headers=headers, content=request.content)
        answer = await self._network.handle_async_request(signed)
        if answer.status_code in (401, 403):
            self._credential.forget()
        return httpx.Response(answer.status_code, content=_tidied(answer, secret))


def _tidied(answer: httpx.Response, secret: str) -> bytes:
    """The body, without the credential that an error may quote, or a time that a2a-sdk refuses."""
    try:
        body = json.loads(answer.content)
    except (ValueError, RecursionError):
        return b""
    match body:
        case (
            {"result": {"task": {"status": dict(status)}}}
            | {"result": {"status": dict(status)}}
            | {"task": {"status": dict(status)}}
            | {"status": dict(status)}
        ) if not re.search(r"T.*(Z|[+-]\d\d:\d\d)$", str(status.get("timestamp"))):
            status.pop("timestamp", None)  # many servers write it without a zone
    text = json.dumps(body)
    if secret and (answer.is_error or (isinstance(body, dict) and body.get("error"))):
        for spelling in (json.dumps(secret)[1:-1], quote(secret, safe=""), quote_plus(secret)):
            text = text.replace(spelling, "[credential]")
    return text.encode()
