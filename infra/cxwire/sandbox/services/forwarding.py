"""Hands an admitted request to the A2A server that answers for a remote."""

import time
from collections.abc import Iterator

import requests
import urllib3

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.errors import Refusal
from cxwire.sandbox.emulator.messages import Reply, Request

_TIMEOUT_SECONDS = 300
_MAX_BYTES = 32 * 2**20  # what Cloud Run lets through
_OF_THIS_HOP = (
    "host",
    "connection",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "date",
    "server",
)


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


def forward(request: Request, card: Json, path: str) -> Reply:
    """`card` is the remote's full card, whose name is its key. `path` is below its base URL."""
    from cxwire.sandbox.services.echo_agent import echo_url  # a2a-sdk takes a second to import

    base = request.cloud.served.get(card["name"]) or echo_url(card)
    try:
        with loopback_session() as http:
            reply = http.request(
                request.method,
                f"{base.rstrip('/')}/{path}",
                params=request.query,
                headers={name: value for name, value in request.headers.items() if name not in _OF_THIS_HOP},
                data=request.data,
                allow_redirects=False,
                stream=True,
                timeout=_TIMEOUT_SECONDS,
            )
    except requests.RequestException:
        raise Refusal("UNAVAILABLE", f"Nothing answers for {card['name']} at {base}.") from None
    headers = {name: value for name, value in reply.headers.items() if name.lower() not in _OF_THIS_HOP}
    body = bounded(reply, _TIMEOUT_SECONDS)
    return Reply(
        status=reply.status_code, body=b"".join(body) if reply.status_code == 204 else body, headers=headers
    )
