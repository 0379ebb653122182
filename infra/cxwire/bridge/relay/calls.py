"""A call from the app, and the bridge's response to it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from .bodies import MAX_SENT, MIB, TooLarge, encode, parse
from .failures import Failure


@dataclass
class Call:
    """Header names are in lower case. A handler sets `context_id` or `tool` for the log."""

    headers: Mapping[str, str]
    receive: Callable[[], Awaitable[Mapping[str, Any]]]
    large: asyncio.Lock
    """Held while a large body is read, so that the others wait in their sockets and not in memory."""
    context_id: object = None
    tool: str | None = None

    async def json(self, limit: int = MAX_SENT) -> Any:
        """The body, which can be read once. Raises `Failure`."""
        try:
            return parse(await self._text(limit))
        except TooLarge as error:
            raise Failure(413, "REQUEST_TOO_LARGE", f"The request {error}.") from None
        except ValueError:
            raise Failure(400, "INVALID_REQUEST", "The body must be JSON.") from None

    async def _text(self, limit: int) -> str:
        body, more = bytearray(), True
        async with contextlib.AsyncExitStack() as held:
            while more:
                event, before = await self.receive(), len(body)
                body += event.get("body", b"")
                more = event.get("more_body", False)
                if len(body) > limit:
                    raise TooLarge(f"is larger than {limit // MIB} MiB")
                if before <= MIB < len(body):
                    await held.enter_async_context(self.large)
        return body.decode()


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
