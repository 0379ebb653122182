"""Reads any agent card; writes the CES form and the full A2A form."""

from cxwire.cards.model import HTTP_JSON, JSON_RPC, Card, CardError, Interface, Skill, a2a_card, ces_card
from cxwire.cards.read import claimed_urls, parse_card, read_card

__all__ = [
    "HTTP_JSON",
    "JSON_RPC",
    "Card",
    "CardError",
    "Interface",
    "Skill",
    "a2a_card",
    "ces_card",
    "claimed_urls",
    "parse_card",
    "read_card",
]
