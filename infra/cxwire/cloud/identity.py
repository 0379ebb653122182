"""The principal that makes a call, and the Google tokens that prove it."""

from functools import cached_property
from typing import Any

import google.auth.compute_engine
import google.auth.impersonated_credentials
import google.oauth2.credentials
import google.oauth2.service_account

from cxwire.cloud.errors import LOGIN, ApiError
from cxwire.cloud.session import SCOPE, Json, Session, local_endpoint
from cxwire.cloud.signing_in import TokenRequest
from cxwire.errors import CxwireError

_TOKEN_INFO = "https://oauth2.googleapis.com/tokeninfo"


class Identity:
    """The session's own principal or, given `account`, a service account that it impersonates."""

    def __init__(self, session: Session | None = None, account: str | None = None) -> None:
        self._own = session or Session()
        self._account = account

    @cached_property
    def member(self) -> str | None:
        """Its name in an IAM policy, or None if neither the credentials nor Google tell."""
        email = self._account or getattr(self._own.credentials, "service_account_email", "") or ""
        if "@" not in email:
            try:
                email = str(self._own.request("POST", _TOKEN_INFO).get("email", ""))
            except ApiError:
                return None
        kind = "serviceAccount" if email.endswith(".gserviceaccount.com") else "user"
        return f"{kind}:{email}" if email else None

    @property
    def is_person(self) -> bool:
        credentials = self._own.credentials
        if self._account or not isinstance(credentials, google.oauth2.credentials.Credentials):
            return False
        return bool(credentials.refresh_token) or (self.member or "").startswith("user:")

    def session(self, quota_project: str | None = None) -> Session:
        """A session as this identity. A person's calls count against `quota_project`, unless they set one."""
        own: Any = self._own.credentials
        if self._account:
            token = _mint(self._own, self._account, "generateAccessToken", {"scope": [SCOPE]})["accessToken"]
            return Session(google.oauth2.credentials.Credentials(token))  # type: ignore[no-untyped-call]
        if quota_project and not own.quota_project_id and self.is_person:
            return Session(own.with_quota_project(quota_project))
        return self._own

    @property
    def binds_audience(self) -> bool:
        """Whether its ID tokens are good for one audience only. A person's are good for any service."""
        return bool(self._account) or not isinstance(
            self._own.credentials, google.oauth2.credentials.Credentials
        )

    def id_token(self, audience: str) -> str:
        if token := self._id_token(audience):
            return str(token)
        raise CxwireError(
            f"{audience} needs an ID token, and the current credentials do not give one.",
            fix=f"Add `--as CALLER`, or run `{LOGIN}`.",
        )

    def _id_token(self, audience: str) -> object:
        own: Any = self._own.credentials

        def minted(account: str, by: Session = self._own, **more: object) -> object:
            request = {"audience": audience, "includeEmail": True, **more}
            return _mint(by, account, "generateIdToken", request)["token"]

        def refreshed(credentials: Any) -> Any:
            self._own.attempt("Signing in", lambda: credentials.refresh(TokenRequest()))
            return credentials

        if self._account:
            return minted(self._account)
        match own:
            case google.oauth2.credentials.Credentials() if own.refresh_token:
                return refreshed(own).id_token
            case google.oauth2.credentials.Credentials():
                # Google gives no ID token for an access token; a local stand-in judges the one that it has.
                return own.token if local_endpoint() else None
            case google.auth.impersonated_credentials.Credentials():
                # The library's own way to do this takes no transport, so it would miss the retries.
                source = Session(own._source_credentials)
                return minted(own.service_account_email, source, delegates=own._delegates or [])
            case google.oauth2.service_account.Credentials():
                signed = google.oauth2.service_account.IDTokenCredentials(  # type: ignore[no-untyped-call]
                    own.signer, own.service_account_email, "https://oauth2.googleapis.com/token", audience
                )
                return refreshed(signed).token
            case google.auth.compute_engine.Credentials():
                served = google.auth.compute_engine.IDTokenCredentials(  # type: ignore[no-untyped-call]
                    TokenRequest(), audience, use_metadata_identity_endpoint=True
                )
                return refreshed(served).token
        account = getattr(own, "service_account_email", None)
        return account and minted(account)


def _mint(session: Session, account: str, method: str, request: Json) -> Json:
    url = f"https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{account}:{method}"
    try:
        return session.request("POST", url, request)
    except ApiError as error:
        if error.code not in (403, 404) or error.api_disabled:
            raise
        raise CxwireError(
            f"You may not act as {account}: {error.message}",
            fix="You need roles/iam.serviceAccountTokenCreator on that account. List yourself under "
            "the caller's `impersonators` and run `pulumi up`.",
        ) from None
