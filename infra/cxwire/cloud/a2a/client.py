"""Sends messages to one destination."""

import dataclasses
import json
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from cxwire.cards import JSON_RPC, CardError, read_card
from cxwire.cloud.a2a.advice import explained
from cxwire.cloud.a2a.destination import Destination, Dialect
from cxwire.cloud.a2a.refusals import CallError
from cxwire.cloud.a2a.reply import CONTEXT_KEY, Reply, Transcript
from cxwire.cloud.a2a.served_card import find_card
from cxwire.cloud.a2a.transport import TIMEOUT_SECONDS, Deadline, Proof, check_size, exchange
from cxwire.cloud.session import Json

OnText = Callable[[str], object]


class Client:
    """An A2A client.

    Every method raises `CallError`, and has `timeout` seconds in all. No address in a card or an answer is
    ever contacted, and no secret of the destination is in what comes back.
    """

    def __init__(self, destination: Destination, *, timeout: float = TIMEOUT_SECONDS) -> None:
        self.destination = destination
        self._timeout = timeout

    def card(self) -> Json:
        """The agent's card, as it is served."""
        deadline = Deadline(self._timeout)
        try:
            return find_card(self.destination, self.destination.proof(deadline), deadline)
        except CallError as error:
            raise explained(error, self.destination, for_card=True) from None

    def send(
        self,
        text: str,
        *,
        context_id: str | None = None,
        task_id: str | None = None,
        variables: Mapping[str, Any] | None = None,
        on_text: OnText | None = None,
    ) -> Reply:
        """The agent's answer to `text`.

        With `on_text`, it is streamed, and each piece is passed on as it arrives. An agent may replace what
        it has sent, so the pieces need not add up to `Reply.text`.
        """
        message: Json = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER"}
        message |= {name: value for name, value in (("contextId", context_id), ("taskId", task_id)) if value}
        if variables:
            message["metadata"] = {CONTEXT_KEY: json.dumps({"variables": dict(variables)})}
        check_size([message, text])

        deadline = Deadline(self._timeout)
        first, *other = self.destination.dialect.text_fields
        try:
            proof = self.destination.proof(deadline)
        except CallError as error:
            raise explained(error, self.destination) from None
        try:
            try:
                return self._post(message | {first: [{"text": text}]}, proof, deadline, on_text)
            except CallError as error:
                # A request refused for its shape was not delivered, so this is not a repeat.
                named = other and (first in error.reason or other[0] in error.reason)
                if error.code != 400 or error.name or not named:
                    raise
                return self._post(message | {other[0]: [{"text": text}]}, proof, deadline, on_text)
        except CallError as error:
            lost = (
                error.name in ("METHOD_NOT_FOUND", "VERSION_NOT_SUPPORTED")
                if error.name
                else error.code in (404, 405)
            )
            if lost and (mismatch := self._mismatch(lambda: find_card(self.destination, proof, deadline))):
                raise error.advised(mismatch) from None
            raise explained(error, self.destination) from None

    def mismatch(self) -> str | None:
        """What is wrong, if the served card shows a transport or a version other than the destination's."""
        return self._mismatch(self.card)

    def _mismatch(self, served: Callable[[], Json]) -> str | None:
        dialect = self.destination.dialect
        if dialect in (Dialect.CES, Dialect.GEMINI_ENTERPRISE):
            return None
        try:
            card = read_card(served(), any_binding=dialect.binding == JSON_RPC)
        except CardError as error:
            return next((f"{each.cause} {each.fix}" for each in error.faults if not each.path), None)
        except CallError:
            return None
        if any(
            Dialect.of(each.version, each.binding) is dialect for each in (card.interface, *card.alternatives)
        ):
            return None
        return (
            f"The agent serves A2A {card.interface.version} only, over {card.interface.binding}, and was "
            f"called in {dialect.version} over {dialect.binding}. Import its card again."
        )

    def _post(self, message: Json, proof: Proof, deadline: Deadline, on_text: OnText | None) -> Reply:
        url = self.destination.method_url("message:stream" if on_text else "message:send")
        body = _request(self.destination, message, streamed=on_text is not None)
        headers = self.destination.dialect.headers
        if on_text and self.destination.dialect.binding == JSON_RPC:
            headers["Accept"] = "text/event-stream"
        transcript = Transcript()
        with exchange("POST", url, proof, deadline, headers, json=body) as answer:
            mask = answer.mask
            for event in answer.events():
                shown = transcript.add(event)
                if on_text and (piece := mask.piece(shown)):
                    on_text(piece)
            reply = transcript.reply()
            if on_text and (piece := mask.piece(transcript.live.rest(reply.text), last=True)):
                on_text(piece)
            return Reply(**{key: mask.value(value) for key, value in dataclasses.asdict(reply).items()})


def _request(destination: Destination, message: Json, *, streamed: bool) -> Json:
    dialect = destination.dialect
    if dialect is Dialect.JSON_RPC_0_3:
        parts = [{"kind": "text", **part} for part in message["parts"]]
        message = message | {"kind": "message", "role": "user", "parts": parts}
    request: Json = {"message": message}
    if dialect in (Dialect.A2A_0_3, Dialect.JSON_RPC_0_3):
        request["configuration"] = {"blocking": True}  # 1.0 waits for the answer unasked
    if destination.tenant and dialect.version == "1.0":
        request["tenant"] = destination.tenant
    if dialect.binding != JSON_RPC:
        return request
    send, stream = (
        ("SendMessage", "SendStreamingMessage")
        if dialect.version == "1.0"
        else ("message/send", "message/stream")
    )
    return {
        "jsonrpc": "2.0",
        "id": message["messageId"],
        "method": stream if streamed else send,
        "params": request,
    }
