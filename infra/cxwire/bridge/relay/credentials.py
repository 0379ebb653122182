"""The bridge's own credential for the remote: a token or a key, renewed beside the calls."""

import asyncio
import base64
import math
import re
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from .bodies import encode, parse
from .failures import Failure, no_credential
from .network import Network
from .settings import Settings

_RENEW_SECONDS = 60
"""For what states no lifetime. It is also how long a rotated key takes to come into use."""
_RETRY_SECONDS = 5
_ATTEMPTS = (1 / 8, 1 / 4, 1 / 2)
"""Each attempt's share of a call's time. Together they end first, so the remote is not blamed for them."""
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class _Issued(NamedTuple):
    value: str
    good_for: float
    renew_after: float = _RENEW_SECONDS


class _Outage(Exception):
    """The issuer did not answer, which says nothing against the credential in hand."""


def checked(value: object) -> str:
    if isinstance(value, str) and re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
        return value
    raise no_credential("it is empty, or holds a line break or a character outside ASCII.")


class Credential:
    """What `Settings.auth` names, as the text to send. It is empty for `none`."""

    def __init__(self, settings: Settings, network: Network) -> None:
        self._settings, self._network = settings, network
        self._value = self.previous = self._problem = ""
        self._renew_at = self._expires_at = -math.inf
        self._renewal: asyncio.Task[None] | None = None

    async def value(self) -> str:
        if self._settings.auth == "none":
            return ""
        now = monotonic()
        if now >= min(self._renew_at, self._expires_at):
            if not self._renewal or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew())
            if now >= self._renew_at + _RENEW_SECONDS:  # after a pause or a refusal, it may be out of date
                await asyncio.wait([self._renewal], timeout=self._settings.timeout * _ATTEMPTS[0])
            if monotonic() >= self._expires_at:
                await asyncio.wait([self._renewal])
                if self._problem:
                    raise Failure(502, "NO_CREDENTIAL", self._problem)
        return self._value

    def doubt(self) -> None:
        """The remote refused it, so the next call gives a new one time to arrive."""
        self._renew_at = -math.inf

    async def _renew(self) -> None:
        for share in _ATTEMPTS:
            try:
                async with asyncio.timeout(self._settings.timeout * share):
                    issued = await self._fetch()
                if checked(issued.value) != self._value:
                    self.previous, self._value = self._value, issued.value
            except (_Outage, TimeoutError) as error:
                self._problem = no_credential(str(error) or "its issuer did not answer in time.").message
                await asyncio.sleep(self._settings.timeout / 200)
            except Exception as error:  # a refusal: a revoked grant or a disabled key must end the calls
                known = (
                    error if isinstance(error, Failure) else no_credential("its issuer's answer has none.")
                )
                self._problem, self._expires_at = known.message, -math.inf
                return
            else:
                self._problem, now = "", monotonic()
                self._renew_at, self._expires_at = now + issued.renew_after, now + issued.good_for
                return
        self._renew_at = monotonic() + _RETRY_SECONDS

    async def _fetch(self) -> _Issued:
        settings = self._settings
        match settings.auth:
            case "api_key":
                return _Issued(await self._secret(), math.inf)
            case "id_token":  # it lasts an hour, but the metadata server may have kept it for most of that
                audience = urlencode({"audience": f"https://{urlsplit(settings.url).netloc}"})
                return _Issued((await self._metadata(f"identity?{audience}")).decode(), 240)
            case "service_account":
                account = f"projects/-/serviceAccounts/{settings.account}"
                url = f"https://iamcredentials.googleapis.com/v1/{account}:generateAccessToken"
                headers = await self._as_itself() | {"Content-Type": "application/json"}
                body = encode({"scope": settings.scopes or [_SCOPE]})
                minted = await self._ask(f"acting as {settings.account}", url, headers, body)
                return _Issued(parse(minted)["accessToken"], 3300)
            case "oauth":
                form = {
                    "grant_type": "client_credentials",
                    "client_id": settings.client_id,
                    "client_secret": await self._secret(),
                } | ({"scope": " ".join(settings.scopes)} if settings.scopes else {})
                action = f"asking {urlsplit(settings.token_url).hostname} for a token"
                headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
                return _token(await self._ask(action, settings.token_url, headers, urlencode(form).encode()))
        return _token(await self._metadata("token"))

    async def _secret(self) -> str:
        name = self._settings.secret_version
        url = f"https://secretmanager.googleapis.com/v1/{name}:access"
        answer = await self._ask(f"reading {name}", url, await self._as_itself())
        return base64.b64decode(parse(answer)["payload"]["data"]).decode()

    async def _as_itself(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {_token(await self._metadata('token')).value}"}

    async def _metadata(self, what: str) -> bytes:
        host = self._settings.metadata_host or "metadata.google.internal"
        url = f"http://{host}/computeMetadata/v1/instance/service-accounts/default/{what}"
        return await self._ask("asking for its own token", url, {"Metadata-Flavor": "Google"})

    async def _ask(self, action: str, url: str, headers: dict[str, str], body: bytes = b"") -> bytes:
        """The body of a refusal is left out: a token endpoint may quote the secret."""
        try:
            answer = await self._network.send("POST" if body else "GET", url, headers, body)
        except Failure as failure:
            raise _Outage(f"{action} failed. {failure.message}") from None
        if answer.ok:
            return answer.content
        cause = f"{action} got HTTP {answer.status}."
        raise _Outage(cause) if answer.status in (408, 429) or answer.status >= 500 else no_credential(cause)


def _token(answer: bytes) -> _Issued:
    """An access token, which is renewed at half of its life."""
    body: dict[str, Any] = parse(answer)
    life = float(body.get("expires_in") or 2 * _RENEW_SECONDS)
    return _Issued(body["access_token"], 0.9 * life, life / 2)
