"""The one way out of the bridge: a single attempt, no redirect, no cookie, and a bounded answer."""

from collections.abc import AsyncIterator

import httpx

from .failures import Failure

MAX_MIB = 4


async def bounded(chunks: AsyncIterator[bytes], too_large: Failure) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_MIB * 2**20:
            raise too_large
    return bytes(body)


class Network(httpx.AsyncBaseTransport):
    """Sends a request and reads its whole answer. The caller sets the time limit."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        # A send is never repeated, so none may go out on a connection that the server is about to close.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=1.5)
        self._pool = httpx.AsyncHTTPTransport(limits=limits)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        host = request.url.host
        try:
            response = await self._pool.handle_async_request(self._routed(request))
            try:
                return httpx.Response(response.status_code, content=await _content(response, host))
            finally:
                await response.aclose()
        except httpx.ConnectError:
            raise Failure(502, "REMOTE_DOWN", f"The bridge could not connect to {host}.") from None
        except httpx.TransportError:
            message = f"The connection to {host} broke. It may have received the request."
            raise Failure(502, "REMOTE_DOWN", message) from None

    def _routed(self, request: httpx.Request) -> httpx.Request:
        url, headers = str(request.url), request.headers.copy()
        headers["Accept-Encoding"] = "identity"  # a compressed answer has no bounded size
        if self._endpoint and request.url.host != httpx.URL(self._endpoint).host:
            url = f"{self._endpoint}/{url.partition('://')[2]}"
            del headers["Host"]
        return httpx.Request(request.method, url, headers=headers, content=request.content)


async def _content(response: httpx.Response, host: str) -> bytes:
    if 300 <= response.status_code < 400:
        message = f"{host} answered with a redirect (HTTP {response.status_code}), which is never followed."
        raise Failure(502, "REMOTE_REDIRECT", f"{message} Give the remote its final address.")
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise Failure(502, "REMOTE_NOT_A2A", f"{host} compressed its answer, although asked not to.")
    too_large = Failure(502, "REMOTE_TOO_LARGE", f"The answer of {host} is larger than {MAX_MIB} MiB.")
    return await bounded(response.aiter_raw(), too_large)
