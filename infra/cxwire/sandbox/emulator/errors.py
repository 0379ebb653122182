"""Refusals, in the shape that Google gives them."""

from typing import Any

_CODES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


class Rejection(Exception):
    """`status` is Google's name for the error; `reason` and `metadata` become its ErrorInfo."""

    def __init__(self, status: str, message: str, reason: str = "", **metadata: str) -> None:
        super().__init__(message)
        self.code, self.status, self.reason, self.metadata = _CODES[status], status, reason, metadata

    def body(self) -> dict[str, Any]:
        error: dict[str, Any] = {"code": self.code, "message": str(self), "status": self.status}
        if self.reason:
            info = {"reason": self.reason, "domain": "googleapis.com", "metadata": self.metadata}
            error["details"] = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", **info}]
        return {"error": error}


def invalid(message: str) -> Rejection:
    return Rejection("INVALID_ARGUMENT", message)


def status_for(code: int) -> str:
    """Google's name for an HTTP status."""
    return next(
        (name for name, each in _CODES.items() if each == code), "INTERNAL" if code >= 500 else "UNKNOWN"
    )
