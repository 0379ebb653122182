"""Which transports a card offers, and in which version of A2A."""

import re
from collections.abc import Mapping

from cxwire.cards.fields import Fields
from cxwire.cards.model import HTTP_JSON, JSON_RPC, Interface, is_current

_BINDINGS = {
    **dict.fromkeys(("HTTPJSON", "REST"), HTTP_JSON),
    **dict.fromkeys(("JSONRPC", "JSONRPC2", "JSONRPC20"), JSON_RPC),
}
_LEGACY_KEYS = ("url", "preferredTransport", "additionalInterfaces", "supportsAuthenticatedExtendedCard")
_ADD_REST = (
    "Serve A2A 1.0 over HTTP+JSON and list that interface in the card. ADK's `to_a2a` serves JSON-RPC only: "
    "add a2a-sdk's `create_rest_routes`, as examples/weather-agent does."
)
_ADD_VIA = (
    "Add `via: bridge` to the remote, and cxwire hosts a service that translates; or `via: direct`, to try "
    "whether CES calls JSON-RPC itself, which is unconfirmed. Or, if the agent is yours: "
)


def usable_interfaces(card: Fields, notes: list[str], any_binding: bool) -> list[Interface]:
    """The interfaces that can be called, best first. CES is known to call only HTTP+JSON."""
    offered = [*_listed(card, notes), *_legacy(card, notes)] or [_implied(card)]
    rest = [each for each in offered if each.binding == HTTP_JSON]
    rpc = [each for each in offered if each.binding == JSON_RPC and not re.match(r"0\.1\b", each.version)]
    if usable := rest + rpc if any_binding else rest:
        return sorted(usable, key=lambda each: not each.is_current)
    bindings = " and ".join(dict.fromkeys(each.binding for each in offered))
    old = " of A2A 0.1" if not rpc and bindings == JSON_RPC else ""
    cause = f"The card offers only {bindings}{old}; CX Agent Studio needs {HTTP_JSON}."
    card.refuse(None, cause, (_ADD_VIA if rpc else "") + _ADD_REST)
    return offered


def claimed_urls(data: Mapping[str, object]) -> list[str]:
    """Every address at which a card says that its agent is, whether or not the card can be used."""
    card = Fields(data, [])
    return [each.url for each in (*_listed(card, []), *_legacy(card, [])) if each.url]


def version_warnings(interface: Interface) -> list[str]:
    if interface.is_legacy:
        return [
            f"Its card is A2A 0.3 (it declares {interface.version}). CES is reported to send A2A 1.0 to "
            "/message:send, which a 0.3 server does not answer. Serve A2A 1.0, or add `via: bridge`."
        ]
    if not interface.is_current:
        return [f"Its card declares the unknown protocol version {interface.version}; CES expects 1.0."]
    return []


def _listed(card: Fields, notes: list[str]) -> list[Interface]:
    """The 1.0 shape."""
    found = []
    for entry in card.objects("supportedInterfaces"):
        binding = _binding(entry.text("protocolBinding") or entry.text("transport"), notes)
        version = entry.text("protocolVersion") or card.text("protocolVersion") or "1.0"
        if binding == HTTP_JSON and not entry.text("protocolVersion"):
            notes.append(f"The interface has no protocol version; it is read as A2A {version}.")
        if entry.text("tenant") in (".", ".."):
            entry.refuse(
                "tenant", "The tenant is part of a request's path, so it cannot be dots.", "Correct it."
            )
        found.append(
            Interface(url=entry.text("url"), binding=binding, version=version, tenant=entry.text("tenant"))
        )
    return found


def _legacy(card: Fields, notes: list[str]) -> list[Interface]:
    """The 0.3 shape, where a `url` with no transport means JSON-RPC."""
    pairs = [
        (entry, entry.text("transport") or entry.text("protocolBinding"))
        for entry in card.objects("additionalInterfaces")
    ]
    if card.text("url") or card.text("preferredTransport"):
        pairs.insert(0, (card, card.text("preferredTransport")))
    # Only the first version of A2A had `authentication`.
    version = card.text("protocolVersion") or (
        "0.1" if card.object("authentication").has("schemes") else "0.3"
    )
    if pairs and is_current(version):
        if not card.objects("supportedInterfaces"):
            notes.append(f"The card declares A2A {version} but has the 0.3 shape, so it is read as 0.3.")
        version = "0.3"
    return [
        Interface(url=e.text("url"), binding=_binding(typed, notes), version=version) for e, typed in pairs
    ]


def _implied(card: Fields) -> Interface:
    """What a card that lists no interface stands for. Keys that 1.0 dropped give its age away."""
    old = any(map(card.has, _LEGACY_KEYS)) or card.object("capabilities").has("stateTransitionHistory")
    version = card.text("protocolVersion") or ("0.3" if old else "1.0")
    return Interface(url="", binding=HTTP_JSON, version=version)


def _binding(typed: str, notes: list[str]) -> str:
    binding = _BINDINGS.get(re.sub(r"[\W_]", "", typed).upper(), typed.upper()) if typed else JSON_RPC
    if binding == HTTP_JSON != typed:
        notes.append(f"The binding `{typed}` is read as {HTTP_JSON}.")
    return binding
