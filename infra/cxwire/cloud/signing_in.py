"""The credentials that the environment names, chosen as Google's provider chooses them."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import google.auth
import google.auth.exceptions
import google.auth.impersonated_credentials
import google.auth.transport.requests
import google.oauth2.credentials
from google.auth.credentials import Credentials, with_scopes_if_required

from cxwire.cloud.errors import LOGIN, TRANSIENT_CODES, ApiError
from cxwire.cloud.session import (
    BILLING_VARIABLE,
    DEFAULT_VARIABLE,
    IMPERSONATION_VARIABLE,
    KEY_VARIABLES,
    OVERRIDE_VARIABLE,
    SCOPE,
    TOKEN_VARIABLE,
    local_endpoint,
    route,
)
from cxwire.errors import CxwireError, InputError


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
