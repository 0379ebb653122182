"""The bridge's settings, read from environment variables."""

import itertools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

_URL = r"https://[\w.-]+(:\d{1,5})?([/?][!-~]*)?"
_NAME = r"[\w.-]+"
_SECRET_VERSION = r"projects/[\w.:-]+/secrets/[\w-]+/versions/\w+"


class SettingsError(Exception):
    """A variable that is missing or wrong."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The one remote, and how to speak and sign in to it. No secret value is among them."""

    url: str
    binding: str
    version: str
    tenant: str
    timeout: float
    auth: str
    secret_version: str
    key_header: str
    key_query: str
    client_id: str
    token_url: str
    account: str
    scopes: tuple[str, ...]
    send: str
    """`task` or `conversation`; empty for MCP."""
    inputs: tuple[str, ...]
    """What may be passed on: the remote's variables for A2A, and headers for MCP."""
    operations: tuple[str, ...] | None
    """The MCP tools that may be listed and run. None allows any."""
    tools: tuple[dict[str, Any], ...]
    """The committed definitions of MCP tools."""
    connection: str
    """For the log only."""
    metadata_host: str
    endpoint: str
    """Where the sandbox serves `https://HOST/PATH`; empty on Google Cloud."""

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Self:
        def get(name: str, pattern: str, *, needed: bool = True) -> str:
            value = environment.get(f"BRIDGE_{name}", "")
            if (value or needed) and not re.fullmatch(pattern, value):
                raise SettingsError(f"BRIDGE_{name} must match {pattern}")
            return value

        def decoded(name: str) -> object:
            try:
                return json.loads(environment[f"BRIDGE_{name}"])
            except ValueError:
                return None

        def names(name: str) -> tuple[str, ...] | None:
            if f"BRIDGE_{name}" not in environment:
                return None
            if isinstance(value := decoded(name), list) and all(isinstance(each, str) for each in value):
                return tuple(value)
            raise SettingsError(f"BRIDGE_{name} must be a JSON list of names")

        def tool(number: int) -> dict[str, Any]:
            if isinstance(value := decoded(f"TOOL_{number}"), dict) and isinstance(value.get("name"), str):
                return value
            raise SettingsError(f"BRIDGE_TOOL_{number} must be a JSON object with a name")

        numbers = itertools.takewhile(lambda each: f"BRIDGE_TOOL_{each}" in environment, itertools.count())
        binding = get("BINDING", r"JSONRPC|HTTP\+JSON|MCP")
        auth = get("AUTH", "none|access_token|id_token|api_key|oauth|service_account|bearer")
        url, key_query = get("URL", _URL), get("KEY_QUERY", _NAME, needed=False)
        if auth == "access_token" and not (urlsplit(url).hostname or "").endswith(".googleapis.com"):
            raise SettingsError("BRIDGE_AUTH=access_token is for hosts under googleapis.com only")
        return cls(
            url=url,
            binding=binding,
            version=get("VERSION", r"1\.0|0\.3", needed=binding != "MCP"),
            tenant=environment.get("BRIDGE_TENANT", ""),
            timeout=float(get("TIMEOUT_SECONDS", r"(?=.*[1-9])\d+(\.\d+)?", needed=False) or 28),
            auth=auth,
            secret_version=get("SECRET_VERSION", _SECRET_VERSION, needed=auth in ("api_key", "oauth")),
            key_header=get("KEY_HEADER", _NAME, needed=auth == "api_key" and not key_query),
            key_query=key_query,
            client_id=get("CLIENT_ID", "[!-~]+", needed=auth == "oauth"),
            token_url=get("TOKEN_URL", _URL, needed=auth == "oauth"),
            account=get("ACCOUNT", rf"{_NAME}@{_NAME}", needed=auth == "service_account"),
            scopes=tuple(environment.get("BRIDGE_SCOPES", "").split()),
            send=get("SEND", "task|conversation", needed=binding != "MCP"),
            inputs=names("INPUTS") or (),
            operations=names("OPERATIONS"),
            tools=tuple(map(tool, numbers)),
            connection=environment.get("BRIDGE_CONNECTION", ""),
            metadata_host=environment.get("GCE_METADATA_HOST", ""),
            endpoint=environment.get("CXWIRE_ENDPOINT", ""),
        )
