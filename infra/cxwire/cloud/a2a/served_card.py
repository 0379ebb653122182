"""Finds the card that an agent serves, which hosts keep in many places."""

from urllib.parse import urljoin, urlsplit

from cxwire.cards import claimed_urls
from cxwire.cloud.a2a.destination import OLD_WELL_KNOWN, WELL_KNOWN, Destination
from cxwire.cloud.a2a.refusals import CallError
from cxwire.cloud.a2a.transport import Deadline, Proof, UnreadableAnswer, exchange
from cxwire.cloud.session import Json

# Gateways give any of these for a path that they do not know.
_NOT_HERE = (400, 401, 403, 404, 405, 406, 410)


def find_card(destination: Destination, proof: Proof, deadline: Deadline) -> Json:
    """The card, or the most telling `CallError`."""
    urls, errors = destination.card_urls, []
    at_root = [destination.origin + path for path in (WELL_KNOWN, OLD_WELL_KNOWN) if len(urls) > 1]
    for url in dict.fromkeys([*urls, *at_root]):
        try:
            card = _get(url, destination.dialect.headers, proof, deadline)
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
