"""Running an app's tools: `:executeTool` and `:retrieveTools`, and what a session does likewise."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from itertools import count

from cxwire.sandbox.emulator.cloud import Json, relative
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services import ces
from cxwire.sandbox.services.ces_openapi import operations
from cxwire.sandbox.services.ces_outbound import ToolAnswer, ToolCaller, ToolError
from cxwire.sandbox.services.delegation import delegate

RUNNABLE = ("remoteAgentTool", "openApiTool", "openApiToolset", "mcpToolset")
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "ces", "version": "1"}}
_MAX_PAGES = 100


class McpToolError(ToolError):
    """A result that the server marked as an error."""

    def __init__(self, message: str, result: Json) -> None:
        super().__init__(message)
        self.result = result


@contextlib.contextmanager
def remote_failures() -> Iterator[None]:
    """Whatever is wrong with a remote's answer becomes a `ToolError`."""
    try:
        yield
    except Rejection as refusal:
        raise ToolError(str(refusal)) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError("its answer is not in the protocol that the tool speaks.") from None


def tools_of(outbound: ToolCaller, toolset: Json, *, raw: bool = False) -> dict[str, Json]:
    """The tools that a toolset yields, by id. Only an MCP toolset asks its server."""
    if settings := toolset.get("openApiToolset"):
        return {
            name: {"openApiTool": settings | {"name": name, "description": operation.description}}
            for name, operation in operations(settings["openApiSchema"]).items()
        }
    if not (server := toolset.get("mcpToolset")):
        raise Rejection("UNIMPLEMENTED", "The sandbox runs only OpenAPI and MCP toolsets.")
    overrides = {} if raw else {each["tool"]: each for each in server.get("toolOverrides", ())}
    shared = {field: value for field, value in server.items() if field != "toolOverrides"}
    tools = {}
    for tool in list_tools(outbound, server):
        override = overrides.get(tool["name"], {})
        about = {
            "name": tool["name"],
            "nameOverride": override.get("nameOverride"),
            "description": override.get("descriptionOverride", tool.get("description")),
            "state": "ACTIVE",
        }
        tools[tool["name"]] = {"mcpTool": shared | {field: value for field, value in about.items() if value}}
    return tools


def run_operation(outbound: ToolCaller, holder: Json, name: str, arguments: Json) -> object:
    """One operation of a toolset, or the only one of an OpenAPI tool."""
    if server := holder.get("mcpToolset"):
        return call_tool(outbound, server, name, arguments)
    settings = holder.get("openApiToolset") or holder["openApiTool"]
    known = operations(settings["openApiSchema"])
    operation = known[name] if "openApiToolset" in holder else next(iter(known.values()))
    values = {name: outbound.context_value(each) for name, each in operation.injected.items()}
    chosen = {name: value for name, value in arguments.items() if name not in values}
    url, options = operation.request(chosen | {name: v for name, v in values.items() if v is not None})
    answer = outbound.send(operation.method, url, settings.get("apiAuthentication"), **options)
    return answer.json() if "json" in answer.headers.get("Content-Type", "") and answer.text else answer.text


@ces.api.method(f"{ces.APPS}.toolsets.retrieveTools", "ces.toolsets.get", locked=False)
def _retrieve(call: Call) -> Json:
    toolset = call.cloud.get(call.resource)
    try:
        raw = call.body.get("bypassPersistenceConfig", False)
        with remote_failures():
            tools = tools_of(ToolCaller.of(call, {}, toolset), toolset, raw=raw)
    except ToolError as error:
        raise Rejection("FAILED_PRECONDITION", f"The tools could not be listed: {error}") from None
    found = [
        {"name": f"{toolset['name']}/tools/{name}", "displayName": name, **tool}
        for name, tool in tools.items()
        if name in call.body.get("toolIds", tools)
    ]
    return {"tools": found} if found else {}


@ces.api.method(f"{ces.APPS}.executeTool", "ces.tools.execute", locked=False)
def _execute(call: Call) -> Json:
    """Runs a tool of the draft, attached or not: an agent's filter plays no part."""
    named = {field: call.body[field] for field in ("tool", "toolsetTool") if field in call.body}
    if len(named) != 1:
        raise invalid("Exactly one of 'tool' and 'toolsetTool' is required.")
    holder, name = _named(call)
    arguments, variables = call.body.get("args", {}), dict(call.body.get("variables", {}))
    outbound, agent = ToolCaller.of(call, variables, holder), holder.get("remoteAgentTool")
    if agent and not isinstance(arguments.get("task"), str):
        raise invalid("The argument 'task' is required.")
    response: Json
    try:
        with remote_failures():
            if agent:
                response = delegate(outbound, agent, arguments["task"], arguments.get("contextId")).result
            else:
                response = {"output": run_operation(outbound, holder, name, arguments)}
    except ToolError as error:
        response = {"error": str(error)} | ({"status": "error"} if agent else {})
    return named | {"response": response} | ({"variables": variables} if variables else {})


def _named(call: Call) -> tuple[Json, str]:
    """The tool or the toolset that a request names, and the operation."""
    wanted = call.body.get("toolsetTool", {})
    kind, reference = (
        ("tools", call.body["tool"]) if "tool" in call.body else ("toolsets", wanted.get("toolset", ""))
    )
    with call.cloud.lock:
        call.cloud.get(call.resource)
        if reference.startswith("projects/"):
            call.cloud.get(ces.resolve(call.cloud, reference))
        ces.check_references(call.cloud, relative(call.resource), kind, [reference])
        holder = call.cloud.get(ces.resolve(call.cloud, reference))
    if holder.keys().isdisjoint(RUNNABLE):
        raise Rejection("UNIMPLEMENTED", "The sandbox runs only A2A, OpenAPI and MCP tools.")
    name = wanted.get("toolId", "")
    if "openApiToolset" in holder and name not in operations(holder["openApiToolset"]["openApiSchema"]):
        raise Rejection("NOT_FOUND", f"The toolset has no tool '{name}'.")
    return holder, name


def list_tools(outbound: ToolCaller, server: Json) -> list[Json]:
    """The tools of an MCP server. CES asks for them without the bearer token."""
    authentication = server.get("apiAuthentication")
    if "bearerTokenConfig" in (authentication or ()):
        authentication = None
    with _connected(outbound, server, authentication) as ask:
        pages = [ask("tools/list", {})]
        while (cursor := pages[-1].get("nextCursor")) and len(pages) < _MAX_PAGES:
            pages.append(ask("tools/list", {"cursor": cursor}))
    return [tool for page in pages for tool in page["tools"]]


def call_tool(outbound: ToolCaller, server: Json, name: str, arguments: Json) -> object:
    with _connected(outbound, server, server.get("apiAuthentication")) as ask:
        result = ask("tools/call", {"name": name, "arguments": arguments})
    text = "".join(part.get("text", "") for part in result.get("content", ()))
    if result.get("isError"):
        raise McpToolError(text, result)
    return result.get("structuredContent", text)


@contextlib.contextmanager
def _connected(
    outbound: ToolCaller, server: Json, authentication: Json | None
) -> Iterator[Callable[[str, Json], Json]]:
    url, ids = server["serverAddress"], count(1)
    headers = {  # one whose variable is empty is left out
        header: value
        for header, reference in server.get("customHeaders", {}).items()
        if (value := outbound.variable(reference))
    } | {"Accept": "application/json, text/event-stream"}

    def post(message: Json) -> ToolAnswer:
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
