"""A stand-in third party. It answers in any dialect, and describes its latest requests at /seen.

It is public for a while, so it keeps no credential and no message: only their kind, shape or digest.
"""

import base64
import hashlib
import json
import os
import time
import uuid
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

CONTEXT = "gecx_a2a_agent_context"
ANSWER = "The code word is marmalade."
SLOW_SECONDS = 3
_seen: deque[dict[str, Any]] = deque(maxlen=100)


def credential(header: str) -> dict[str, str]:
    scheme, _, token = header.partition(" ")
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return {"credential": "ID token", "audience": claims["aud"], "email": claims.get("email", "")}
    except (ValueError, LookupError, TypeError):
        return {"credential": {"": "none", "Bearer": "opaque token", "Basic": "Basic"}.get(scheme, "other")}


def context_of(message: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(message["metadata"][CONTEXT]))
    except (ValueError, LookupError, TypeError):
        return {}


def a2a(path: str, body: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
    back = {"variables": {"theirs_out": "returned"}, "sessionMetadata": {"closed": False}}
    reply = {
        "messageId": str(uuid.uuid4()),
        "contextId": message.get("contextId") or f"witness-{uuid.uuid4()}",
        "role": "ROLE_AGENT",
        "metadata": {CONTEXT: json.dumps(back)},
    }
    if path.startswith("/failing/"):
        said = reply | {"parts": [{"text": ANSWER}, {"data": {"word": "marmalade"}}]}
        status = {"state": "TASK_STATE_FAILED", "message": said}
        return {"task": {"id": str(uuid.uuid4()), "contextId": reply["contextId"], "status": status}}
    if path.startswith("/slow/"):
        time.sleep(SLOW_SECONDS)
    if body.get("method") == "message/send":
        return reply | {"kind": "message", "role": "agent", "parts": [{"kind": "text", "text": ANSWER}]}
    return {"message": reply | {"content" if "content" in message else "parts": [{"text": ANSWER}]}}


def answer(path: str, body: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
    match body.get("method"):
        case "initialize":
            server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "witness", "version": "1"}}
            return server | {"protocolVersion": body["params"]["protocolVersion"]}
        case "tools/list":
            return {"tools": [{"name": "word", "description": "Says it.", "inputSchema": {"type": "object"}}]}
        case "tools/call":
            return {"content": [{"type": "text", "text": ANSWER}]}
    if path == "/token":
        return {"access_token": "issued", "token_type": "Bearer", "expires_in": 1}
    return a2a(path, body, message) if message else {"word": ANSWER}


class Witness(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/seen":
            self.send(200, {"seen": list(_seen)})
        elif self.path.startswith("/mcp"):
            self.send(405, {})
        else:
            self.do_POST()

    def do_POST(self) -> None:
        path = self.path.partition("?")[0][:100]
        text = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), 2**20)).decode(
            errors="replace"
        )
        body = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        message = body.get("params", body).get("message", {})
        context, key = context_of(message), self.headers.get("x-api-key")
        _seen.append(
            credential(self.headers.get("Authorization", ""))
            | {
                "id": str(uuid.uuid4()),
                "path": path,
                "method": body.get("method", ""),
                "version": self.headers.get("A2A-Version", ""),
                "fields": sorted(message or body),
                "key": hashlib.sha256(key.encode()).hexdigest()[:12] if key else "",
                "context": sorted(context),
                "variables": sorted(context.get("variables") or {}),
                "turns": len(context.get("history") or ()),
                "continues": str(message.get("contextId", "")).startswith("witness-"),
            }
        )
        if "jsonrpc" not in body:
            self.send(200, answer(path, body, message))
        elif "id" in body:
            self.send(200, {"jsonrpc": "2.0", "id": body["id"], "result": answer(path, body, message)})
        else:
            self.send(202, None)

    def send(self, status: int, body: object) -> None:
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        """A URL can hold a key."""


if __name__ == "__main__":
    ThreadingHTTPServer((os.environ.get("HOST", "0.0.0.0"), int(os.environ["PORT"])), Witness).serve_forever()
