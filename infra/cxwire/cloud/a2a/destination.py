"""Where a message goes, in which dialect and with which credential, and where that agent serves its card."""

import re
from dataclasses import dataclass, field, replace
from enum import Enum
from urllib.parse import urljoin, urlsplit

from cxwire.bridge.relay import protocol
from cxwire.cards import HTTP_JSON, JSON_RPC, Interface, claimed_urls
from cxwire.cloud.a2a.credentials import CallCredential
from cxwire.cloud.a2a.transport import CallError, Deadline, Proof, UnreadableAnswer, check_url, exchange
from cxwire.cloud.session import Json, within

WELL_KNOWN = "/.well-known/agent-card.json"
OLD_WELL_KNOWN = "/.well-known/agent.json"
# Gateways give any of these for a path that they do not know.
_NOT_HERE = (400, 401, 403, 404, 405, 406, 410)


class Dialect(Enum):
    """A binding and a version of A2A, as some host speaks them."""

    # binding, version, card path
    A2A_1_0 = (HTTP_JSON, "1.0", WELL_KNOWN)
    A2A_0_3 = (HTTP_JSON, "0.3", WELL_KNOWN)
    JSON_RPC_1_0 = (JSON_RPC, "1.0", WELL_KNOWN)
    JSON_RPC_0_3 = (JSON_RPC, "0.3", WELL_KNOWN)
    GEMINI_ENTERPRISE = (HTTP_JSON, "0.3", "/v1/card")
    CES = (HTTP_JSON, "1.0", "/extendedAgentCard")

    def __init__(self, binding: str, version: str, card_path: str) -> None:
        self.binding, self.version, self.card_path = binding, version, card_path

    @classmethod
    def of(cls, protocol_version: str, binding: str = HTTP_JSON) -> "Dialect":
        """The dialect of an interface in a card."""
        legacy = Interface(url="", binding=binding, version=protocol_version).is_legacy
        if binding == JSON_RPC:
            return cls.JSON_RPC_0_3 if legacy else cls.JSON_RPC_1_0
        return cls.A2A_0_3 if legacy else cls.A2A_1_0


@dataclass(frozen=True, kw_only=True)
class Destination:
    """A remote, and how to call it.

    `url` is the base URL, and `card_path` is below it. `access` tells a refused caller what it needs.
    `secrets` are hidden in whatever the remote says, as the credential's own are.
    """

    url: str
    dialect: Dialect = Dialect.A2A_1_0
    credential: CallCredential | None = None
    access: str = "Check the credential."
    card_path: str | None = None
    tenant: str = ""
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        check_url(self.url)

    @property
    def wire(self) -> protocol.Dialect:
        """What writes this remote's requests, as it does in a bridge."""
        return protocol.Dialect(self.dialect.binding, self.dialect.version, self.tenant)

    @property
    def card_url(self) -> str:
        path = self.dialect.card_path if self.card_path is None else self.card_path
        base = self.url.rstrip("/")
        return (base.removesuffix("/v1") if path.startswith("/v1/") else base) + path if path else self.url

    @property
    def card_urls(self) -> list[str]:
        """Where this agent's own card may be, likeliest first. All are on its host."""
        if not self.card_url.endswith(WELL_KNOWN) or self.card_path == "":
            return [self.card_url]
        base = self.url.rstrip("/")
        paths = (WELL_KNOWN, OLD_WELL_KNOWN, "/agentCard/v1.0", "/agentCard/v0.3", "/v1/card")
        urls = [base + path for path in paths]
        if (above := base.removesuffix("/v1")) not in (base, self.origin):
            urls += [above + path for path in paths]
        if service_now := re.fullmatch(r"(.+)/agent(/id/[^/]+)", base):
            urls.append(f"{service_now[1]}/agent_card{service_now[2]}")
        if lang_graph := re.fullmatch(r"(.+)/a2a/([-\w]+)", base):
            urls.append(f"{lang_graph[1]}{WELL_KNOWN}?assistant_id={lang_graph[2]}")
        return urls

    @property
    def origin(self) -> str:
        return "/".join(self.url.split("/")[:3])

    def proof(self, deadline: Deadline) -> Proof:
        """What the credential adds to a request. Getting a token counts against the deadline."""
        credential = self.credential
        try:
            proof = within(deadline.left(), lambda: credential.proof(self.url)) if credential else Proof()
        except TimeoutError:
            raise deadline.missed(f"Signing in to {self.url}") from None
        return replace(proof, other_secrets=(*proof.other_secrets, *self.secrets))


def find_card(destination: Destination, proof: Proof, deadline: Deadline) -> Json:
    """Fetches the agent's card from the places where hosts keep it, or raises the most useful `CallError`."""
    urls, errors = destination.card_urls, []
    at_root = [destination.origin + path for path in (WELL_KNOWN, OLD_WELL_KNOWN) if len(urls) > 1]
    for url in dict.fromkeys([*urls, *at_root]):
        try:
            card = _get(url, destination.wire.headers, proof, deadline)
        except CallError as error:
            if error.code not in _NOT_HERE and not isinstance(error, UnreadableAnswer):
                raise
            errors.append(error)
            continue
        # A server that ignores the query gives the root's card.
        is_shared = url.partition("?")[0] in at_root and url.partition("?")[0] not in urls
        if not (is_shared and (other := _other_agent(card, destination.url))):
            return card
        fix = "Give this agent's own card, by its address or as a file; or use that URL, if you meant it."
        reason = f"this is the card of the agent at {other}, and {destination.url} serves none."
        errors.append(CallError(f"GET {url}", 0, reason, fix))
        break
    raise next((each for each in errors if each.code not in (404, 405)), errors[0])


def _get(url: str, headers: dict[str, str], proof: Proof, deadline: Deadline) -> Json:
    try:
        with exchange("GET", url, proof, deadline, headers) as answer:
            card: Json = answer.mask.value(answer.json())
            if not (isinstance(card, dict) and card.keys() & {"name", "description", "skills"}):
                raise ValueError("not a card")
            return card
    except CallError as error:
        if not (headers and (error.name == "VERSION_NOT_SUPPORTED" or error.code in (400, 406))):
            raise
    return _get(url, {}, proof, deadline)


def _other_agent(card: Json, url: str) -> str | None:
    """An address on the host of `url` that the card names, if it does not name `url` itself."""
    host, path = place_of(url)
    named = {each: place_of(each, url) for each in claimed_urls(card)}
    others = [each for each, place in named.items() if place[0] == host]
    return None if (host, path) in named.values() else next(iter(others), None)


def place_of(url: str, base: str = "") -> tuple[str, str]:
    """The host and the path of a URL, however it spells them."""
    try:
        parts = urlsplit(urljoin(base, url))
    except ValueError:
        return "", ""
    return parts.netloc.lower().removesuffix(":443"), parts.path.rstrip("/")
