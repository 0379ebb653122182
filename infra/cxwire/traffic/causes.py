"""Why a call failed. A cause is always one of our own phrases, so no error's text can reach a report."""

import re
from http import HTTPStatus
from typing import Literal, NamedTuple

Fault = Literal["remote", "bridge", "grant", "key", "perimeter", "app", "unknown"]


class Cause(NamedTuple):
    """`relayed` is true if a bridge reported it, which shows that the bridge itself was reached."""

    label: str
    relayed: bool = False

    def fault(self, *, bridged: bool, keyed: bool) -> Fault:
        """Whose it is. `keyed` says that the remote takes a key or a token, not a grant of Google's."""
        stopped_at_bridge = bridged and not self.relayed
        if self.label in ("HTTP 401", "HTTP 403"):
            return "key" if keyed and not stopped_at_bridge else "grant"
        return _FAULTS.get(self.label) or ("bridge" if stopped_at_bridge else "remote")


_TASK_STATES = {
    "FAILED": "task failed",
    "REJECTED": "task rejected",
    "CANCELED": "task canceled",
    "AUTH_REQUIRED": "task needs authorization",
}
_BRIDGE_REASONS = {
    "REMOTE_DOWN": "no answer",
    "REMOTE_TOO_SLOW": "timeout",
    "REMOTE_TOO_LARGE": "answer too large",
    "REMOTE_REDIRECT": "redirect",
    "REMOTE_NOT_A2A": "answer not understood",
    "REMOTE_NOT_MCP": "answer not understood",
    "REMOTE_ERROR": "error answer",
    "SESSION_ENDED": "session ended",
    "NO_CREDENTIAL": "no credential",
    "BRIDGE_BUSY": "bridge busy",
    "BRIDGE_ERROR": "bridge error",
    "REQUEST_TOO_LARGE": "request too large",
    "INVALID_REQUEST": "invalid request",
    "TOOL_REFUSED": "operation not allowed",
}
_FAULTS: dict[str, Fault] = {
    **dict.fromkeys((*_TASK_STATES.values(), "tool error", "error answer"), "remote"),
    **dict.fromkeys(("bridge busy", "bridge error"), "bridge"),
    **dict.fromkeys(("request too large", "invalid request", "operation not allowed"), "app"),
    **dict.fromkeys(("origin not allowed", "VPC Service Controls"), "perimeter"),
    "no credential": "grant",
    "other error": "unknown",
}
# CES reports one of Google's codes, not the HTTP status. These are the statuses that they stand for.
_CODES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
}
_PHRASES = "|".join(f"{each.value} {each.phrase}" for each in HTTPStatus if each >= 400)
_STATUS = re.compile(rf'(?:HTTP(?:/[\d.]+)?|(?i:status|code)"?:?)\s*([45]\d\d)\b|\b({_PHRASES})', re.ASCII)
_REASON = re.compile(r'"reason":\s*"(\w+)",\s*"domain":\s*"(cxwire|a2a-protocol\.org)"|\((cxwire): (\w+)\)')
_OWN_WORDS = (
    (re.compile(r"VPC_SERVICE_CONTROLS"), "VPC Service Controls"),
    (re.compile(r"allowed.?origin", re.IGNORECASE), "origin not allowed"),
    (re.compile(r"secretmanager\.|iam\.serviceAccounts\.|iamcredentials\."), "no credential"),
    (re.compile(r"DEADLINE_EXCEEDED|time.?out|timed out", re.IGNORECASE), "timeout"),
)
_BODY = re.compile(r"Body:| - ")
_URL_TAIL = re.compile(r"(https://[^/\s]+)\S*")
_MOST_READ = 8192


def of_task(state: object) -> Cause | None:
    """None for a task that has not failed. Both versions of A2A spell a state in their own way."""
    label = _TASK_STATES.get(str(state).upper().replace("-", "_").removeprefix("TASK_STATE_"))
    return Cause(label) if label else None


def of_tool_error(text: str) -> Cause:
    """For an MCP result that is marked as an error."""
    return _from_bridge(text[:_MOST_READ]) or Cause("tool error")


def of_error(text: str, code: str) -> Cause:
    """`text` is a span's `error`: CES's own words, then perhaps the remote's body. `code` is `errorCode`."""
    text = text[:_MOST_READ]
    if relayed := _from_bridge(text):
        return relayed
    own, body = (*_BODY.split(text, maxsplit=1), "")[:2]
    own = _URL_TAIL.sub(r"\1", f"{code} {own}")
    for pattern, label in _OWN_WORDS:
        if pattern.search(own):
            return Cause(label)
    status = _status_in(own)
    coded = next((_CODES[word] for word in re.findall(r"[A-Z_]+", own) if word in _CODES), None)
    if not status:
        in_body = _status_in(body)
        if "UNREACHABLE_5xx" in own and coded in (None, 500) and not (in_body and in_body >= 500):
            return Cause("HTTP 5xx")
        # A body may quote any number, so it only tells apart the statuses that one code stands for.
        status = in_body if in_body and (not coded or min(coded, in_body) >= 500) else coded
    return Cause(f"HTTP {status}" if status else "other error")


def _status_in(text: str) -> int | None:
    found = _STATUS.search(text)
    return int((found[1] or found[2])[:3]) if found else None


def _from_bridge(text: str) -> Cause | None:
    """A bridge's reason comes after anything that it quotes from the remote."""
    if not (found := _REASON.findall(text)):
        return None
    in_body, domain, _, in_text = found[-1]
    reason = in_body or in_text
    if status := re.fullmatch(r"REMOTE_HTTP_([1-5]\d\d)", reason, re.ASCII):
        return Cause(f"HTTP {status[1]}", relayed=True)
    if domain == "a2a-protocol.org":  # one of A2A's own errors, which a bridge passes on as it is
        return Cause("error answer")
    return Cause(_BRIDGE_REASONS.get(reason, "other error"), relayed=True)
