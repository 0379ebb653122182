"""The stack file's entry for an imported remote, with the `auth` that its security schemes suggest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from cxwire.cards import HTTP_JSON, read_card
from cxwire.cloud.importing.sources import Source, is_proxied
from cxwire.cloud.session import Json
from cxwire.stack.values import BaseUrl, HttpsUrl
from cxwire.wiring import Wiring, recognise
from cxwire.wiring.values import ResourceName

# Placeholders are ones that the stack file refuses, so none can be deployed by accident.
_NO_URL = "https://YOUR_HOST/YOUR_PATH"
_KINDS = {
    "apikey": "key",
    **dict.fromkeys(("http", "httpauth"), "http"),
    **dict.fromkeys(("oauth", "oauth2"), "oauth"),
    **dict.fromkeys(("openidconnect", "oidc"), "openid"),
}
# For a scheme with no `type`: the field that shows which kind it is.
_TELLTALES = {"flows": "oauth", "openidconnecturl": "openid", "scheme": "http", "name": "key"}


@dataclass(frozen=True, kw_only=True)
class ImportedEntry:
    """What to add to the stack file. `sections` are its parts, and `notes` say what was guessed or left open.

    `file` is where the card or the document belongs, below stacks/.
    """

    sections: Json
    notes: list[str]
    file: str | None


def propose(source: Source, name: str, wiring: Wiring | None) -> ImportedEntry:
    """The entry for a source. Raises `CardError` for a card that no app could use."""
    notes = list(source.notes)
    entry: Json
    file = None
    if source.mcp:
        entry = {**recognise(_base_url(source, "", notes, exact=True)), "mcp": True}
        if source.unread:
            notes.append(
                f"Its tools were not saved. {source.unread.removesuffix('.')}. Once the stack has this entry "
                "and its credential, import it again with `-s STACK`."
            )
        else:
            entry["mcp"] = file = f"specs/{name}.json"
            notes.append("List the tools that an app may run in its call's `operations`.")
    elif source.document:
        entry = {**recognise(_base_url(source, next(iter(source.document.servers), ""), notes))}
        entry["openapi"] = file = f"specs/{name}{source.suffix}"
    elif source.url and is_proxied(source.url):
        entry = _proxied(source, notes)
    else:
        card = read_card(source.data, any_binding=True)
        card = card.at(source.url or "")
        rest = card.interface.binding == HTTP_JSON
        entry = {**recognise(_base_url(source, card.interface.url, notes, exact=not rest))}
        entry["card"] = file = f"cards/{name}{source.suffix}"
        notes += card.notes
        if rest and not card.interface.is_legacy:
            notes += card.warnings
        elif entry["kind"] != "external":  # a third party is called through a bridge anyway
            entry["via"] = "bridge"
            notes.append(
                f"It speaks A2A {card.interface.version} over {card.interface.binding}, "
                "so apps need a bridge."
            )
    sections: Json = {"remotes": {name: entry}}
    if "project" in entry:
        entry["project"] = _project_key(entry["project"], wiring, notes)
    elif "service" in entry:
        entry |= {"project": "YOUR PROJECT", "region": "YOUR REGION"}
        notes.append("Fill in the service's project and region; this address does not give them.")
    else:
        entry["auth"] = _auth(source, name, notes)
        if secret := entry["auth"].get("secret"):
            sections["secrets"] = {secret: {"source": "manual"}}
    return ImportedEntry(sections=sections, notes=notes, file=file)


def _proxied(source: Source, notes: list[str]) -> Json:
    assert source.url
    entry: Json = dict(recognise(source.url))
    if source.registered:
        listed = ResourceName(source.registered.name)
        entry |= {"project": listed.project, "location": listed.location}
    entry["display_name"] = (
        source.registered.display_name if source.registered else read_card(source.data).name
    )
    agent = re.sub(r".*?/(projects/.*)/a2a", r"\1", source.url)
    notes.append(
        "A Gemini Enterprise agent is found in the registry, so no card is saved. For an app to call it, "
        f"add `via: bridge`, a `card`, and `agent: {agent}`."
    )
    return entry


def _base_url(source: Source, claimed: str, notes: list[str], *, exact: bool = False) -> str:
    """A card may say where on its host the agent is, but not send the credential to another host."""
    own, given = _usable(claimed, exact), _usable(source.url or "", exact)
    what = "file" if source.mcp else "document" if source.document else "card"
    if given and (source.registered or not own or urlsplit(own).netloc != urlsplit(given).netloc):
        if own != given and claimed:
            notes.append(f"The {what} gives its URL as {claimed}, which is not used.")
        return given
    if not own:
        lack = f"'s own ({claimed}) is not a public HTTPS address" if claimed else " names no address"
        notes.append(f"Fill in `url`: the {what}{lack}.")
    elif not given:
        notes.append(f"The address {own} is the {what}'s own claim. Check it: the credential will go there.")
    return own or _NO_URL


def _usable(url: str, exact: bool) -> str | None:
    try:
        base: str = TypeAdapter(HttpsUrl if exact else BaseUrl).validate_python(
            re.sub(r"/message:(send|stream)/?$", "", url)
        )
    except ValidationError:
        return None
    return base


def _auth(source: Source, name: str, notes: list[str]) -> Json:
    if source.mcp and source.url and not source.unread:
        notes.append(
            "Check `auth`: a server that lists its tools to anyone may want a credential to run them."
        )
        return {"kind": "none"}
    auth = suggested_auth(source.data, name)
    if auth is None:
        if source.mcp:
            lack = "ask the server's owner how to authenticate"
        elif any(requirements(source.data)):
            lack = "none of the schemes that it accepts is usable by CX Agent Studio"
        else:
            lack = "it has no security scheme for CX Agent Studio"
        notes.append(f"Fill in `auth`: {lack}. For a public remote, write `{{kind: none}}`.")
        return {"kind": "api_key", "header": "YOUR HEADER", "secret": f"{name}-key"}
    if auth["kind"] == "oauth":
        notes.append("Fill in `client_id`, and check `token_url`: the client secret will go there.")
    return auth


def _project_key(project: str, wiring: Wiring | None, notes: list[str]) -> str:
    for each in wiring.projects if wiring else ():
        if project in (each.id, each.number):
            return each.key
    notes.append(f"The stack's `projects` must list the project {project}.")
    return project


def suggested_auth(document: object, name: str) -> Json | None:
    """An `auth` that meets one of the document's requirements. If it has none, any usable scheme will do."""
    schemes = dict(
        _entries(_get(document, "securityschemes") or _get(_get(document, "components"), "securityschemes"))
    )
    alternatives = list(requirements(document)) or [{key: None} for key in schemes]
    usable = (
        _auth_for_scheme(schemes.get(key), name, scopes)
        for each in alternatives
        if len(each) == 1
        for key, scopes in each.items()
    )
    return next(filter(None, usable), {"kind": "none"} if {} in alternatives else None)


def requirements(document: object) -> Iterator[dict[str, list[str] | None]]:
    """The document's alternative requirements. Each maps the schemes that it needs to their scopes."""
    listed = _get(document, "securityrequirements") or _get(document, "security")
    for requirement in listed if isinstance(listed, list) else ():
        inner = _get(requirement, "schemes")
        needed = {
            key: _get(scopes, "list") or scopes
            for key, scopes in _entries(inner if isinstance(inner, dict) else requirement)
        }
        yield {key: [*map(str, scopes)] if isinstance(scopes, list) else [] for key, scopes in needed.items()}


def _auth_for_scheme(scheme: object, name: str, required: list[str] | None) -> Json | None:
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
