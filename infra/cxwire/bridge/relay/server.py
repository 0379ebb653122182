"""The side that the app calls. Cloud Run has checked the caller, and no header of the call is passed on."""

import json
import time

from a2a.types import SendMessageRequest
from a2a.utils.proto_utils import parse_lenient
from google.protobuf.json_format import ParseError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from .failures import Failure
from .network import MAX_MIB, bounded
from .remote import Remote
from .settings import Settings


def application(settings: Settings) -> Starlette:
    remote = Remote(settings)

    async def send(request: Request) -> JSONResponse:
        began = time.monotonic()
        try:
            reply = await remote.ask(await _read(request))
            response, outcome = JSONResponse(reply), "ANSWERED"
        except Failure as failure:
            response, outcome = JSONResponse(failure.body(), failure.code), failure.reason
        entry = {
            "severity": "INFO" if response.status_code == 200 else "WARNING",
            "message": outcome,
            "status": response.status_code,
            "milliseconds": round(1000 * (time.monotonic() - began)),
        }
        print(json.dumps(entry), flush=True)
        return response

    return Starlette(routes=[Route("/message:send", send, methods=["POST"])])


async def _read(request: Request) -> SendMessageRequest:
    too_large = Failure(413, "REQUEST_TOO_LARGE", f"The message is larger than {MAX_MIB} MiB.")
    try:
        body = json.loads(await bounded(request.stream(), too_large))
        # Google's guide writes `content` where the protocol has `parts`.
        body["message"].setdefault("parts", body["message"].get("content"))
        sent = parse_lenient(body, SendMessageRequest())
        if sent.message.parts and all(part.WhichOneof("content") for part in sent.message.parts):
            return sent
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ParseError, ClientDisconnect):
        pass
    raise Failure(
        400, "INVALID_REQUEST", "The body must be an A2A 1.0 request with a message that has parts."
    )
