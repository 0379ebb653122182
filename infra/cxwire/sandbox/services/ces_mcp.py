"""CX Agent Studio as a client of an MCP server, over Streamable HTTP."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from itertools import count

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.services.ces_outbound import Answer, Outbound, ToolError

_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "ces", "version": "1"}}
_MAX_PAGES = 100


def list_tools(outbound: Outbound, server: Json) -> list[Json]:
    """A list is asked for with no bearer token."""
    authentication = server.get("apiAuthentication")
    if "bearerTokenConfig" in (authentication or ()):
        authentication = None
    with _connected(outbound, server, authentication) as ask:
        pages = [ask("tools/list", {})]
        while (cursor := pages[-1].get("nextCursor")) and len(pages) < _MAX_PAGES:
            pages.append(ask("tools/list", {"cursor": cursor}))
    return [tool for page in pages for tool in page["tools"]]


def call_tool(outbound: Outbound, server: Json, name: str, arguments: Json) -> object:
    with _connected(outbound, server, server.get("apiAuthentication")) as ask:
        result = ask("tools/call", {"name": name, "arguments": arguments})
    text = "".join(part.get("text", "") for part in result.get("content", ()))
    if result.get("isError"):
        raise ToolError(text)
    return result.get("structuredContent", text)


@contextlib.contextmanager
def _connected(
    outbound: Outbound, server: Json, authentication: Json | None
) -> Iterator[Callable[[str, Json], Json]]:
    url, ids = server["serverAddress"], count(1)
    headers = {  # one whose variable is empty is left out
        header: value
        for header, reference in server.get("customHeaders", {}).items()
        if (value := outbound.variable(reference))
    } | {"Accept": "application/json, text/event-stream"}

    def post(message: Json) -> Answer:
        return outbound.send("POST", url, authentication, headers=headers, json={"jsonrpc": "2.0", **message})

    def ask(method: str, params: Json) -> Json:
        answer = post({"id": (number := next(ids)), "method": method, "params": params})
        if session := answer.headers.get("Mcp-Session-Id"):
            headers["Mcp-Session-Id"] = session
        streamed = answer.headers.get("Content-Type", "").startswith("text/event-stream")
        texts = re.findall(r"^data: ?(\S.*)", answer.text, re.MULTILINE) if streamed else [answer.text]
        reply = [each for each in map(json.loads, texts) if each.get("id") == number][-1]
        if "error" in reply:
            raise ToolError(f"{method} failed at {url}: {reply['error']['message']}")
        return dict(reply["result"])

    headers["MCP-Protocol-Version"] = ask("initialize", _HELLO)["protocolVersion"]
    try:
        post({"method": "notifications/initialized"})
        yield ask
    finally:
        if "Mcp-Session-Id" in headers:
            with contextlib.suppress(ToolError):  # a server need not let its clients end a session
                outbound.send("DELETE", url, authentication, headers=headers)
