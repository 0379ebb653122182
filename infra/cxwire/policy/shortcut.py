"""Records cxwire's own plain resources without the dozens of tasks that Pulumi's SDK starts for each.

The program still constructs every resource, and the user's transformations have run by then. Anything with
an Output, a provider or a transform, and all that the user's code makes, takes the SDK's whole way. This
replaces an undocumented function of the SDK; a test holds both ways to the same record.
"""

import asyncio
import sys
from functools import cache
from types import FrameType
from typing import Any

import pulumi
from pydantic.alias_generators import to_camel

from cxwire.policy.monitor import ROOT_TYPE, Monitor
from cxwire.policy.registered import kind_of, package_of
from cxwire.wiring.resource_types import RESOURCE_TYPES

_MEMBERS = {row.member_class for row in RESOURCE_TYPES.values()}
_camel, _kind = cache(to_camel), cache(kind_of)


class _Ready(pulumi.Output[Any]):
    """An Output that costs nothing until it is used. None stands for an unknown value."""

    def __init__(self, resource: pulumi.Resource, value: object) -> None:
        self.__dict__["_unused"] = resource, value

    def __getattr__(self, name: str) -> Any:
        if not (unused := self.__dict__.pop("_unused", None)):
            return super().__getattr__(name)
        resource, value = unused
        super().__init__({resource}, asyncio.sleep(0, value), asyncio.sleep(0, value is not None))
        return getattr(self, name)


def take_shortcut(monitor: Monitor) -> None:
    sdk: Any = sys.modules["pulumi.resource"]
    whole_way, lineages = sdk.register_resource, dict[int, str]()

    def register(*arguments: Any) -> None:
        resource, token, name, custom, _, _, props, opts, *_ = arguments
        above = lineages.get(id(opts.parent))
        lineage = f"{above}${token}" if above and above != ROOT_TYPE else token
        is_member = _kind(token) in _MEMBERS
        if not (
            monitor.shortcut
            and custom
            and (is_member or package_of(token) == "cxwire")
            and not (opts.transforms or opts.provider or resource._provider)
            and _is_plain(props)
            and _is_cxwires(sys._getframe(1), monitor)
        ):
            lineages[id(resource)] = lineage
            whole_way(*arguments)
            return
        inputs = {_camel(key) if is_member else key: each for key, each in props.items() if each is not None}
        urn = monitor.note_plain(token, lineage, name, inputs)
        for key, value in {**props, "urn": urn, "id": None}.items():
            resource.__dict__[key] = _Ready(resource, value)

    sdk.register_resource = register


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, str | int | None)


def _is_cxwires(frame: FrameType | None, monitor: Monitor) -> bool:
    while frame and (users := monitor.made_by_user(frame.f_code.co_filename)) is None:
        frame = frame.f_back
    return bool(frame) and not users
