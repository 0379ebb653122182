"""A call from the app, and the bridge's response to it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from .bodies import MAX_SENT, TooLarge, encode, gathered, parse
from .failures import Failure


@dataclass
class Call:
    """Header names are in lower case. A handler sets `context_id` or `tool` for the log."""

    headers: Mapping[str, str]
    receive: Callable[[], Awaitable[Mapping[str, Any]]]
    large: asyncio.Semaphore
    context_id: object = None
    tool: str | None = None

    async def json(self, limit: int = MAX_SENT) -> Any:
        """The body, which can be read once. Raises `Failure`."""
        try:
            return parse((await gathered(self._chunks(), limit, self.large)).decode())
        except TooLarge as error:
            raise Failure(413, "REQUEST_TOO_LARGE", f"The request {error}.") from None
        except ValueError:
            raise Failure(400, "INVALID_REQUEST", "The body must be JSON.") from None

    async def _chunks(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            event = await self.receive()
            more = event.get("more_body", False)
            yield event.get("body", b"")


@dataclass(frozen=True)
class Response:
    """`outcome` is a constant, for the log. Any but `ANSWERED` is logged as a warning."""

    status: int
    content: bytes = b""
    outcome: str = "ANSWERED"
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, failure: Failure) -> Self:
        return cls(failure.code, encode(failure.body()), failure.reason)


Handler = Callable[[Call], Awaitable[Response]]
