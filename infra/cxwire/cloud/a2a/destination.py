"""Where a message goes, in which dialect, and with which credential."""

import re
from dataclasses import dataclass, field, replace
from enum import Enum
from urllib.parse import quote

from cxwire.cards import HTTP_JSON, JSON_RPC, Interface
from cxwire.cloud.a2a.credentials import Credential
from cxwire.cloud.a2a.transport import Deadline, Proof, check_url
from cxwire.cloud.bounds import within

WELL_KNOWN = "/.well-known/agent-card.json"
OLD_WELL_KNOWN = "/.well-known/agent.json"


class Dialect(Enum):
    """A binding and a version of A2A, as some host speaks them."""

    # binding, version, card path, fields that may hold the text
    A2A_1_0 = (HTTP_JSON, "1.0", WELL_KNOWN, ("parts",))
    A2A_0_3 = (HTTP_JSON, "0.3", WELL_KNOWN, ("content",))
    JSON_RPC_1_0 = (JSON_RPC, "1.0", WELL_KNOWN, ("parts",))
    JSON_RPC_0_3 = (JSON_RPC, "0.3", WELL_KNOWN, ("parts",))
    GEMINI_ENTERPRISE = (HTTP_JSON, "0.3", "/v1/card", ("content",))
    # The API's schema says `parts`, and Google's guide says `content`.
    CES = (HTTP_JSON, "1.0", "/extendedAgentCard", ("parts", "content"))

    def __init__(self, binding: str, version: str, card_path: str, text_fields: tuple[str, ...]) -> None:
        self.binding, self.version = binding, version
        self.card_path, self.text_fields = card_path, text_fields

    @classmethod
    def of(cls, protocol_version: str, binding: str = HTTP_JSON) -> "Dialect":
        """The dialect of an interface in a card."""
        legacy = Interface(url="", binding=binding, version=protocol_version).is_legacy
        if binding == JSON_RPC:
            return cls.JSON_RPC_0_3 if legacy else cls.JSON_RPC_1_0
        return cls.A2A_0_3 if legacy else cls.A2A_1_0

    @property
    def headers(self) -> dict[str, str]:
        """A request with no version in it is one of 0.3."""
        return {"A2A-Version": self.version} if self.version == "1.0" else {}


@dataclass(frozen=True, kw_only=True)
class Destination:
    """A remote, and how to call it.

    `url` is the base URL, and `card_path` is below it. `access` tells a refused caller what it needs.
    `secrets` are hidden in whatever the remote says, as the credential's own are.
    """

    url: str
    dialect: Dialect = Dialect.A2A_1_0
    credential: Credential | None = None
    access: str = "Check the credential."
    card_path: str | None = None
    tenant: str = ""
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        check_url(self.url)

    def method_url(self, method: str) -> str:
        if self.dialect.binding == JSON_RPC:
            return self.url
        base = self.url.rstrip("/")
        if self.dialect.version == "0.3":
            base = base.removesuffix("/v1") + "/v1"
        elif self.tenant:
            base += f"/{quote(self.tenant, safe='')}"
        return f"{base}/{method}"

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
        """Getting a token counts against the call's time."""
        credential = self.credential
        try:
            proof = within(deadline.left(), lambda: credential.proof(self.url)) if credential else Proof()
        except TimeoutError:
            raise deadline.missed(f"Signing in to {self.url}") from None
        return replace(proof, other_secrets=(*proof.other_secrets, *self.secrets))
