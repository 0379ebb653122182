"""The authentication that the security schemes of a card or an OpenAPI document suggest."""

from collections.abc import Iterator
from typing import Any

from cxwire.cloud.session import Json

_KINDS = {
    "apikey": "key",
    **dict.fromkeys(("http", "httpauth"), "http"),
    **dict.fromkeys(("oauth", "oauth2"), "oauth"),
    **dict.fromkeys(("openidconnect", "oidc"), "openid"),
}
# What gives away a scheme that does not say what it is.
_TELLTALES = {"flows": "oauth", "openidconnecturl": "openid", "scheme": "http", "name": "key"}


def suggested_auth(document: object, name: str) -> Json | None:
    """What meets one of its requirements with a single credential; with no requirement, any usable scheme."""
    schemes = dict(
        _entries(_get(document, "securityschemes") or _get(_get(document, "components"), "securityschemes"))
    )
    alternatives = list(requirements(document)) or [{key: None} for key in schemes]
    usable = (
        _auth(schemes.get(key), name, scopes)
        for each in alternatives
        if len(each) == 1
        for key, scopes in each.items()
    )
    return next(filter(None, usable), {"kind": "none"} if {} in alternatives else None)


def requirements(document: object) -> Iterator[dict[str, list[str] | None]]:
    """The alternatives, each with all the schemes that it needs, and their scopes."""
    listed = _get(document, "securityrequirements") or _get(document, "security")
    for requirement in listed if isinstance(listed, list) else ():
        inner = _get(requirement, "schemes")
        needed = {
            key: _get(scopes, "list") or scopes
            for key, scopes in _entries(inner if isinstance(inner, dict) else requirement)
        }
        yield {key: [*map(str, scopes)] if isinstance(scopes, list) else [] for key, scopes in needed.items()}


def _auth(scheme: object, name: str, required: list[str] | None) -> Json | None:
    kind = _KINDS.get(_folded(_text(scheme, "type")))
    for key, inner in _entries(scheme):
        if isinstance(inner, dict) and (wrapped := _KINDS.get(_folded(key).removesuffix("securityscheme"))):
            kind, scheme = wrapped, inner
    if not _text(scheme, "type"):
        kind = kind or next((each for field, each in _TELLTALES.items() if _get(scheme, field)), None)
    place = (_text(scheme, "in") or _text(scheme, "location")).lower()
    flow = _get(_get(scheme, "flows"), "clientcredentials")
    if kind == "key" and place in ("header", "query") and _text(scheme, "name"):
        return {"kind": "api_key", place: _text(scheme, "name"), "secret": f"{name}-key"}
    if kind == "oauth" and _text(flow, "tokenurl"):
        scopes = [scope for scope, _ in _entries(_get(flow, "scopes"))] if required is None else required
        client = {
            "client_id": "YOUR CLIENT ID",
            "secret": f"{name}-client",
            "token_url": _text(flow, "tokenurl"),
        }
        return {"kind": "oauth", **client} | ({"scopes": scopes} if scopes else {})
    if kind == "openid" and _text(scheme, "openidconnecturl").startswith("https://accounts.google.com/"):
        return {"kind": "id_token"}
    if kind in ("oauth", "openid") or (kind == "http" and _text(scheme, "scheme").lower() == "bearer"):
        return {"kind": "bearer", "variable": f"{name.replace('-', '_')}_token"}
    return None


def _folded(key: str) -> str:
    return key.replace("_", "").replace("-", "").lower()


def _entries(value: object) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []


def _get(value: object, folded: str) -> Any:
    return next((item for key, item in _entries(value) if _folded(key) == folded), None)


def _text(value: object, folded: str) -> str:
    found = _get(value, folded)
    return found if isinstance(found, str) else ""
