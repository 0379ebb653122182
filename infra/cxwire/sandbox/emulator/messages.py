"""Requests and replies, as handlers see them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.cloud import Cloud, Json


@dataclass(frozen=True, kw_only=True)
class Request:
    """One for `https://HOST/PATH`. `path` has no leading slash; header names are in lower case."""

    cloud: Cloud = field(repr=False)
    endpoint: str
    method: str
    host: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    data: bytes = field(repr=False)
    query_text: str = field(default="", repr=False)
    """The query as it came, in which a name may stand twice."""

    @property
    def token(self) -> str | None:
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return token if scheme.lower() == "bearer" and token else None


@dataclass(frozen=True, kw_only=True)
class Call(Request):
    """A request for a method of one of Google's APIs, from a known caller, with a valid body."""

    version: str
    resource: str
    """The full name in the path, up to its last id: a `create` or a `list` gets the parent."""
    body: Json
    mask: tuple[str, ...]

    @property
    def project(self) -> str:
        return self.cloud.project_of(self.resource)

    def require(self, permission: str, resource: str | None = None) -> None:
        access.require(self.cloud, self.token, permission, resource or self.resource)


@dataclass(frozen=True, kw_only=True)
class HttpReply:
    """Bytes, or an iterable of them, which is streamed without the state's lock."""

    status: int = 200
    body: bytes | Iterable[bytes] = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, value: object, status: int = 200) -> "HttpReply":
        headers = {"Content-Type": "application/json; charset=UTF-8"}
        return cls(status=status, body=json.dumps(value).encode(), headers=headers)
