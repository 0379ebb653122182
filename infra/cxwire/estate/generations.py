"""Which service is a call's bridge now.

A bridge's name follows from its settings. But its account follows from the stack's name, and the version of a
`source: pulumi` key from Pulumi's config, so either can change while the name stays. A served version must
keep both. So `up` then makes the bridge's next *generation*: a new service beside the old one.
"""

import itertools
from collections.abc import Mapping
from typing import Any

from cxwire.cloud.ownership import owner_of
from cxwire.estate import ask
from cxwire.estate.bridges import KEY, LiveBridge, bridge_in
from cxwire.estate.model import Estate, Unreadable
from cxwire.estate.policies import account_named
from cxwire.wiring import Known, Reference, Resource, Wiring
from cxwire.wiring.generations import number_of, service_of
from cxwire.wiring.model import Bridge
from cxwire.wiring.unknowns import references
from cxwire.wiring.values import ResourceName

Recorded = Mapping[Resource, Mapping[str, Any]]
"""The outputs of the services in Pulumi's state."""


def generations_to_deploy(wiring: Wiring, estate: Estate, recorded: Recorded) -> Known:
    """Chooses the generation of each bridge for `up`. A key that this run adds is a placeholder still."""
    chosen: dict[Reference, str] = {}
    for bridge in wiring.bridges:
        if number := _to_deploy(bridge, estate, recorded):
            chosen[bridge.generation] = str(number)
    return chosen


def generations_deployed(wiring: Wiring, estate: Estate) -> Known:
    """Finds the generation of each bridge without a state: the one with its account and its newest key."""
    found: dict[Reference, str] = {}
    for bridge in wiring.bridges:
        first = _bridge_at(bridge, 0, estate, {})
        if first and first.member == bridge.service.account.member and not bridge.key_from_config:
            continue
        keys = {}
        for number in _numbers_in_use(bridge, estate, {}):
            live = _bridge_at(bridge, number, estate, {})
            if live and live.member == bridge.service.account.member:
                keys[number] = _key_number(live.settings)
        if newest := max(keys, key=keys.__getitem__, default=0):
            found[bridge.generation] = str(newest)
    return found


def _to_deploy(bridge: Bridge, estate: Estate, recorded: Recorded) -> int:
    """The generation that has the declared account and key, or else the first that does not exist."""
    for number in _numbers_in_use(bridge, estate, recorded):
        existing = _bridge_at(bridge, number, estate, recorded)
        if existing and _may_stay(existing, bridge):
            return number
    for number in itertools.count():
        existing = _bridge_at(bridge, number, estate, recorded)
        if existing is None or _may_stay(existing, bridge):
            break
    return number


def _numbers_in_use(bridge: Bridge, estate: Estate, recorded: Recorded) -> list[int]:
    """The generations that the state has or, if it has none, that the region has."""
    numbers = {number_of(bridge.generation, service) for service in recorded} - {None}
    if not numbers:
        for body in estate.found(ask.services(bridge.service.project, bridge.service.region)) or ():
            numbers.add(number_of(bridge.generation, Resource.named(body["name"])))
    return sorted(number for number in numbers if number is not None)


def _bridge_at(bridge: Bridge, number: int, estate: Estate, recorded: Recorded) -> LiveBridge | None:
    service = service_of(bridge.generation, number)
    body = estate.found(ask.service(service)) or recorded.get(service)
    return bridge_in(estate, service, body)


def _may_stay(existing: LiveBridge, bridge: Bridge) -> bool:
    """Whether `up` can update it in place, and leave its callers the account and the key that they have."""
    if bridge.key_from_config:
        is_same_key = _key_number(existing.settings) == _key_number(bridge.service.env)
        if references(bridge.service.env[KEY]) or not is_same_key:
            return False
    if existing.member == bridge.service.account.member:
        return True
    # An account that cxwire did not make was put there by hand, and `up` is to undo that.
    account = account_named(existing.member)
    found = existing.estate.answer(ask.account(account)) if account else None
    return not isinstance(found, Unreadable) and owner_of(found or {}) is None


def _key_number(settings: Mapping[str, str]) -> int:
    """The version of its key; 0 if it has no key, or reads `latest`."""
    version = ResourceName(settings.get(KEY, "")).id
    return int(version) if version.isdecimal() else 0
