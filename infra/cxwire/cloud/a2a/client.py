"""Sends messages to one destination, and gives each refusal its likely cause and a fix."""

import dataclasses
import json
import re
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any

from cxwire.bridge.relay.protocol import Request, is_working, read_event, read_reply
from cxwire.cards import JSON_RPC, CardError, read_card
from cxwire.cloud.a2a.credentials import AccessToken, IdToken
from cxwire.cloud.a2a.destination import Destination, Dialect, find_card
from cxwire.cloud.a2a.reply import CONTEXT_KEY, Reply, Transcript
from cxwire.cloud.a2a.transport import (
    TIMEOUT_SECONDS,
    Answer,
    CallError,
    ConnectionFailed,
    Deadline,
    Proof,
    check_size,
    exchange,
)
from cxwire.cloud.errors import LOGIN
from cxwire.cloud.session import Json

OnText = Callable[[str], object]
_PASSING = (429, 500, 502, 503, 504)
_NOT_A2A = (
    "This agent publishes no A2A interface. Choose one whose registry entry has an A2A_AGENT protocol; "
    "`cxwire discover` shows which do."
)
_OTHER_VERSION = (
    "The server speaks another version of A2A: 1.0 puts the text in `parts`, while 0.3 and Gemini Enterprise "
    "put it in `content`. Correct the protocol version in the card, or the remote's `kind`."
)
_IMPORT_AGAIN = "Compare `cxwire call --card` with the saved card, and import that again if it has changed."
_BY_NAME = {
    "TASK_NOT_FOUND": "The agent does not know that task, or has forgotten it. Leave out `--task`.",
    "UNSUPPORTED_OPERATION": (
        "The agent does not do this. Leave out `--stream` if it cannot stream, or `--task` if that ended."
    ),
    "CONTENT_TYPE_NOT_SUPPORTED": (
        "The agent does not take text, and only text is sent. Its card lists the input modes that it takes."
    ),
    "INVALID_AGENT_RESPONSE": "The agent's own code gave an answer that A2A does not allow. See its logs.",
    "EXTENDED_AGENT_CARD_NOT_CONFIGURED": "The agent has no extended card. Ask its owner for the card.",
    "EXTENSION_SUPPORT_REQUIRED": (
        "The agent requires an A2A extension, and cxwire sends none. Ask its owner to make that optional."
    ),
    "VERSION_NOT_SUPPORTED": f"The server speaks another version of A2A. {_IMPORT_AGAIN}",
    "METHOD_NOT_FOUND": f"The server lacks this method, so its A2A may be another. {_IMPORT_AGAIN}",
}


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
        follow: bool = True,
    ) -> Reply:
        """The agent's answer to `text`.

        A task that is still working is asked for until it ends, as a bridge does. It is returned unfinished
        if the time runs out, or at once without `follow`.

        With `on_text`, the answer is streamed, and each piece is passed on as it arrives. An agent may
        replace what it has sent, so the pieces need not add up to `Reply.text`.
        """
        message: Json = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER"}
        message |= {name: value for name, value in (("contextId", context_id), ("taskId", task_id)) if value}
        if variables:
            message["metadata"] = {CONTEXT_KEY: json.dumps({"variables": dict(variables)})}
        check_size([message, text])

        deadline = Deadline(self._timeout)
        try:
            proof = self.destination.proof(deadline)
        except CallError as error:
            raise explained(error, self.destination) from None
        call = _Call(self.destination, proof, deadline, on_text)
        try:
            try:
                call.send(message | {"parts": [{"text": text}]})
            except CallError as error:
                # The schema of CES says `parts`, and Google's guide says `content`. A request that was
                # refused for its shape was not delivered, so this is not a repeat.
                for_shape = error.code == 400 and error.name not in _BY_NAME and _says(error, "parts|content")
                if not (for_shape and self.destination.dialect is Dialect.CES):
                    raise
                call.send(message | {"content": [{"text": text}]})
        except CallError as error:
            lost = (
                error.name in ("METHOD_NOT_FOUND", "VERSION_NOT_SUPPORTED")
                if error.name
                else error.code in (404, 405)
            )
            if lost and (mismatch := self._mismatch(lambda: find_card(self.destination, proof, deadline))):
                raise error.advised(mismatch) from None
            raise explained(error, self.destination) from None
        if follow:
            call.follow()
        return call.finish()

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


class _Call:
    """One message, and the requests that it takes to get its answer."""

    def __init__(
        self, destination: Destination, proof: Proof, deadline: Deadline, on_text: OnText | None
    ) -> None:
        self._url, self._wire = destination.url, destination.wire
        self._proof, self._deadline, self._on_text = proof, deadline, on_text
        self._mask, self._transcript = proof.mask(), Transcript()

    def send(self, message: Json) -> None:
        request = self._wire.send(self._url, {"message": message}, stream=self._on_text is not None)
        if self._on_text is None:
            self._transcript.add(self._ask(request))
            return
        accept = {"Accept": "text/event-stream"} if self._wire.binding == JSON_RPC else {}
        with self._exchange(request, accept) as answer:
            for event in answer.events():
                self._show(self._transcript.add(read_event(event, self._wire)))
            self._transcript.reply()  # raises if no event was A2A's

    def follow(self) -> None:
        """Asks for a task that is unfinished, or whose stream ended without its answer."""
        first = self._transcript.reply()
        left_out = self._on_text and first.state == "completed" and not self._transcript.has_answer
        if not (first.task_id and (first.unfinished or left_out)):
            return
        try:
            ended = self._ended(first.task_id)
        except CallError as error:
            if first.text and not first.unfinished:
                return  # the statuses may have been the answer
            fix = "The agent took the message, but did not give its task when asked for it. See its logs."
            raise error.advised(fix) from None
        if ended:
            if not self._on_text:
                self._transcript = Transcript()  # a bridge passes on only the task as it ends
            self._show(self._transcript.add(ended))

    def finish(self) -> Reply:
        reply = self._transcript.reply()
        self._show(self._transcript.live.rest(reply.text), last=True)
        return Reply(**{key: self._mask.value(value) for key, value in dataclasses.asdict(reply).items()})

    def _ended(self, task_id: str) -> Json | None:
        """The task once it has ended, or None if the time runs out first."""
        pause = 0.05
        with suppress(TimeoutError):
            while True:
                try:
                    if not is_working(reply := self._ask(self._wire.get_task(self._url, task_id))):
                        return reply
                except CallError as error:  # unlike a send, this is safe to repeat
                    self._deadline.left()
                    if not isinstance(error, ConnectionFailed) and error.code not in _PASSING:
                        raise
                time.sleep(min(pause, self._deadline.left()))
                pause = min(pause * 1.5, 1)
        return None

    def _ask(self, request: Request) -> Json:
        with self._exchange(request, {}) as answer:
            return read_reply(answer.json(), self._wire)

    def _exchange(self, request: Request, headers: dict[str, str]) -> AbstractContextManager[Answer]:
        method, url, body = request
        return exchange(method, url, self._proof, self._deadline, self._wire.headers | headers, json=body)

    def _show(self, text: str, *, last: bool = False) -> None:
        if self._on_text and (piece := self._mask.piece(text, last=last)):
            self._on_text(piece)


def explained(error: CallError, destination: Destination, *, for_card: bool = False) -> CallError:
    return error.advised(error.fix or _BY_NAME.get(error.name) or _fix(error, destination, for_card))


def access_advice(error: CallError, destination: Destination) -> str:
    """The fix for a refusal that is the same in every protocol: a redirect, a credential or a quota."""
    match error.code:
        case 301 | 302 | 303 | 307 | 308:
            return "Credentials never follow a redirect. If that address is the agent's, use it as the URL."
        case 401:
            return f"The credential is missing, expired or of the wrong kind or scope. {destination.access}"
        case 403 if _says(error, "has not been used|is disabled"):
            return "Enable that API in the project that the message names."
        case 403 if _says(error, "quota project|serviceusage"):
            return (
                "A person's call names a quota project (X-Goog-User-Project), which needs "
                "roles/serviceusage.serviceUsageConsumer there. Declare the person under `callers`, and sign "
                f"in with `{LOGIN}`."
            )
        case 403 if isinstance(destination.credential, AccessToken | IdToken):
            return f"{destination.access} A new grant can take several minutes to apply."
        case 403:
            return destination.access
        case 429:
            return "A quota is used up. Wait a minute and try again."
    return ""


def _says(error: CallError, pattern: str) -> bool:
    return bool(re.search(pattern, error.reason, re.IGNORECASE))


def _fix(error: CallError, destination: Destination, for_card: bool) -> str:
    match error.code:
        case 400 if _says(error, r"\b(parts|content(?![- ]type)|A2A version)\b"):
            return _OTHER_VERSION
        case 400 if _says(error, r"\brole\b"):
            return 'The server refused the role. On Google\'s endpoints it must be exactly "ROLE_USER".'
        case 400 if _says(error, "unsupported agent|agent.* not supported"):
            return _NOT_A2A
        case 400 if _says(error, "streaming"):
            return "This agent does not stream. Leave out `--stream`."
        case 403 if (
            for_card and destination.dialect is Dialect.CES and _says(error, "permission(?!.*serviceusage)")
        ):
            return "Reading an app's card needs ces.apps.get, which roles/ces.client lacks."
        case 404 | 405:
            return _not_found(destination, for_card)
        case 501:
            return _NOT_A2A
        case code if code >= 500 and not for_card:
            return "The message may have been delivered, so it was not repeated. See the agent's logs."
    return access_advice(error, destination)


def _not_found(destination: Destination, for_card: bool) -> str:
    if destination.dialect is Dialect.GEMINI_ENTERPRISE:
        return (
            "Gemini Enterprise serves only /v1/card, /v1/message:send and /v1/message:stream under an "
            "agent's URL. Use the one that `cxwire discover` shows, unchanged, with its project number."
        )
    if destination.dialect is Dialect.CES:
        return "Check the app's project, location and id, and its deployment or version."
    if for_card:
        return "No card is served there. Give the card's full address, or a saved copy."
    if destination.dialect.binding == JSON_RPC:
        return "No JSON-RPC server answers at this URL. Check it against the agent's card."
    return (
        "Either the agent is not deployed at this URL, or it serves JSON-RPC only (as ADK's `to_a2a` does), "
        "or another version of A2A: 1.0 is at /message:send and 0.3 at /v1/message:send."
    )
