"""Authenticated requests to Google's APIs, bounded in time and size.

Requests go to a loopback stand-in if CXWIRE_ENDPOINT names one. The libraries are imported on first use,
since `cxwire check` runs the whole program and needs none of them.
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from cxwire.cloud.errors import ApiError, tolerating
from cxwire.cloud.retry import retrying
from cxwire.errors import CxwireError, InputError

if TYPE_CHECKING:
    import requests
    from google.auth.credentials import Credentials

Json = dict[str, Any]
Body = Mapping[str, Any] | bytes | None
T = TypeVar("T")

TIMEOUT_SECONDS = 60.0
_REASON_CHARACTERS = 500
_signing_in = threading.Lock()
SCOPE = "https://www.googleapis.com/auth/cloud-platform"

TOKEN_VARIABLE = "GOOGLE_OAUTH_ACCESS_TOKEN"
KEY_VARIABLES = ("GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON")
DEFAULT_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
IMPERSONATION_VARIABLE = "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"
BILLING_VARIABLE = "GOOGLE_BILLING_PROJECT"
OVERRIDE_VARIABLE = "USER_PROJECT_OVERRIDE"
MAX_BODY_BYTES = 64 * 1024 * 1024


class Session:
    """JSON over REST. Every method raises `ApiError`, after retrying what is transient."""

    def __init__(self, credentials: Credentials | None = None) -> None:
        import requests

        self._credentials, self._http = credentials, requests.Session()

    @cached_property
    def credentials(self) -> Credentials:
        from cxwire.cloud.signing_in import ambient_credentials

        with _signing_in:
            return self._credentials or ambient_credentials()

    def authorization(self) -> dict[str, str]:
        """The headers that prove who calls, and name the quota project."""
        from cxwire.cloud.signing_in import TokenRequest

        credentials, headers = self.credentials, dict[str, str]()
        with _signing_in:  # threads that find the token expired get one new token between them
            if not credentials.valid:
                self.attempt("Signing in", lambda: credentials.refresh(TokenRequest()))  # type: ignore[no-untyped-call]
        credentials.apply(headers)  # type: ignore[no-untyped-call]
        return headers

    def request(self, method: str, url: str, body: Body = None, **params: str | int) -> Json:
        return retrying(self._exchange(method, url, body, params))

    def request_once(self, method: str, url: str, body: Body = None, **params: str | int) -> Json:
        """A request that is never repeated, since it may have had its effect whatever the reply."""
        return self._exchange(method, url, body, params)()

    def _exchange(
        self, method: str, url: str, body: Body, params: Mapping[str, str | int]
    ) -> Callable[[], Json]:
        action, headers = f"{method} {url}", self.authorization()
        if isinstance(body, bytes):
            headers["Content-Type"] = "application/octet-stream"

        def send() -> Json:
            with self._http.request(
                method,
                route(url),
                json=None if isinstance(body, bytes) else body,
                data=body if isinstance(body, bytes) else None,
                params=params,
                headers=headers,
                auth=lambda request: request,  # or ~/.netrc would replace the token
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,
                stream=True,
            ) as reply:
                answer = _parsed(read_body(action, reply))
            if reply.status_code == 204:
                return {}
            if reply.status_code != 200:
                raise ApiError.from_reply(action, reply.status_code, answer)
            if answer is None:
                raise ApiError(action, 0, "UNAVAILABLE", "the answer is not a JSON object")
            return answer

        return partial(_bounded, action, send)

    def get(self, url: str, **params: str | int) -> Json:
        return self.request("GET", url, None, **params)

    def find(self, url: str) -> Json | None:
        """The resource, or None if Google says that it does not exist."""
        with tolerating(404):
            return self.get(url)
        return None

    def create(self, url: str, body: Mapping[str, Any], **params: str | int) -> Json | None:
        """The reply to a creation, or None if the name is taken. One that was aborted is repeated."""
        with tolerating(409):
            return retrying(lambda: self.request("POST", url, body, **params), when=lambda e: e.conflict)
        return None

    def delete(self, url: str) -> None:
        """Deletes a resource. A 404 counts as success, since a repeated request gets one."""
        with tolerating(404):
            self.request("DELETE", url)

    def pages(
        self, url: str, field: str, pace: Callable[[], None] = lambda: None, /, **params: str | int
    ) -> Iterator[Json]:
        """`pace` is called before each request, for an API with a tight quota."""
        while True:
            pace()
            page = self.get(url, **params)
            yield from page.get(field, ())
            if not page.get("nextPageToken"):
                return
            params["pageToken"] = page["nextPageToken"]

    def attempt(self, action: str, call: Callable[[], T]) -> T:
        """Run a request of google-auth's under the one deadline, retry policy and error type."""
        return retrying(partial(_bounded, action, call))


def _bounded(action: str, call: Callable[[], T]) -> T:
    import google.auth.exceptions
    import requests

    try:
        return within(TIMEOUT_SECONDS, call)
    except (requests.RequestException, TimeoutError, google.auth.exceptions.TransportError) as error:
        raise ApiError(action, 0, "UNAVAILABLE", type(error).__name__) from None
    except google.auth.exceptions.GoogleAuthError as error:
        reason = " ".join(" ".join(each for each in error.args if isinstance(each, str)).split())
        raise ApiError(action, 401, "UNAUTHENTICATED", reason[:_REASON_CHARACTERS]) from None


def _parsed(body: bytes) -> Json | None:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def local_endpoint() -> str | None:
    endpoint = os.environ.get("CXWIRE_ENDPOINT", "").rstrip("/")
    if endpoint and urlsplit(endpoint).hostname not in ("127.0.0.1", "localhost", "::1"):
        fix = "Unset it; `cxwire sandbox` sets it."
        raise InputError("CXWIRE_ENDPOINT must be a loopback address.", fix=fix)
    return endpoint or None


def route(url: str) -> str:
    endpoint = local_endpoint()
    return f"{endpoint}/{url.removeprefix('https://')}" if endpoint and url.startswith("https://") else url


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
