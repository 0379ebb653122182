"""Authenticated requests to Google's APIs, bounded in time and size.

The credentials are those that the environment names, chosen as Google's provider chooses them. Requests go to
a loopback stand-in if CXWIRE_ENDPOINT names one.
"""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import google.auth
import google.auth.exceptions
import google.auth.impersonated_credentials
import google.auth.transport.requests
import google.oauth2.credentials
import requests
from google.auth.credentials import Credentials, with_scopes_if_required

from cxwire.cloud.errors import LOGIN, TRANSIENT_CODES, ApiError, tolerating
from cxwire.cloud.retry import retrying
from cxwire.errors import CxwireError, InputError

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
        """Deletes a resource. A 404 counts as success, since a repeated request gets one."""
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


class TokenRequest(google.auth.transport.requests.Request):
    """google-auth's transport, which reports a busy token service as transient: the library does not."""

    def __call__(self, url: str, *args: Any, **options: Any) -> Any:
        reply = super().__call__(route(url), *args, **options)  # type: ignore[no-untyped-call]
        if reply.status in TRANSIENT_CODES:
            raise ApiError("Signing in", reply.status, "UNAVAILABLE", "the token service is busy")
        return reply


def ambient_credentials() -> Credentials:
    """A token, else a key, else Application Default Credentials; then impersonation and the quota project."""
    billed = os.environ.get(OVERRIDE_VARIABLE, "").lower() in ("1", "t", "true")
    return _signed_in(
        token=_path_or_contents(TOKEN_VARIABLE),
        key=next(((name, _path_or_contents(name)) for name in KEY_VARIABLES if os.environ.get(name)), None),
        default_file=os.environ.get(DEFAULT_VARIABLE),
        account=os.environ.get(IMPERSONATION_VARIABLE),
        quota_project=(billed and os.environ.get(BILLING_VARIABLE))
        or os.environ.get("GOOGLE_CLOUD_QUOTA_PROJECT"),
        endpoint=local_endpoint(),
    )


@cache  # so that all the sessions of a process share one token
def _signed_in(
    *,
    token: str,
    key: tuple[str, str] | None,
    default_file: str | None,
    account: str | None,
    quota_project: str | None,
    endpoint: str | None,
) -> Credentials:
    found: Any
    if token:
        found = _from_token(token)
    elif key:
        found = _from_key(*key)
    elif endpoint and not default_file:
        fix = f"Set {TOKEN_VARIABLE}, or run the command through `cxwire sandbox`."
        raise InputError("Your own credentials are not sent to CXWIRE_ENDPOINT.", fix=fix)
    else:
        found = _default_credentials()
    # Scoped only now: given scopes, the loaders sign in to look up a project that nothing here needs.
    found = with_scopes_if_required(found, [SCOPE])  # type: ignore[no-untyped-call]
    if account:
        found = google.auth.impersonated_credentials.Credentials(found, account, [SCOPE])  # type: ignore[no-untyped-call]
    credentials: Credentials = found.with_quota_project(quota_project) if quota_project else found
    return credentials


def _path_or_contents(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    path = Path.home() / value[2:] if value.startswith("~/") else Path(value)
    return path.read_text("utf-8-sig", "replace").strip() if os.path.isfile(path) else value


def _from_token(token: str) -> Credentials:
    if not (token.isascii() and token.isprintable()):
        fix = "Set it to what `gcloud auth print-access-token` prints."
        raise InputError(f"{TOKEN_VARIABLE} holds a line break or a character outside ASCII.", fix=fix)
    return google.oauth2.credentials.Credentials(token)  # type: ignore[no-untyped-call]


def _from_key(variable: str, text: str) -> Any:
    try:
        return google.auth.load_credentials_from_dict(json.loads(text))[0]  # type: ignore[no-untyped-call]
    except (ValueError, google.auth.exceptions.GoogleAuthError):  # their messages may quote the key
        fix = "Set it to the path or the contents of a Google credentials file."
        raise InputError(f"{variable} holds no usable credentials.", fix=fix) from None


def _default_credentials() -> Credentials:
    try:
        return google.auth.default()[0]
    except google.auth.exceptions.GoogleAuthError as error:
        fix = f"Run `{LOGIN}`, or rehearse without a cloud: `cxwire sandbox -s STACK -- COMMAND`."
        raise CxwireError("No Google credentials were found.", fix=fix) from error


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
