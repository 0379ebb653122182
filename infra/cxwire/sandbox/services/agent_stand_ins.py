"""Who answers for a remote once its front has admitted the caller: the user's server, or a stand-in."""

import json
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from cxwire.sandbox.emulator.cloud import Cloud, Json
from cxwire.sandbox.emulator.errors import invalid
from cxwire.sandbox.emulator.messages import HttpReply, Request
from cxwire.sandbox.services.forwarding import forward

CARD_PATH = ".well-known/agent-card.json"


def stand_ins(cloud: Cloud) -> dict[str, Json]:
    """Every remote that a stack has named, by its place and, after a space, its path.

    A place is a service's or an engine's name, or else a URL. Each remote has a `card` whose name is its
    key and a `path`, and may have a `protocol` other than A2A, `operations`, a `domain` and an `auth`.
    """
    known: dict[str, Json] = cloud.hidden.setdefault("remote agents", {})
    return known


def register(cloud: Cloud, place: str, remote: Json) -> None:
    """Records a remote's stand-in. It still accepts earlier credentials, as a real third party would."""
    key = f"{place} {remote['path']}" if place.startswith("//") and remote["path"] else place
    before = stand_ins(cloud).pop(key, {})
    earlier = [each for each in accepted(before) if each != remote.get("auth")]
    stand_ins(cloud)[key] = remote | ({"earlier": earlier} if earlier else {})


def accepted(remote: Json) -> list[Json]:
    return [*([remote["auth"]] if "auth" in remote else []), *remote.get("earlier", ())]


def at(cloud: Cloud, *places: str) -> list[Json]:
    return [remote for key, remote in stand_ins(cloud).items() if key.partition(" ")[0] in places]


def serving(remotes: Iterable[Json], path: str) -> Json | None:
    """The one with the longest path that `path` is below. Any of them has a card."""
    found = [each for each in remotes if f"/{path}/".startswith(f"{each['path']}/") or path == CARD_PATH]
    return max(reversed(found), key=lambda each: len(each["path"]), default=None)


def answer(request: Request, remote: Json, path: str) -> HttpReply:
    name, protocol = remote["card"]["name"], remote.get("protocol", "a2a")
    below = path if path == CARD_PATH else f"/{path}".removeprefix(remote["path"]).lstrip("/")
    base = request.cloud.served.get(name)
    if protocol == "mcp":
        return _served_mcp(request, base) if base else _mcp(request, remote)
    if protocol == "openapi" and not base:
        heard = {"method": request.method, "path": f"/{below}", "body": request.data.decode(errors="replace")}
        return HttpReply.of({"standIn": name, **heard})
    if not base:
        from cxwire.sandbox.services.echo_agent import echo_url  # a2a-sdk takes a second to import

        base = echo_url(remote["card"])
    return forward(request, f"{base.rstrip('/')}/{quote(below, safe='/:@')}" if below else base)


def _served_mcp(request: Request, base: str) -> HttpReply:
    """Servers differ on the last slash of their address, and redirect to their own spelling."""
    url = base if urlsplit(base).path else f"{base}/{request.path}"
    reply = forward(request, url)
    moved = reply.headers.get("Location", "").partition("?")[0]
    return forward(request, moved) if reply.status == 307 and moved.rstrip("/") == url.rstrip("/") else reply


def _mcp(request: Request, remote: Json) -> HttpReply:
    """A stateless MCP server, whose tools repeat their arguments."""
    if request.method != "POST":
        return HttpReply(status=405)
    try:
        message = dict(json.loads(request.data))
        params = dict(message.get("params") or {})
    except (ValueError, TypeError):
        raise invalid("The request is not JSON-RPC.") from None
    if "id" not in message:
        return HttpReply(status=202)
    name, tools = remote["card"]["name"], remote.get("operations") or ["echo"]
    result: Json
    match message.get("method"):
        case "initialize":
            about = {"serverInfo": {"name": name, "version": "1"}, "capabilities": {"tools": {}}}
            result = about | {"protocolVersion": "2025-06-18"}
        case "tools/list":
            result = {"tools": [{"name": each, "inputSchema": {"type": "object"}} for each in tools]}
        case "tools/call" if params.get("name") in tools:
            text = f"[Stand-in for {name}.] {params['name']} {json.dumps(params.get('arguments', {}))}"
            result = {"content": [{"type": "text", "text": text}]}
        case _:
            error = {"code": -32601, "message": "The stand-in has no such method or tool."}
            return HttpReply.of({"jsonrpc": "2.0", "id": message["id"], "error": error})
    return HttpReply.of({"jsonrpc": "2.0", "id": message["id"], "result": result})
