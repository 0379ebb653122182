"""Trials of OpenAPI and MCP toolsets."""

import hashlib
import json
import uuid

from cxwire.cloud.session import Json
from trials.run import CES, CODE_WORD, Run, trial
from trials.table import Outcome, verdict
from trials.topics.tools import ID_TOKEN


def _called(run: Run, settings: Json) -> tuple[Json, str]:
    """What the witness saw of a call of the toolset's operation `word`, and the answer."""
    name = f"extra_{uuid.uuid4().hex[:8]}"
    run.open_witness()
    with run.made("front", "toolsets", {"displayName": name} | settings, toolsetId=name) as toolset:
        url = f"{CES}/{run.site.app('front')}:executeTool"
        body = {"toolsetTool": {"toolset": toolset["name"], "toolId": "word"}, "args": {}}
        sent, answer = run.seen(lambda: run.session.request_once("POST", url, body).get("response"))
    return sent[-1], answer


def _openapi(run: Run, version: str, *parameters: Json, **settings: object) -> Json:
    operation = {
        "parameters": list(parameters),
        "operationId": "word",
        "description": "Says it.",
        "responses": {"200": {"description": "It."}},
    }
    document = {
        "openapi": version,
        "info": {"title": "Witness", "version": "1"},
        "servers": [{"url": run.site.witness}],
        "paths": {"/word": {"get": operation}},
    }
    return {"openApiToolset": {"openApiSchema": json.dumps(document), **settings}}


@trial
def anonymous_toolset(run: Run) -> Outcome:
    sent, answer = _called(run, _openapi(run, "3.0.0"))
    return verdict(sent["credential"] == "none", f"The credential: {sent['credential']}. {answer}")


@trial
def openapi_3_1(run: Run) -> Outcome:
    _, answer = _called(run, _openapi(run, "3.1.0", apiAuthentication=ID_TOKEN))
    return verdict(CODE_WORD in answer, answer)


@trial
def session_marker(run: Run) -> Outcome:
    header = {"name": "x-api-key", "in": "header", "schema": {"type": "string"}}
    sent, _ = _called(run, _openapi(run, "3.0.0", header | {"x-ces-session-context": "$context.location"}))
    filled = sent["key"] == hashlib.sha256(b"us").hexdigest()[:12]
    return verdict(filled, f"The marked header had the app's location: {filled}.")


@trial
def mcp_toolset(run: Run) -> Outcome:
    server = {"serverAddress": f"{run.site.witness}/mcp/", "apiAuthentication": ID_TOKEN}
    sent, answer = _called(run, {"mcpToolset": server})
    audience = sent.get("audience", "").rstrip("/")
    return verdict(CODE_WORD in answer and audience == run.site.witness, f"Audience {audience}. {answer}")


@trial
def mcp_listing(run: Run) -> Outcome:
    name = f"extra_{uuid.uuid4().hex[:8]}"
    server = {"serverAddress": f"{run.site.witness}/mcp/", "apiAuthentication": ID_TOKEN}
    run.open_witness()
    with run.made(
        "front", "toolsets", {"displayName": name, "mcpToolset": server}, toolsetId=name
    ) as toolset:
        url, raw = f"{CES}/{toolset['name']}:retrieveTools", {"bypassPersistenceConfig": True}
        run.session.request_once("POST", url, raw)  # so that a cache, if there is one, is filled
        sent, answer = run.seen(
            lambda: run.session.request_once("POST", url, raw)["tools"][0]["mcpTool"]["name"]
        )
    methods = [each["method"] for each in sent]
    holds = methods[:1] == ["initialize"] and "tools/list" in methods and "word" in answer
    return verdict(holds, f"It sent {', '.join(methods)}. {answer}")
