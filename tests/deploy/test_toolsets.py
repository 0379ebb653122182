"""OpenAPI and MCP toolsets, accounts and hosted callers: the real engine, and servers that others wrote."""

import json

import pytest
from fastapi import FastAPI
from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings

from tests.console import revoke_default_editor
from tests.harness import CES, project
from tests.sandbox.conformance import check_replies
from tests.servers import serving
from tests.stacks import APP, stack_text

pytestmark = pytest.mark.engine
STACK = """
apps:
  support:
    location: us
    calls:
      orders: &orders {agents: root-agent, operations: [get_order]}
      their_orders: *orders
      manuals: &manuals {agents: root-agent, operations: [search], tool: {headers: {X-User: user_id}}}
      their_manuals: *manuals
      research: {agents: root-agent, account: support-to-research, tool: {name: Ask research}}
remotes:
  orders: {kind: cloud_run, project: agents, region: us-central1, service: orders, openapi: orders.json}
  manuals: {kind: cloud_run, project: agents, region: us-central1, service: manuals, path: /mcp, mcp: true}
  their_orders:
    kind: external
    url: https://o.example.com
    openapi: orders.json
    auth: &key {kind: api_key, header: k, secret: key}
  their_manuals: {kind: external, url: "https://m.example.com/mcp", mcp: true, auth: *key}
  research: {kind: agent_engine, project: agents, region: us-central1, engine: 7, card: CARD}
  planner:
    kind: cloud_run
    project: agents
    region: us-central1
    service: planner
    deploy: {image: example.com/planner:1, calls: [orders]}
    card: CARD
secrets: {key: {source: pulumi}}
"""
SERVICES = "//run.googleapis.com/projects/acme-agents-dev/locations/us-central1/services"

orders, manuals = FastAPI(servers=[{"url": "https://elsewhere.example.com"}]), MCPServer("manuals")
orders.get("/orders/{number}", operation_id="get_order")(lambda number: {"shipped": number})
orders.delete("/orders/{number}", operation_id="cancel_order")(lambda number: {})


@manuals.tool()
def search(words: str) -> str:
    return f"found {words}"


def test_an_app_runs_real_operations_until_its_grants_are_gone(tmp_path):
    mcp_app = manuals.streamable_http_app(
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False)
    )
    files = {"stacks/dev.yaml": stack_text(STACK), "stacks/orders.json": json.dumps(orders.openapi())}
    with serving(orders) as api, serving(mcp_app, lifespan="on") as mcp:
        served = {"orders": api, "their_orders": api, "manuals": f"{mcp}/mcp", "their_manuals": f"{mcp}/mcp"}
        with project(tmp_path, files, served=served) as p:
            p.up()

            def execute(toolset, operation, **arguments):
                body = {
                    "toolsetTool": {"toolset": f"{APP}/toolsets/{toolset}", "toolId": operation},
                    "args": arguments,
                }
                return p.send("POST", f"{CES}/{APP}:executeTool", body | {"variables": {"user_id": "7"}})

            def answers():
                return [
                    *(
                        execute(each, "get_order", number="42").json()["response"]
                        for each in ("orders", "their_orders")
                    ),
                    *(
                        execute(each, "search", words="it").json()["response"]
                        for each in ("manuals", "their_manuals")
                    ),
                ]

            assert [each["output"] for each in answers()[:2]] == [{"shipped": "42"}] * 2
            assert all("found it" in str(each["output"]) for each in answers()[2:])
            assert execute("orders", "cancel_order", number="42").status_code == 404
            assert "elsewhere" not in json.dumps(p.call("GET", f"{CES}/{APP}/toolsets"))

            account = "serviceAccount:support-to-research@acme-support-dev.iam.gserviceaccount.com"
            assert {member for _, role, member, _ in p.grants() if role == "roles/aiplatform.user"} == {
                account
            }
            assert "Stand-in for research" in p.say(APP, "Ask research")
            planner = p.cloud.get(f"{SERVICES}/planner")["template"]
            assert (
                f"{SERVICES}/orders",
                "roles/run.invoker",
                f"serviceAccount:{planner['serviceAccount']}",
                None,
            ) in p.grants()
            assert "https://orders-271828182845.us-central1.run.app" in str(planner["containers"][0]["env"])

            p.run("pulumi preview --refresh --expect-no-changes --parallel=64")
            since = len(p.log)
            p.run("cxwire verify -s dev --probe")
            assert not [
                each
                for each in p.log[since:]
                if "orders/" in each.request.path and each.request.host.startswith(("o.", "orders-"))
            ]
            revoke_default_editor(p)
            p.run("cxwire audit -s dev --strict")
            assert "cancel_order" in p.run("cxwire call their_orders --list -s dev").stdout
            assert "found it" in p.run("cxwire call their_manuals search --arg words=it -s dev").stdout
            check_replies(p)

            for resource, role, member, _ in p.grants():
                if role in ("roles/run.invoker", "roles/secretmanager.secretAccessor"):
                    p.revoke(resource, role, member)
            p.restart_bridges()  # a running one remembers its key
            assert [list(each) for each in answers()] == [["error"]] * 4
