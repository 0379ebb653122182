"""The lines to add to the stack file for an imported card."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from cxwire.cards import HTTP_JSON, read_card
from cxwire.cloud.importing.security import requirements, suggested_auth
from cxwire.cloud.importing.sources import Source, is_proxied
from cxwire.cloud.session import Json
from cxwire.stack.values import BaseUrl, HttpsUrl
from cxwire.wiring import Wiring, recognise

# Placeholders are ones that the stack file refuses, so none can be deployed by accident.
_NO_URL = "https://YOUR_HOST/YOUR_PATH"


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """`sections` are parts of a stack file. `notes` say what was changed, guessed or left open.

    `file` is where the card or the document belongs, below stacks/.
    """

    sections: Json
    notes: list[str]
    file: str | None


def propose(source: Source, name: str, wiring: Wiring | None) -> Proposal:
    """Raises `CardError` for a card that no app could use."""
    notes = list(source.notes)
    entry: Json
    if source.mcp:
        entry = {**recognise(_base_url(source, "", notes, exact=True)), "mcp": True}
    elif source.document:
        entry = {**recognise(_base_url(source, next(iter(source.document.servers), ""), notes))}
        entry["openapi"] = f"specs/{name}{source.suffix}"
    elif source.url and is_proxied(source.url):
        entry = _proxied(source, notes)
    else:
        card = read_card(source.data, any_binding=True)
        card = card.at(source.url or "")
        rest = card.interface.binding == HTTP_JSON
        entry = {**recognise(_base_url(source, card.interface.url, notes, exact=not rest))}
        entry["card"] = f"cards/{name}{source.suffix}"
        notes += card.notes
        if rest and not card.interface.is_legacy:
            notes += card.warnings
        else:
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
        entry["auth"] = _auth(source.data, name, notes)
        if secret := entry["auth"].get("secret"):
            sections["secrets"] = {secret: {"source": "manual"}}
    return Proposal(sections=sections, notes=notes, file=entry.get("card") or entry.get("openapi"))


def _proxied(source: Source, notes: list[str]) -> Json:
    assert source.url
    entry: Json = dict(recognise(source.url))
    if source.registered:
        _, entry["project"], _, entry["location"], *_ = source.registered.name.split("/")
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
    what = "document" if source.document else "card"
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


def _auth(card: object, name: str, notes: list[str]) -> Json:
    auth = suggested_auth(card, name)
    if auth is None:
        lack = (
            "none of the schemes that it accepts is usable by"
            if any(requirements(card))
            else "it has no security scheme for"
        )
        notes.append(f"Fill in `auth`: {lack} CX Agent Studio. For a public remote, write `{{kind: none}}`.")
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
