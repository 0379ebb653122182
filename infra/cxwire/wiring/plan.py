"""The plan as JSON: sorted and byte-stable. Keys are added over time, and never removed."""

from dataclasses import asdict

from cxwire.wiring.gcloud import gcloud_command
from cxwire.wiring.iam import Grant
from cxwire.wiring.model import Connection, Tool, Watch, Wiring
from cxwire.wiring.targets import Json


def plan_json(wiring: Wiring) -> Json:
    return (
        {
            "stack": wiring.stack,
            "apis": [asdict(api) for api in wiring.apis],
            "grants": [grant_json(grant) for grant in wiring.grants if not grant.manual],
            "manual_grants": [
                grant_json(g) | {"command": gcloud_command(g)} for g in wiring.grants if g.manual
            ],
            "accounts": [account.email for account in wiring.accounts],
            "custom_roles": [
                {"name": r.name, "permissions": list(r.permissions)} for r in wiring.custom_roles
            ],
            "connections": [_connection(connection) for connection in wiring.connections],
            "cards": {target.name: target.ces_card() for target in wiring.remotes_with_cards},
            "tools": [_tool(tool) for tool in wiring.tools],
            "toolsets": [_tool(tool) | {"operations": tool.operations} for tool in wiring.toolsets],
            "origins": [
                {"project": project, "location": location, "origins": origins}
                for (project, location), origins in wiring.origins.items()
            ],
            "warnings": list(wiring.warnings),
        }
        | ({"pass_through": [*map(_tool, wiring.hand_offs)]} if wiring.hand_offs else {})
        | ({"alerts": [*map(_watch, wiring.watches)]} if wiring.watches else {})
    )


def _watch(watch: Watch) -> Json:
    return {
        "from": watch.source,
        "to": watch.target,
        "log": watch.log or None,
        "why_not": watch.why_not or None,
    }


def grant_json(grant: Grant) -> Json:
    return {
        "resource": grant.resource.full_name,
        "role": grant.role,
        "member": grant.member,
        "condition": grant.condition.body if grant.condition else None,
        "because": list(grant.because),
    }


def _tool(tool: Tool) -> Json:
    return {"app": tool.app, "id": tool.id, **tool.body, "agents": list(tool.agents)}


def _connection(connection: Connection) -> Json:
    return {
        "from": connection.source,
        "to": connection.target.name,
        "kind": connection.target.kind,
        "url": connection.target.send_url or None,
        "authentication": connection.auth.label,
        "stateful": connection.stateful,
        "sessions": connection.sessions,
        "sends": connection.sends and connection.sends.json,
    } | ({"bridge": connection.bridge.target.send_url} if connection.bridge else {})
