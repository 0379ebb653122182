"""A call that failed, and what the other side said of it, in any of A2A's shapes."""

import re
from typing import Any

from cxwire.errors import CxwireError

_REASON_CHARACTERS = 500
# A2A's names for its errors, and their numbers in JSON-RPC.
_NAMES = {
    -32001: "TASK_NOT_FOUND",
    -32004: "UNSUPPORTED_OPERATION",
    -32005: "CONTENT_TYPE_NOT_SUPPORTED",
    -32006: "INVALID_AGENT_RESPONSE",
    -32007: "EXTENDED_AGENT_CARD_NOT_CONFIGURED",
    -32008: "EXTENSION_SUPPORT_REQUIRED",
    -32009: "VERSION_NOT_SUPPORTED",
    -32601: "METHOD_NOT_FOUND",
}


class CallError(CxwireError):
    """A call that got no usable answer.

    `code` is the HTTP status (0: none that says why), `reason` what the other side said, and `name` A2A's own
    name for the error, if it gave one.
    """

    def __init__(self, action: str, code: int, reason: str, fix: str = "", name: str = "") -> None:
        self.action, self.code, self.reason, self.name = action, code, reason[:_REASON_CHARACTERS], name
        super().__init__(f"{action}: HTTP {code}: {self.reason}" if code else f"{action}: {self.reason}", fix)

    def advised(self, fix: str) -> "CallError":
        return CallError(self.action, self.code, self.reason, fix, self.name)


def said_in(body: Any) -> tuple[str, str]:
    """The message in an error's JSON, and A2A's name for the error. Either may be empty."""
    if isinstance(body, list) and body:  # a refused stream is an array of one error
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return str(body.get("error_description", error)) if error else "", ""
    message = str(error.get("message") or error.get("detail") or error.get("title") or "")
    details = error.get("details") or error.get("data")
    entries = [
        each for each in (details if isinstance(details, list) else [details]) if isinstance(each, dict)
    ]
    # A problem document names the error in the last part of its `type`; A2A 0.3 only in its message.
    given = [
        *(each.get("reason") for each in (*entries, error)),
        str(error.get("type")).rpartition("/")[2],
        message,
    ]
    by_letters = {_letters(name): name for name in _NAMES.values()}
    named = (by_letters.get(_letters(str(each)).removesuffix("ERROR")) for each in given)
    code = error.get("code")
    return message, next(filter(None, named), _NAMES.get(code, "") if isinstance(code, int) else "")


def _letters(name: str) -> str:
    return re.sub("[^A-Z]", "", name.upper())
