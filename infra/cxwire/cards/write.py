"""The two forms in which a card is written. The name and the URL always come from the stack."""

from collections.abc import Mapping
from typing import Any

from cxwire.cards.model import Card


def ces_card(card: Card, name: str, url: str) -> dict[str, Any]:
    """The five fields of CES's AgentCard; CES has no others."""
    interface = card.interface
    tenant = {"tenant": interface.tenant} if interface.tenant else {}
    return {
        "name": name,
        "description": card.description,
        "version": card.version,
        "supportedInterfaces": [
            {"url": url, "protocolBinding": interface.binding, "protocolVersion": interface.version, **tenant}
        ],
        "skills": [
            {
                "id": skill.id,
                "name": skill.name,
                "description": skill.description,
                "tags": list(skill.tags),
                "examples": list(skill.examples),
                "inputModes": list(skill.input_modes),
                "outputModes": list(skill.output_modes),
            }
            for skill in card.skills
        ],
    }


def a2a_card(card: Card, name: str, url: str, security_scheme: Mapping[str, Any]) -> dict[str, Any]:
    """The full A2A 1.0 card."""
    return ces_card(card, name, url) | {
        "capabilities": {"streaming": card.streaming},
        "defaultInputModes": list(card.input_modes or ["text/plain"]),
        "defaultOutputModes": list(card.output_modes or ["text/plain"]),
        "securitySchemes": {"default": dict(security_scheme)},
        "securityRequirements": [{"schemes": {"default": {"list": []}}}],
    }
