"""The one way out of the bridge: a single attempt, no redirect, no cookie, and a bounded answer."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

import httpx

from .bodies import MAX_ANSWER, TooLarge, gathered
from .failures import Failure


@dataclass(frozen=True)
class Answer:
    """A whole HTTP response. Header names are in lower case."""

    status: int
    headers: Mapping[str, str]
    content: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Network:
    """Sends a request and reads its whole answer. The caller sets the time limit."""

    def __init__(self, endpoint: str, unreadable: str) -> None:
        """`unreadable` is the reason to give for an answer that cannot be read."""
        self._endpoint, self._unreadable = endpoint, unreadable
        # A send is never repeated, so none may go out on a connection that the server is about to close.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=1.5)
        self._pool = httpx.AsyncHTTPTransport(limits=limits)
        self._large = asyncio.Semaphore(4)

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes = b"", limit: int = MAX_ANSWER
    ) -> Answer:
        host = httpx.URL(url).host
        if self._endpoint and not url.startswith(f"{self._endpoint}/"):
            url = f"{self._endpoint}/{url.partition('://')[2]}"
        raw = {name.encode(): value.encode("latin-1") for name, value in headers.items()}  # as they arrived
        request = httpx.Request(method, url, headers=raw, content=content)
        # A compressed answer has no bounded size.
        request.headers.update({"Accept-Encoding": "identity", "User-Agent": "cxwire-bridge"})
        try:
            response = await self._pool.handle_async_request(request)
            try:
                content = await self._content(response, host, limit)
                return Answer(response.status_code, dict(response.headers), content)
            finally:
                await response.aclose()
        except httpx.ConnectError:
            raise Failure(502, "REMOTE_DOWN", f"The bridge could not connect to {host}.") from None
        except httpx.TransportError:
            message = f"The connection to {host} broke. It may have received the request."
            raise Failure(502, "REMOTE_DOWN", message) from None

    async def _content(self, response: httpx.Response, host: str, limit: int) -> bytes:
        if 300 <= (status := response.status_code) < 400:
            message = f"{host} answered with a redirect (HTTP {status}), which is never followed."
            raise Failure(502, "REMOTE_REDIRECT", f"{message} Give the remote its final address.")
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise Failure(502, self._unreadable, f"{host} compressed its answer, although asked not to.")
        try:
            return bytes(await gathered(response.aiter_raw(), limit, self._large))
        except TooLarge as error:
            raise Failure(502, "REMOTE_TOO_LARGE", f"The answer of {host} {error}.") from None
