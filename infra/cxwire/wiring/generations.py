"""The names of the services that one bridge can be. estate/generations.py says why there are several."""

from dataclasses import replace

from cxwire.wiring.iam import Resource
from cxwire.wiring.unknowns import BridgeGeneration

DIGITS = 6
"""A bridge's name ends in this many hexadecimal digits, which each generation counts on from."""
_NAMES = 16**DIGITS
_MOST = 1000  # more than an app has versions to hold them


def service_of(bridge: BridgeGeneration, number: int) -> Resource:
    """Returns the service of that generation."""
    first = _first(bridge)
    digits = (int(first.id[-DIGITS:], 16) + number) % _NAMES
    return replace(first, id=f"{first.id[:-DIGITS]}{digits:0{DIGITS}x}")


def number_of(bridge: BridgeGeneration, service: Resource) -> int | None:
    """Returns which generation a service is, or None if it is no generation of this bridge."""
    try:
        number = (int(service.id[-DIGITS:], 16) - int(bridge.first_id[-DIGITS:], 16)) % _NAMES
    except ValueError:
        return None
    return number if number < _MOST and service_of(bridge, number) == service else None


def _first(bridge: BridgeGeneration) -> Resource:
    return Resource("run_service", bridge.project, bridge.first_id, bridge.region)
