"""The side that the app calls, as plain ASGI. Cloud Run has checked the caller."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from .calls import Call, Handler, Response
from .failures import Failure
from .mcp import McpBridge
from .remote import Remote
from .sender import Sender
from .settings import Settings


def _routes(settings: Settings) -> dict[str, dict[str, Handler]]:
    """The handlers, by path and method."""
    sender = Sender(settings)
    if settings.binding == "MCP":
        bridge = McpBridge(settings, sender)
        return {path: {"POST": bridge.post, "DELETE": bridge.delete} for path in ("/mcp", "/mcp/")}
    return {"/message:send": {"POST": Remote(settings, sender).ask}}


def application(settings: Settings) -> Callable[[Any, Any, Any], Awaitable[None]]:
    routes, large = _routes(settings), asyncio.Semaphore(1)

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        methods = routes.get(scope["path"], {})
        if handler := methods.get(scope["method"]):
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
            response = await _logged(handler, Call(headers, receive, large), settings.connection)
        else:  # not a call, and not logged: an MCP client asks for a stream as a matter of course
            message = f"This bridge takes only a POST to {' or '.join(routes)}."
            response = Response.of(Failure(405 if methods else 404, "NOT_SERVED", message))
        headers = {"content-type": "application/json", "content-length": str(len(response.content))}
        headers |= {"allow": ", ".join(methods)} if response.status == 405 else {}
        headers |= {name.lower(): value for name, value in response.headers.items()}
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": response.status, "headers": raw})
        await send({"type": "http.response.body", "body": response.content})

    return serve


async def _logged(handler: Handler, call: Call, connection: str) -> Response:
    began = time.monotonic()
    try:
        response = await handler(call)
    except Failure as failure:
        response = Response.of(failure)
    except Exception as error:  # its text, and so a traceback, may quote a message
        response = Response.of(Failure(500, "BRIDGE_ERROR", f"The bridge failed: {type(error).__name__}."))
    context = call.context_id
    is_id = isinstance(context, str) and re.fullmatch(r"[\w.:/=+-]+", context, re.ASCII)
    entry = {
        "severity": "INFO" if response.outcome == "ANSWERED" else "WARNING",
        "connection": connection,
        "outcome": response.outcome,
        "contextId": str(context)[:200] if is_id else "",
        "status": response.status,
        "milliseconds": round(1000 * (time.monotonic() - began)),
    }
    print(json.dumps(entry | ({"tool": call.tool} if call.tool else {})), flush=True)
    return response
