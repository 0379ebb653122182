"""What Google's APIs answer when they refuse."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cxwire.errors import CxwireError

LOGIN = "gcloud auth application-default login"

_ADVICE = {
    "SERVICE_DISABLED": "Enable that API; `pulumi up` does so only where the stack creates something.",
    "UNAUTHENTICATED": f"The credentials are missing or expired. Run `{LOGIN}`.",
    "RESOURCE_EXHAUSTED": "A quota is used up. Wait a minute and run the command again.",
    "UNAVAILABLE": "The service could not be reached. It is safe to run the command again.",
}
TRANSIENT_CODES = (408, 429, 500, 502, 503, 504)


class ApiError(CxwireError):
    """A refusal by one of Google's APIs.

    `code` is the HTTP status (0: no reply), `status` Google's name for it, and `reason` its detail.
    """

    def __init__(self, action: str, code: int, status: str, message: str, reason: str = "") -> None:
        self.code, self.status, self.message, self.reason = code, status, message, reason
        answer = f"{code} {status}".strip() if code else "no reply"
        super().__init__(f"{action}: {answer}: {message}", fix=_ADVICE.get(reason) or _ADVICE.get(status, ""))

    @classmethod
    def from_reply(cls, action: str, code: int, body: object) -> "ApiError":
        found = body.get("error") if isinstance(body, Mapping) else None
        error: Mapping[str, Any] = found if isinstance(found, Mapping) else {}
        reasons = (each.get("reason") for each in error.get("details", ()) if isinstance(each, Mapping))
        message = str(error.get("message", "the reply gives no reason"))
        return cls(action, code, str(error.get("status", "")), message, next(filter(None, reasons), ""))

    @property
    def transient(self) -> bool:
        return self.code in (0, *TRANSIENT_CODES)

    @property
    def conflict(self) -> bool:
        """Someone else wrote first: repeat the whole read, change and write."""
        return self.status == "ABORTED"

    @property
    def exists(self) -> bool:
        """The name is taken. A conflict has the same HTTP status, and means that nothing was made."""
        return self.status == "ALREADY_EXISTS"

    @property
    def api_disabled(self) -> bool:
        return self.reason == "SERVICE_DISABLED"


@contextmanager
def advising(fix: str, *codes: int) -> Iterator[None]:
    """Gives this fix to a refusal with one of these statuses, unless the cause is an API that is disabled."""
    try:
        yield
    except ApiError as error:
        if error.code not in codes or error.api_disabled:
            raise
        raise CxwireError(error.cause, fix) from None


@contextmanager
def tolerating(code: int) -> Iterator[None]:
    """Lets a repeated request pass: 404 on a deletion, or 409 on a creation unless it was aborted."""
    try:
        yield
    except ApiError as error:
        if error.code != code or error.conflict:
            raise
