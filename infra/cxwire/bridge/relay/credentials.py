"""The bridge's own credential for the remote: a token or a key, fetched when needed and briefly kept."""

import asyncio
import base64
import re
import time
from urllib.parse import urlsplit

import httpx

from .failures import Failure
from .network import Network
from .settings import Settings

_KEPT_SECONDS = 60
"""For what states no lifetime. It is also how long a rotated key takes to come into use."""
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class Credential:
    """What `Settings.auth` names, as the text to send. It is empty for `none`."""

    def __init__(self, settings: Settings, network: Network) -> None:
        self._settings, self._http = settings, httpx.AsyncClient(transport=network, trust_env=False)
        self._value, self._until, self._lock = "", 0.0, asyncio.Lock()

    async def value(self) -> str:
        async with self._lock:
            if self._settings.auth != "none" and time.monotonic() >= self._until:
                try:
                    value, seconds = await self._fetch()
                except (ValueError, LookupError, TypeError, AttributeError):
                    raise _failure("what it was given holds none.") from None
                if not (isinstance(value, str) and re.fullmatch(r"[!-~]([ -~]*[!-~])?", value)):
                    raise _failure("it is empty, or holds a line break or a character outside ASCII.")
                self._value, self._until = value, time.monotonic() + seconds
            return self._value

    def forget(self) -> None:
        self._until = 0.0

    async def _fetch(self) -> tuple[str, float]:
        settings = self._settings
        match settings.auth:
            case "api_key":
                return await self._secret(), _KEPT_SECONDS
            case "id_token":
                origin = f"https://{urlsplit(settings.url).netloc}"
                return (await self._metadata("identity", audience=origin)).text, _KEPT_SECONDS
            case "service_account":
                account = f"projects/-/serviceAccounts/{settings.account}"
                url = f"https://iamcredentials.googleapis.com/v1/{account}:generateAccessToken"
                body = {"scope": settings.scopes or [_SCOPE]}
                minted = await self._http.post(url, json=body, headers=await self._as_itself())
                return _granted(minted, f"acting as {settings.account}").json()["accessToken"], _KEPT_SECONDS
            case "oauth":
                form = {
                    "grant_type": "client_credentials",
                    "client_id": settings.client_id,
                    "client_secret": await self._secret(),
                } | ({"scope": " ".join(settings.scopes)} if settings.scopes else {})
                issued = await self._http.post(settings.token_url, data=form)
                return _token(_granted(issued, f"asking {issued.url.host} for a token"))
        return _token(await self._metadata("token"))

    async def _secret(self) -> str:
        name = self._settings.secret_version
        url = f"https://secretmanager.googleapis.com/v1/{name}:access"
        answer = _granted(await self._http.get(url, headers=await self._as_itself()), f"reading {name}")
        return base64.b64decode(answer.json()["payload"]["data"]).decode()

    async def _as_itself(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {_token(await self._metadata('token'))[0]}"}

    async def _metadata(self, what: str, **query: str) -> httpx.Response:
        host = self._settings.metadata_host or "metadata.google.internal"
        url = f"http://{host}/computeMetadata/v1/instance/service-accounts/default/{what}"
        answer = await self._http.get(url, params=query, headers={"Metadata-Flavor": "Google"})
        return _granted(answer, "asking for its own token")


def _token(answer: httpx.Response) -> tuple[str, float]:
    """An access token, kept for half of its life."""
    body = answer.json()
    return body["access_token"], float(body.get("expires_in") or 2 * _KEPT_SECONDS) / 2


def _granted(answer: httpx.Response, action: str) -> httpx.Response:
    """The body of a refusal is left out: a token endpoint may quote the secret."""
    if not answer.is_success:
        raise _failure(f"{action} got HTTP {answer.status_code}.")
    return answer


def _failure(cause: str) -> Failure:
    return Failure(502, "NO_CREDENTIAL", f"The bridge has no credential for the remote: {cause}")
