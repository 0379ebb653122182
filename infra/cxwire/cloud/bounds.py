"""The limits on an exchange with Google: one deadline, and one size."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import requests

from cxwire.errors import CxwireError

T = TypeVar("T")

MAX_BODY_BYTES = 64 * 1024 * 1024


def within(seconds: float, call: Callable[[], T]) -> T:
    """The result of `call`, or `TimeoutError`. A socket's own timeout starts again with every byte."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(seconds)


def read_body(action: str, reply: requests.Response) -> bytes:
    """The body of a streamed reply, counted after decompression."""
    body = bytearray()
    for chunk in reply.iter_content(64 * 1024):
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise CxwireError(f"{action}: the answer is larger than {MAX_BODY_BYTES >> 20} MiB.")
    return bytes(body)
