"""Requests to the remote, with the credential added and masked in whatever comes back."""

import re
from collections.abc import Mapping
from urllib.parse import quote

import httpx

from .bodies import MAX_ANSWER, MIB
from .credentials import Credential, checked
from .failures import Failure
from .network import Answer, Network
from .settings import Settings

_SHORT = 8
_MAX_UNDER_WAY = 64 * MIB


class Sender:
    """Makes one attempt, and raises `Failure` if there is no answer. The caller sets the time limit."""

    def __init__(self, settings: Settings) -> None:
        self.host = httpx.URL(settings.url).host
        unreadable = "REMOTE_NOT_MCP" if settings.binding == "MCP" else "REMOTE_NOT_A2A"
        self._settings, self._network = settings, Network(settings.endpoint, unreadable)
        self._credential = Credential(settings, self._network)
        self._under_way = 0

    async def send(
        self,
        method: str,
        url: str,
        content: bytes = b"",
        *,
        headers: Mapping[str, str],
        token: str = "",
        limit: int = MAX_ANSWER,
    ) -> Answer:
        """`content` is JSON. `token` is the caller's, for `bearer`; without one, no credential is sent."""
        settings = self._settings
        sent = {"accept": "application/json"} | ({"content-type": "application/json"} if content else {})
        sent |= {name.lower(): value for name, value in headers.items()}
        if settings.auth == "bearer":
            secret = token and checked(token)
            content = _masked(content, {secret})  # a conversation may quote it
        else:
            secret = await self._credential.value()
        if settings.auth == "api_key" and settings.key_query:
            url += f"{'&' if '?' in url else '?'}{settings.key_query}={quote(secret, safe='')}"
        elif settings.auth == "api_key":
            sent[settings.key_header.lower()] = secret
        elif secret:
            sent["authorization"] = f"Bearer {secret}"
        if len(content) > MIB and self._under_way + len(content) > _MAX_UNDER_WAY:
            raise Failure(
                429, "BRIDGE_BUSY", "The bridge holds too many large messages. This one was not sent."
            )
        self._under_way += len(content)
        try:
            answer = await self._network.send(method, url, sent, content, limit)
        finally:
            self._under_way -= len(content)
        if answer.status in (401, 403):
            self._credential.doubt()
        secrets = {secret, self._credential.previous}  # a task may quote the one that it began with
        received = {name: _masked(value.encode(), secrets).decode() for name, value in answer.headers.items()}
        return Answer(answer.status, received, _masked(answer.content, secrets))


def _masked(content: bytes, secrets: set[str]) -> bytes:
    """Without the secrets, however JSON, JSON within JSON or a URL escapes them."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        if max(re.split(r"[^\w.-]", secret), key=len).encode() not in content:
            continue
        pattern = "".join(map(_spellings, secret))
        if len(secret) < _SHORT:  # it may be part of an ordinary word
            pattern = rf"(?:(?<!\w)|(?<=\\[nrt])){pattern}(?!\w)"
        content = re.sub(pattern.encode(), b"[credential]", content)
    return content


def _spellings(character: str) -> str:
    if re.fullmatch(r"[\w.-]", character):
        return re.escape(character)
    in_a_form = f"|{_spellings('+')}" if character == " " else ""
    return rf"(?:(?i:%|\\{{1,4}}u00)(?i:{ord(character):02x})|\\{{0,7}}{re.escape(character)}{in_a_form})"
