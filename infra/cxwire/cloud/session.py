"""Authenticated access to Google's APIs, with ambient credentials only."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

import google.auth.exceptions
import requests
from google.auth.credentials import Credentials

from cxwire.cloud.bounds import read_body, within
from cxwire.cloud.endpoint import route
from cxwire.cloud.errors import ApiError, tolerating
from cxwire.cloud.retry import retrying
from cxwire.cloud.sign_in import TokenRequest, ambient_credentials

Json = dict[str, Any]
Body = Mapping[str, Any] | bytes | None
T = TypeVar("T")

TIMEOUT_SECONDS = 60.0
_REASON_CHARACTERS = 500
_signing_in = threading.Lock()


class Session:
    """JSON over REST. Every method raises `ApiError`, after retrying what is transient."""

    def __init__(self, credentials: Credentials | None = None) -> None:
        self._credentials, self._http = credentials, requests.Session()

    @cached_property
    def credentials(self) -> Credentials:
        with _signing_in:
            return self._credentials or ambient_credentials()

    def authorization(self) -> dict[str, str]:
        """The headers that prove who calls, and name the quota project."""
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
        """What is already gone counts as deleted, as it is when a lost reply has the request repeated."""
        with tolerating(404):
            self.request("DELETE", url)

    def pages(self, url: str, field: str, **params: str | int) -> Iterator[Json]:
        while True:
            page = self.get(url, **params)
            yield from page.get(field, ())
            if not page.get("nextPageToken"):
                return
            params["pageToken"] = page["nextPageToken"]

    def attempt(self, action: str, call: Callable[[], T]) -> T:
        """Run a request of google-auth's under the one deadline, retry policy and error type."""
        return retrying(partial(_bounded, action, call))


def _bounded(action: str, call: Callable[[], T]) -> T:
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
