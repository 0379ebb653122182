"""One HTTP exchange with a remote: never repeated, never redirected, bounded in time and size."""

import json
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import requests
import urllib3.exceptions

from cxwire.cloud.a2a.events import json_objects, server_sent_events
from cxwire.cloud.a2a.masking import Mask
from cxwire.cloud.a2a.refusals import CallError, said_in
from cxwire.cloud.endpoint import route
from cxwire.errors import InputError

TIMEOUT_SECONDS = 120.0
MAX_MESSAGE_BYTES = 1024 * 1024
MAX_REPLY_BYTES = 8 * 1024 * 1024
_USABLE_URL = re.compile(
    r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost|\[::1\]))(:\d{1,5})?([/?][^\s#\\]*)?", re.ASCII
)


class Deadline:
    """The time that a call has for all its requests."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._end = seconds, time.monotonic() + seconds

    def left(self) -> float:
        """Raises `TimeoutError` if there is none."""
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
                message, name = said_in(event)
                reason = self.mask.text(message or json.dumps(event["error"]))
                raise CallError(self.action, 0, f"it reported an error: {reason}", name=name)
            yield event


class _Http(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """A redirect would carry the credential to a place that nobody named."""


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
    query: Mapping[str, Any] | None = None,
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
                params={**(query or {}), **proof.query},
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
        raise CallError(action, 0, reason, "Check the URL, and that the agent is running.") from None
    except (ValueError, RecursionError):
        fix = "Check that the URL is the agent's own, and not that of a web page or a sign-in proxy."
        raise UnreadableAnswer(action, 0, "the answer is not the JSON that was expected.", fix) from None


class UnreadableAnswer(CallError):
    """A success whose body is of no use."""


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
        message, name = said_in(json.loads(body))
    return message or body.decode(errors="replace").strip() or reply.reason, name
