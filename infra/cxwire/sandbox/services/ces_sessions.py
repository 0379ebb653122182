"""Messages to a CX Agent Studio app. It has no model: it calls the tools that a message names."""

import json
import re
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from cxwire.sandbox.emulator.api import Site
from cxwire.sandbox.emulator.cloud import Cloud, Json, digits, relative
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call, HttpReply, Request
from cxwire.sandbox.services import ces
from cxwire.sandbox.services.ces_conversations import ToolSpan, Trace, record_turn
from cxwire.sandbox.services.ces_execution import RUNNABLE, remote_failures, run_operation, tools_of
from cxwire.sandbox.services.ces_outbound import ToolCaller, ToolError
from cxwire.sandbox.services.ces_tools import require_fields
from cxwire.sandbox.services.delegation import delegate, read_context, write_context
from cxwire.sandbox.services.gemini_enterprise import array_stream

_MAX_HISTORY = 100
_ANSWERED = (None, "TASK_STATE_COMPLETED", "TASK_STATE_INPUT_REQUIRED")
# Apps that call each other share a session id, so this also ends a circle of delegations.
_busy_sessions: set[str] = set()


def _accept_content(request: Request) -> HttpReply:
    """The guide puts the text in `content` and the schema in `parts`. The sandbox takes either."""
    try:
        body = json.loads(request.data)
        if "parts" not in body["message"]:
            body["message"]["parts"] = body["message"].pop("content")
    except (ValueError, LookupError, TypeError, AttributeError):
        return ces.api(request)
    return ces.api(replace(request, data=json.dumps(body).encode()))


inbound = Site(hosts=r"ces\..*googleapis\.com", paths=".*/message:(send|stream)", handler=_accept_content)


@dataclass(frozen=True, kw_only=True)
class _Turn:
    """One turn of a session. Running a tool updates the `variables`, and the remotes' `contexts`."""

    call: Call
    session_id: str
    text: str
    variables: Json
    contexts: dict[str, str]
    history: list[Json]
    trace: Trace

    def answer(self, release: Json) -> str:
        if agent := self._taking_over(release):
            return self._pass_through(agent)
        attached = list(_attached(self.call.cloud, release))
        lines = [line for holder, only in attached for line in self._use(holder, only)]
        notice = f"[The sandbox app {release['app']['name'].rpartition('/')[2]} has no model.]"
        if lines:
            return "\n".join([notice, *lines])
        names = ", ".join(_name(each) + "_OPERATION" * _is_toolset(each) for each, _ in attached)
        return f"{notice} It heard: {self.text}" + (f"\nName a tool to call it: {names}." if names else "")

    def _taking_over(self, release: Json) -> Json | None:
        """The remote child agent that the text names, or that has had the conversation since."""
        agents = release.get("agents", ())
        children = {
            self.call.cloud.canonical(name) for each in agents for name in each.get("childAgents", ())
        }
        for each in (each for each in agents if "remoteA2aAgent" in each and each["name"] in children):
            if each["name"] in self.contexts or re.search(
                rf"(?<![\w-]){re.escape(_name(each))}(?![\w-])", self.text
            ):
                return dict(each)
        return None

    def _pass_through(self, agent: Json) -> str:
        """The remote's own words are the app's answer."""
        config, name = agent["remoteA2aAgent"]["a2aConfig"], agent["name"]
        outbound = ToolCaller.of(self.call, self.variables, agent, self.session_id)
        try:
            with remote_failures():
                answer = delegate(
                    outbound,
                    config,
                    self.text,
                    self.contexts.pop(name, None),
                    self.history,
                )
        except ToolError as error:
            return f"{_name(agent)} was refused: {error}"
        self.contexts.update({} if answer.closed else {name: answer.context or ""})
        return answer.text

    def _use(self, holder: Json, only: Collection[str] | None) -> Iterator[str]:
        """A line for each time that the text names this tool, or an operation of this toolset."""
        pattern = re.escape(_name(holder)) + (r"_([-\w]+(?:\.[-\w]+)*)" if _is_toolset(holder) else "()")
        mentions = {each[0]: each for each in re.finditer(rf"(?<![\w-]){pattern}(?![\w-])", self.text)}
        outbound = ToolCaller.of(self.call, self.variables, holder, self.session_id)
        for name, mention in mentions.items():
            agent = holder.get("remoteAgentTool")
            arguments = {"task": self.text} if agent else _arguments(self.text[mention.end() :])
            span = self.trace.begin(name, holder, arguments)
            try:
                with remote_failures():
                    if agent:
                        yield f"{name} {self._delegate(outbound, agent, span)}"
                    elif (operation := _operation(outbound, holder, mention[1], only)) is not None:
                        span.end(
                            {"output": (result := run_operation(outbound, holder, operation, arguments))}
                        )
                        yield f"{name} answered: {json.dumps(result, ensure_ascii=False)}"
            except ToolError as error:
                span.fail(error)
                yield f"{name} was refused: {error}"

    def _delegate(self, outbound: ToolCaller, tool: Json, span: ToolSpan) -> str:
        to_an_app = urlsplit(tool["agentCard"]["supportedInterfaces"][0]["url"]).hostname == ces.api.service
        context = self.session_id if to_an_app else self.contexts.get(tool["name"])
        answer = delegate(outbound, tool, self.text, context, self.history)
        span.end(answer.result)
        if answer.closed:
            self.contexts.pop(tool["name"], None)
        elif tool.get("statefulAgent") and answer.context:
            self.contexts.setdefault(tool["name"], answer.context)
        outcome = "answered" if answer.state in _ANSWERED else f"returned {answer.state}"
        return f"{outcome}: {answer.text}"


def _name(holder: Json) -> str:
    return str(holder.get("displayName") or holder["name"].rpartition("/")[2])


def _is_toolset(holder: Json) -> bool:
    return "openApiToolset" in holder or "mcpToolset" in holder


def _operation(outbound: ToolCaller, holder: Json, said: str, only: Collection[str] | None) -> str | None:
    """The id of the operation that an agent knows as `said`, if it has one."""
    if not _is_toolset(holder):
        return ""
    offered = tools_of(outbound, holder)
    ids = {tool.get("mcpTool", {}).get("nameOverride", each): each for each, tool in offered.items()}
    return ids[said] if said in ids and (only is None or ids[said] in only) else None


def _arguments(text: str) -> Json:
    """The JSON object that `text` starts with, if any."""
    try:
        return dict(json.JSONDecoder().raw_decode(text.lstrip())[0])
    except (ValueError, TypeError):
        return {}


def _attached(cloud: Cloud, release: Json) -> Iterator[tuple[Json, set[str] | None]]:
    """The tools and toolsets that some agent has, each with the operations that they are limited to."""
    filters: dict[str, list[list[str]]] = {}
    for agent in release.get("agents", ()):
        for each in (*({"toolset": name} for name in agent.get("tools", ())), *agent.get("toolsets", ())):
            filters.setdefault(cloud.canonical(each["toolset"]), []).append(each.get("toolIds", []))
    for holder in (*release.get("tools", ()), *release.get("toolsets", ())):
        if (found := filters.get(holder["name"])) and not holder.keys().isdisjoint(RUNNABLE):
            yield holder, set().union(*found) if all(found) else None


def _release(cloud: Cloud, resource: str, session_id: str = "") -> Json:
    """The snapshot that an app (its draft), a version or a deployment serves to a session, and its name."""
    chosen = cloud.get(resource)
    if (split := ces.split_of(chosen)).get("state") == "RUNNING" and "trafficAllocations" in split:
        lots = [
            each for each in split["trafficAllocations"] for _ in range(int(each.get("trafficPercentage", 0)))
        ]
        chosen = lots[int(digits(session_id, 9)) % len(lots)]
    version = chosen.get("appVersion", ces.DRAFT)
    served = cloud.get(resource if version.endswith(ces.DRAFT) else ces.resolve(cloud, version))
    if "snapshot" in served:
        return dict(served["snapshot"], appVersion=served["name"])
    return ces.snapshot(cloud, ces.app_of(resource))


def _chunk(part: Json) -> Json:
    if "raw" in part and part.get("mediaType", "").startswith("image/"):
        return {"image": {"mimeType": part["mediaType"], "data": part["raw"]}}
    if "text" not in part:
        raise invalid("Only text and inline images are supported.")
    return {"text": part["text"]}


def _send(call: Call) -> Json:
    message = call.body.get("message", {})
    require_fields(message, "message", "messageId role parts")
    if message["role"] != "ROLE_USER":
        raise invalid("Only messages from ROLE_USER are supported.")
    heard = {"role": "user", "chunks": [_chunk(part) for part in message["parts"]]}
    variables, _ = read_context(call.body, message)
    session_id = message.get("contextId", str(uuid.uuid4()))
    key = f"{ces.app_of(call.resource)}/sessions/{session_id}"
    with call.cloud.lock:
        release = _release(call.cloud, call.resource, session_id)
        if "rootAgent" not in release["app"]:
            raise Rejection("FAILED_PRECONDITION", "The app has no root agent.")
        if key in _busy_sessions:
            raise Rejection("ABORTED", "The session is still answering another message.")
        _busy_sessions.add(key)
        stored = call.cloud.hidden.get(key, {})
    turn = _Turn(
        call=call,
        session_id=session_id,
        text="".join(part.get("text", "") for part in message["parts"]),
        variables=stored.get("variables", {}) | variables,
        contexts=dict(stored.get("contexts", {})),
        history=[*stored.get("history", [])[-_MAX_HISTORY:], heard],
        trace=Trace(),
    )
    try:
        text = turn.answer(release)
        history = [*turn.history, {"role": "agent", "chunks": [{"text": text}]}]
        with call.cloud.lock:
            call.cloud.hidden[key] = {
                "variables": turn.variables,
                "contexts": turn.contexts,
                "history": history,
            }
            record_turn(call, session_id, release, history[-2:], turn.trace)
    finally:
        _busy_sessions.discard(key)
    reply = {"messageId": str(uuid.uuid4()), "contextId": session_id, "role": "ROLE_AGENT"}
    return {"message": reply | {"parts": [{"text": text}], "metadata": write_context(turn.variables)}}


def _stream(call: Call) -> HttpReply:
    return array_stream(_send(call)["message"], "parts")


def _card(call: Call) -> Json:
    release = _release(call.cloud, call.resource)
    app, url = release["app"], f"https://{ces.api.service}/v1/{relative(call.resource)}"
    return {
        "name": app["displayName"],
        "description": app.get("description", "An app in the sandbox."),
        "version": "1.0.0",
        "supportedInterfaces": [{"url": url, "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [
            {
                "id": agent["name"].rpartition("/")[2],
                "name": agent["displayName"],
                "description": agent.get("description", agent["displayName"]),
                "tags": ["agent"],
            }
            for agent in release.get("agents", ())
        ],
    }


for _parent in (ces.APPS + each for each in ("", ".versions", ".deployments")):
    ces.api.method(f"{_parent}.message.send", "ces.sessions.runSession", locked=False)(_send)
    ces.api.method(f"{_parent}.message.stream", "ces.sessions.runSession", locked=False)(_stream)
    ces.api.method(f"{_parent}.getExtendedAgentCard", "ces.apps.get")(_card)
