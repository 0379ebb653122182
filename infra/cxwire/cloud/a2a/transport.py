"""One HTTP exchange with a remote. It is never repeated or redirected, and is bounded in time and size.

A failure is a `CallError`. The remote may repeat a secret that it was sent, so what it says is masked.
"""

import base64
import codecs
import json
import queue
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, quote_plus, urlencode

import requests
import urllib3.exceptions

from cxwire.bridge.relay.protocol import OTHER_ERROR, NotA2A, RemoteError, read_error
from cxwire.cloud.session import route
from cxwire.errors import CxwireError, InputError

_REASON_CHARACTERS = 500
HIDDEN = "[secret]"
TIMEOUT_SECONDS = 120.0
MAX_MESSAGE_BYTES = 1024 * 1024
MAX_REPLY_BYTES = 8 * 1024 * 1024
_USABLE_URL = re.compile(
    r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost|\[::1\]))(:\d{1,5})?([/?][^\s#\\]*)?", re.ASCII
)
_JSON_TOKEN = re.compile(r'\\.?|["{}]', re.DOTALL)


class CallError(CxwireError):
    """A call that got no usable answer.

    `code` is the HTTP status (0: none that says why), `reason` what the other side said, and `name` A2A's own
    name for the error, if it gave one.
    """

    def __init__(self, action: str, code: int, reason: str, fix: str = "", name: str = "") -> None:
        self.action, self.code, self.reason, self.name = action, code, reason[:_REASON_CHARACTERS], name
        super().__init__(f"{action}: HTTP {code}: {self.reason}" if code else f"{action}: {self.reason}", fix)

    def advised(self, fix: str) -> "CallError":
        return CallError(self.action, self.code, self.reason, fix, self.name)


class Mask:
    """Hides secrets, as they are and as a URL, JSON or base64 would spell them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {each for secret in secrets if secret for each in _spellings(secret)}
        self._spellings = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self._spellings)) or "(?!)")
        self._held = ""

    def text(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text)

    def value(self, value: Any) -> Any:
        """Hides the secrets throughout a JSON value."""
        if isinstance(value, dict):
            return {self.text(key): self.value(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, int) and str(value) in self._spellings:
            return HIDDEN
        return self.text(value) if isinstance(value, str) else value

    def piece(self, piece: str, *, last: bool = False) -> str:
        """The next part of a stream. What may be the start of a secret waits for the piece after it."""
        text = self.text(self._held + piece)
        starts = range(max(len(text) - len(self._spellings[0]), 0), len(text)) if self._spellings else ()
        waiting = (at for at in starts if any(each.startswith(text[at:]) for each in self._spellings))
        cut = len(text) if last else next(waiting, len(text))
        self._held = text[cut:]
        return text[:cut]


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    escaped = json.dumps(secret)[1:-1]
    encoded = base64.b64encode(raw).decode().rstrip("=")
    return {
        secret,
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        escaped,
        escaped.replace("/", "\\/"),
        encoded,
    }


class Deadline:
    """The time that a call has for all its requests."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._end = seconds, time.monotonic() + seconds

    def left(self) -> float:
        """The seconds that are left. Raises `TimeoutError` if there are none."""
        if (left := self._end - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def missed(self, action: str, caution: str = "") -> CallError:
        reason = f"no complete answer within {self._seconds:g} s.{caution}"
        return CallError(action, 0, reason, "Try again later; `cxwire call` takes `--timeout`.")


@dataclass(frozen=True, kw_only=True, repr=False)
class Proof:
    """What a credential adds to a request. No output may repeat `secret` or `other_secrets`."""

    secret: str = ""
    other_secrets: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)

    def mask(self) -> Mask:
        return Mask((self.secret, *self.other_secrets))


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A successful response, whose body is still arriving."""

    action: str
    mask: Mask
    headers: Mapping[str, str]
    chunks: Iterator[bytes]

    def json(self) -> Any:
        value = json.loads(b"".join(self.chunks))
        json.dumps(value, allow_nan=False)  # Python reads NaN, which is not JSON
        return value

    def events(self) -> Iterator[Any]:
        """Each JSON value as it arrives. One that reports an error is raised."""
        streamed = self.headers.get("Content-Type", "").lower().startswith("text/event-stream")
        for event in (server_sent_events if streamed else json_objects)(self.chunks):
            if isinstance(event, dict) and event.get("error"):
                raise read_error(event)
            yield event


class _Http(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Follows no redirect, which would carry the credential to an address that nobody chose."""


def check_url(url: str) -> None:
    if not _USABLE_URL.fullmatch(url):
        raise InputError(
            "An agent's URL must start with https:// (or http:// on this machine), and hold no user name, "
            "password, space or fragment."
        )


def check_size(message: object) -> None:
    if len(json.dumps(message, ensure_ascii=False).encode(errors="replace")) > MAX_MESSAGE_BYTES:
        raise InputError(f"The message is larger than {MAX_MESSAGE_BYTES >> 20} MiB.", "Send less at a time.")


@contextmanager
def exchange(
    method: str,
    url: str,
    proof: Proof,
    deadline: Deadline,
    headers: Mapping[str, str] | None = None,
    query: str = "",
    **body: Any,
) -> Iterator[Answer]:
    """A successful answer. Anything else, or a body that the block cannot parse, is a `CallError`."""
    check_url(url)
    action, mask, routed = f"{method} {url}", proof.mask(), route(url)
    caution = "" if method == "GET" else " It may have been delivered, so it was not repeated."

    def received() -> Iterator[Any]:
        with (
            _Http() as http,
            http.request(
                method,
                routed,
                headers={**(headers or {}), **proof.headers},
                params="&".join(filter(None, (query, urlencode(proof.query)))),
                auth=lambda request: request,  # or ~/.netrc would replace the credential
                timeout=deadline.left(),
                stream=True,
                **body,
            ) as reply,
        ):
            yield reply
            size = 0
            while chunk := reply.raw.read1(64 * 1024, decode_content=True):
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    raise CallError(action, 0, f"the answer is larger than {MAX_REPLY_BYTES >> 20} MiB.")
                yield chunk

    try:
        chunks = _until(deadline, received)
        reply: requests.Response = next(chunks)
        if reply.status_code // 100 != 2:
            reason, name = _refusal(reply, b"".join(chunks))
            raise CallError(action, reply.status_code, mask.text(reason), name=name)
        yield Answer(action=action, mask=mask, headers=reply.headers, chunks=chunks)
    # The libraries' own messages quote the URL and the headers, key included.
    except (requests.Timeout, urllib3.exceptions.ReadTimeoutError, TimeoutError, queue.Empty):
        raise deadline.missed(action, caution) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        reason = f"the connection failed ({type(error).__name__}).{caution}"
        raise ConnectionFailed(action, 0, reason, "Check the URL, and that the agent is running.") from None
    except RemoteError as error:
        reason = f"it reported an error: {mask.text(error.message) or error.reason}"
        raise CallError(action, 0, reason, name=_name(error)) from None
    except (ValueError, RecursionError) as error:
        why = f": {error}" if isinstance(error, NotA2A) else ""
        fix = "Check that the URL is the agent's own, and not that of a web page or a sign-in proxy."
        raise UnreadableAnswer(
            action, 0, f"the answer is not the JSON that was expected{why}.", fix
        ) from None


class UnreadableAnswer(CallError):
    """The status was a success, but the body is not the JSON that was expected."""


class ConnectionFailed(CallError):
    """The remote could not be reached, or broke off its answer."""


def _until(deadline: Deadline, produce: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    """What `produce` yields, read in a thread: a socket's own timeout starts again with every byte."""
    items: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run() -> None:
        try:
            for item in produce():
                items.put(item)
                deadline.left()
            items.put(None)
        except BaseException as error:
            items.put(error)

    threading.Thread(target=run, daemon=True).start()
    while (item := items.get(timeout=deadline.left())) is not None:
        if isinstance(item, BaseException):
            raise item
        yield item


def _refusal(reply: requests.Response, body: bytes) -> tuple[str, str]:
    if "Location" in reply.headers:
        return f"redirected to {reply.headers['Location']}, which is not followed.", ""
    message = name = ""
    with suppress(ValueError, RecursionError):
        error = read_error(json.loads(body))
        message, name = error.message, _name(error)
    return message or body.decode(errors="replace").strip() or reply.reason, name


def _name(error: RemoteError) -> str:
    return "" if error.reason == OTHER_ERROR else error.reason


def server_sent_events(chunks: Iterable[bytes]) -> Iterator[Any]:
    data: list[bytes] = []
    for line in _lines(chunks):
        if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
            data.append(line.removeprefix(b"data:"))
        elif not line and data:
            yield json.loads(b"\n".join(data))
            data = []
    if data:
        yield json.loads(b"\n".join(data))


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    line = bytearray()
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(line + end).removesuffix(b"\r")
            line.clear()
        line += rest
    yield bytes(line)


def json_objects(chunks: Iterable[bytes]) -> Iterator[Any]:
    """The objects of a JSON array, which is how Google's APIs stream; or one bare object."""
    text, scanned, start, depth, quoted = "", 0, 0, 0, False
    for piece in codecs.iterdecode(chunks, "utf-8"):
        text += piece
        for token in _JSON_TOKEN.finditer(text, scanned):
            if token[0] == "\\":
                break  # the escaped character has not arrived yet
            scanned = token.end()
            if token[0] == '"':
                quoted = not quoted
            elif token[0] == "{" and not quoted:
                start, depth = start if depth else token.start(), depth + 1
            elif token[0] == "}" and not quoted:
                depth -= 1
                if not depth:
                    yield json.loads(text[start:scanned])
        else:
            scanned = len(text)
    json.loads(text)  # a stream that was cut short must not pass for a whole one
