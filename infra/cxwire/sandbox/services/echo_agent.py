"""The a2a-sdk server that answers for an A2A remote that `--serve` does not name, in its card's dialect."""

import json
import re
import socket
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cache

import uvicorn
from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCard
from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, Router

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.services.delegation import read_context, write_context

_starting = threading.Lock()


class _EchoAgent(AgentExecutor):
    """Repeats what it got, and returns each variable as it came. "Goodbye" closes the session."""

    def __init__(self, card: AgentCard) -> None:
        self._card = card
        self._turns = Counter[str | None]()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        if (tenant := self._card.supported_interfaces[0].tenant) and context.tenant != tenant:
            raise InvalidParamsError(f"The request is not for the tenant {tenant}.")
        text, (variables, _) = context.get_user_input(), read_context(MessageToDict(context.message))
        self._turns[context.context_id] += 1
        skills = ", ".join(skill.id for skill in self._card.skills)
        answer = (
            f"[Stand-in for {self._card.name} ({skills}), turn {self._turns[context.context_id]}.] {text}"
        )
        if variables:
            answer += f" {json.dumps(variables, ensure_ascii=False)}"
        reply = new_text_message(answer, context_id=context.context_id)
        reply.metadata.update(write_context(variables, closed=bool(re.search(r"(?i)\bgoodbye\b", text))))
        await event_queue.enqueue_event(reply)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError()


def echo_url(card: Json) -> str:
    with _starting:
        return _mount(json.dumps(card, sort_keys=True))


@cache
def _mount(card_text: str) -> str:
    card = ParseDict(json.loads(card_text), AgentCard(), ignore_unknown_fields=True)
    card.capabilities.streaming = True
    interface, handler = (
        card.supported_interfaces[0],
        DefaultRequestHandler(_EchoAgent(card), InMemoryTaskStore(), card),
    )
    old = interface.protocol_version.startswith(("0.2", "0.3"))  # such an agent does not answer 1.0
    routes: list[BaseRoute]
    if interface.protocol_binding == "JSONRPC":
        (route,) = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=old)
        routes = [Route("/", _only_old_methods(route), methods=["POST"]) if old else route]
    else:
        routes = create_rest_routes(handler, enable_v0_3_compat=old)
        if old:
            routes = [route for route in routes if isinstance(route, Route) and route.path.startswith("/v1/")]
    url, router = _server()
    prefix = f"/{len(router.routes)}"
    router.mount(prefix, Router([*create_agent_card_routes(card), *routes]))
    return f"{url}{prefix}/"


def _only_old_methods(route: Route) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        match json.loads(await request.body() or "null"):
            case {"method": str(method), **rest} if "/" not in method:
                error = {"code": -32601, "message": "Method not found"}
                return JSONResponse({"jsonrpc": "2.0", "id": rest.get("id"), "error": error})
        response: Response = await route.endpoint(request)
        return response

    return endpoint


@cache
def _server() -> tuple[str, Router]:
    router, listener = Router(), socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(router, log_config=None, lifespan="off", ws="none"))
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}", router
