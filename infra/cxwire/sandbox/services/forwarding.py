"""Hands an admitted request to the loopback server that answers for a remote."""

import time
from collections.abc import Iterator

import requests
import urllib3

from cxwire.sandbox.emulator.errors import Rejection
from cxwire.sandbox.emulator.messages import HttpReply, Request

_TIMEOUT_SECONDS = 300
_MAX_BYTES = 32 * 2**20  # what Cloud Run lets through
_OF_THIS_HOP = {"host", "connection", "content-length", "content-encoding", "transfer-encoding"}


def loopback_session() -> requests.Session:
    http = requests.Session()
    http.trust_env = False  # no proxy, and none of the user's ~/.netrc
    return http


def bounded(reply: requests.Response, seconds: float) -> Iterator[bytes]:
    """A reply's body as it arrives. One that is too long, too slow or cut raises `ConnectionError`."""
    deadline, size = time.monotonic() + seconds, 0
    with reply:
        try:
            while chunk := reply.raw.read1(2**16, decode_content=True):
                if (size := size + len(chunk)) > _MAX_BYTES or time.monotonic() > deadline:
                    raise ConnectionAbortedError
                yield chunk
        except urllib3.exceptions.HTTPError:
            raise ConnectionAbortedError from None


def forward(request: Request, url: str) -> HttpReply:
    try:
        with loopback_session() as http:
            reply = http.request(
                request.method,
                url,
                params=request.query_text,
                headers={name: value for name, value in request.headers.items() if name not in _OF_THIS_HOP},
                data=request.data,
                allow_redirects=False,
                stream=True,
                timeout=_TIMEOUT_SECONDS,
            )
    except requests.RequestException:
        raise Rejection("UNAVAILABLE", f"Nothing answers for {request.host} at {url}.") from None
    own = _OF_THIS_HOP | {"date", "server"}
    headers = {name.title(): value for name, value in reply.headers.items() if name.lower() not in own}
    body, empty = bounded(reply, _TIMEOUT_SECONDS), reply.status_code in (204, 307)
    return HttpReply(status=reply.status_code, body=b"".join(body) if empty else body, headers=headers)
