"""The custom headers that an app sends to an MCP server."""

import json

from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings

from tests.console import ID_TOKEN, mcp
from tests.servers import serving
from tests.wired import APP, CES, STACK, wired

REMOTE = '  manuals: {kind: external, url: "https://m.example.com/mcp", mcp: true, auth: {kind: id_token}}\n'


def test_a_header_goes_with_listings_and_calls_unless_its_variable_is_empty(tmp_path):
    server, sent = MCPServer("manuals"), []
    server.tool(name="search")(lambda: "found")
    app = server.streamable_http_app(
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False)
    )

    async def recording(scope, receive, send):
        if scope["type"] == "http":
            sent.append(
                {name.decode(): value.decode() for name, value in scope["headers"] if b"x-v-" in name}
            )
        await app(scope, receive, send)

    variables = {"user": "kim", "count": 0, "blank": "", "null": None}
    headers = {f"x-v-{name}": f"$context.variables.{name}" for name in (*variables, "unset")}
    text = STACK.replace("secrets:\n", f"{REMOTE}secrets:\n")
    with (
        serving(recording, lifespan="on") as url,
        wired(tmp_path, text=text, served={"manuals": f"{url}/mcp"}) as google,
    ):
        body = mcp("manuals", "https://m.example.com/mcp", ID_TOKEN, customHeaders=headers)
        toolset = google.call("POST", f"{CES}/{APP}/toolsets", body, toolsetId="manuals")["name"]
        attached = {"toolsets": [{"toolset": toolset}]}
        google.call("PATCH", f"{CES}/{APP}/agents/root-agent", attached, updateMask="toolsets")
        answer = google.say(APP, "manuals_search", **variables)
    assert "manuals_search answered" in answer and "found" in answer
    assert {json.dumps(each) for each in sent} == {'{"x-v-user": "kim", "x-v-count": "0"}'}
