"""JSON bodies, read and written within the bridge's memory.

Parsed JSON can take thirty times the room of its text. So nothing large stays parsed across an `await`, and
however many calls there are, only one holds it at a time.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

MIB = 2**20
MAX_ANSWER = 4 * MIB
MAX_SENT = 8 * MIB
MAX_RECEIVED = 32 * MIB  # all that Cloud Run lets through
MAX_CONTAINERS = 600_000


class TooLarge(ValueError):
    """The message completes "The body ..."."""


async def gathered(chunks: AsyncIterator[bytes], limit: int, large: asyncio.Semaphore) -> bytearray:
    """A whole body. One of over 1 MiB takes its turn at `large`, and waits in its socket, not in memory."""
    body = bytearray()
    async with contextlib.AsyncExitStack() as held:
        async for chunk in chunks:
            if len(body) <= MIB < len(body) + len(chunk):
                await held.enter_async_context(large)
            body += chunk
            if len(body) > limit:
                raise TooLarge(f"is larger than {limit // MIB} MiB")
    return body


def parse(text: str | bytes) -> Any:
    """The value, with NaN as null. Raises `ValueError`, which may be `TooLarge`."""
    if isinstance(text, bytes):
        text = text.decode("utf-8-sig")
    if text.count("{") + text.count("[") > MAX_CONTAINERS:
        raise TooLarge(f"has more than {MAX_CONTAINERS:,} objects and lists")
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def encode(value: object) -> bytes:
    """Raises `ValueError` for what JSON cannot hold."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return text.encode(errors="replace")  # half of a surrogate pair has no UTF-8
