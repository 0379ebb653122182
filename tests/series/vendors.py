"""Two third parties that take any key, and speak A2A, MCP and a small REST API."""

import json

from cxwire.sandbox.emulator.messages import HttpReply

HOSTS = ("acme.example.com", "bolt.example.com")
ANSWER = "[Stand-in for a vendor.]"
ORDERS = {
    "openapi": "3.0.3",
    "info": {"title": "Orders", "version": "1"},
    "paths": {"/find": {"get": {"operationId": "find", "responses": {"200": {"description": "OK"}}}}},
}
_MCP_RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "serverInfo": {"name": "vendor", "version": "1"},
        "capabilities": {"tools": {}},
    },
    "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("find", "wipe")]},
    "tools/call": {"content": [{"type": "text", "text": ANSWER}]},
}


def vendors(request, proceed):
    """Answers a request to one of the `HOSTS`, and leaves any other to the emulator."""
    if request.host not in HOSTS:
        return proceed()
    if request.path.endswith("message:send"):
        return HttpReply.of(
            {"message": {"messageId": "1", "role": "ROLE_AGENT", "parts": [{"text": ANSWER}]}}
        )
    if not request.path.startswith("mcp"):
        return HttpReply.of({"answer": ANSWER})
    if request.method != "POST":
        return HttpReply(status=405)
    message = json.loads(request.data)
    if "id" not in message:
        return HttpReply(status=202)
    return HttpReply.of({"jsonrpc": "2.0", "id": message["id"], "result": _MCP_RESULTS[message["method"]]})
