"""What can go wrong with a call, as the errors that the app receives."""

import httpx
from a2a.client.errors import A2AClientError
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import A2A_ERROR_MAPPING, A2AError, MethodNotFoundError

_STATUS = {
    400: "INVALID_ARGUMENT",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Failure(Exception):
    """A call that has no answer. `reason` is a constant, and so the only part that may be logged."""

    def __init__(self, code: int, reason: str, message: str, *, relayed: A2AError | None = None) -> None:
        super().__init__(message)
        self.code, self.reason, self.message, self._relayed = code, reason, message, relayed

    def body(self) -> dict[str, object]:
        if self._relayed:
            return build_rest_error_payload(self._relayed)
        info = {
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": self.reason,
            "domain": "cxwire",
        }
        error = {"code": self.code, "status": _STATUS[self.code], "message": self.message, "details": [info]}
        return {"error": error}


def explained(error: Exception, host: str) -> Failure:
    """The failure that an exception from a2a-sdk's client stands for."""
    if isinstance(error, Failure):
        return error
    if isinstance(error.__cause__, httpx.HTTPStatusError) and isinstance(
        error, A2AClientError | MethodNotFoundError
    ):
        return _refusal(error.__cause__.response, host)
    if isinstance(error, A2AError) and (known := A2A_ERROR_MAPPING.get(type(error))):
        return Failure(known.http_code, known.reason, error.message, relayed=error)
    if isinstance(error, A2AError) and not error.__cause__:
        return Failure(502, "REMOTE_ERROR", f"{host} answered with an error: {str(error.message)[:500]}")
    return not_a2a(host)


def not_a2a(host: str) -> Failure:
    return Failure(502, "REMOTE_NOT_A2A", f"The answer of {host} is not A2A as its card describes it.")


def _refusal(response: httpx.Response, host: str) -> Failure:
    """Never the remote's own status: a 403 from here would read as a refusal to invoke the bridge."""
    status = response.status_code
    code = 429 if status == 429 else 502
    return Failure(
        code, f"REMOTE_HTTP_{status}", f"{host} answered HTTP {status}. {_words(response)}".strip()
    )


def _words(response: httpx.Response) -> str:
    try:
        body = response.json()
    except (ValueError, RecursionError):
        return ""
    match body:
        case {"error": {"message": str(text)}} | {"message": str(text)} | {"error": str(text)}:
            return text[:500]
    return ""
