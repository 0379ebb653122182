"""JSON bodies, read and written within the bridge's memory.

Parsed JSON can take thirty times the room of its text. So nothing large stays parsed across an `await`, and
however many calls there are, only one holds it at a time.
"""

import json
from typing import Any

MIB = 2**20
MAX_ANSWER = 4 * MIB
MAX_SENT = 8 * MIB
MAX_RECEIVED = 32 * MIB  # all that Cloud Run lets through
MAX_CONTAINERS = 600_000


class TooLarge(ValueError):
    """The message completes "The body ..."."""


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
