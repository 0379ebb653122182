"""Which fields of a live tool follow the stack, and which may be left as someone set them in the console."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from cxwire.cards.openapi import same_api
from cxwire.wiring.names import origin
from cxwire.wiring.targets import Json
from cxwire.wiring.values import ResourceName

VARIANTS = ("remoteAgentTool", "openApiToolset", "mcpToolset", "remoteA2aAgent")
FIXED = (
    *("agentCard", "openApiSchema", "serverAddress", "apiAuthentication"),
    *("inputVariableMapping", "outputVariableMapping", "statefulAgent", "timeout"),
)
OPTIONAL = ("name", "description", "executionType", "customHeaders", "tlsConfig", "serviceDirectoryConfig")
_ID_TOKEN = "serviceAgentIdTokenAuthConfig"

ById = Callable[[str], str]
"""Gives a resource's name with its project's id in place of the number."""


@dataclass(frozen=True)
class DeclaredTool:
    """A tool's REST body, and those of the `OPTIONAL` fields that the stack states."""

    body: Json
    stated: Collection[str] = ()


def variant_of(body: Json) -> str | None:
    """The key that gives a tool its type, if it is one that cxwire makes."""
    return next((key for key in VARIANTS if key in body), None)


def backend_in(body: Json) -> Json:
    """The part that says what it calls, and how."""
    found: Json = body.get(variant_of(body) or "", {})
    inner: Json = found.get("a2aConfig", found)
    return inner


def field_of(body: Json, field: str) -> Any:
    holder, key = _place(body, field)
    return holder.get(key)


def key_version(body: Json) -> str | None:
    """The name of the secret version that a tool uses."""
    configs = (field_of(body, "apiAuthentication") or {}).values()
    return next((v for config in configs for key, v in config.items() if key.endswith("SecretVersion")), None)


def differences(
    declared: DeclaredTool, live: Json, earlier: DeclaredTool | None = None, by_id: ById = str
) -> list[str]:
    """The fields in which a live tool must change. `earlier` is what the stack wrote last."""
    if variant_of(live) != variant_of(declared.body):
        return ["type"]

    def same(body: Json, field: str) -> bool:
        ours, theirs = field_of(body, field), field_of(live, field)
        if field == "timeout":
            default = "60s" if live.get("executionType") == "ASYNCHRONOUS" else "30s"
            return bool((ours or default) == (theirs or default))
        if field == "openApiSchema" and ours and theirs:
            return same_api(ours, theirs)
        if field == "agentCard" and ours and theirs:
            theirs = _as_called(theirs, ours)
        return _same(ours, theirs, by_id)

    def is_ours(field: str) -> bool:
        """A default is ours for as long as nobody has changed it."""
        was_ours = earlier and (field in earlier.stated or same(earlier.body, field))
        return bool(field in FIXED or field in declared.stated or was_ours)

    return [field for field in (*FIXED, *OPTIONAL) if not same(declared.body, field) and is_ours(field)]


def patch(wanted: Json, live: Json, fields: Collection[str]) -> tuple[Json, list[str]]:
    """The body and the mask of an update that gives `fields` their wanted values, and keeps all else."""
    variant, old = variant_of(wanted), variant_of(live)
    assert variant and old
    if variant != old:
        return wanted, [*wanted, old]
    body: Json = {variant: copy.deepcopy(live[variant])}
    mask: dict[str, None] = {}
    for field in fields:
        holder, key = _place(body, field)
        holder.pop(key, None)
        if value := field_of(wanted, field):
            holder[key] = value
        mask[key if holder is body else variant] = None
    return body, list(mask)


def _as_called(live: Json, ours: Json) -> Json:
    """A card pasted into the console may end its address in a slash, and list other bindings there."""

    def trimmed(interface: Json) -> Json:
        return interface | {"url": interface.get("url", "").rstrip("/")}

    (wanted,), listed = ours["supportedInterfaces"], live.get("supportedInterfaces", ())
    offered = any(_same(trimmed(wanted), trimmed(each), str) for each in listed)
    at_one_host = all(f"{each.get('url')}/".startswith(f"{origin(wanted['url'])}/") for each in listed)
    return live | {"supportedInterfaces": [wanted]} if offered and at_one_host else live


def _place(body: Json, field: str) -> tuple[Json, str]:
    """A toolset has its name and description at the top, and an A2A tool inside."""
    variant = variant_of(body)
    if field in ("timeout", "executionType"):
        return body, field
    if field in ("name", "description") and variant != "remoteAgentTool":
        return body, "displayName" if field == "name" else field
    return backend_in(body), field


def _same(wanted: Any, live: Any, by_id: ById) -> bool:
    """Google leaves out empty values, and may answer with a project's number where its id was sent."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        if (_ID_TOKEN in wanted) != (_ID_TOKEN in live):  # an empty object, whose presence is the value
            return False
        return all(_same(wanted.get(key), live.get(key), by_id) for key in wanted.keys() | live.keys())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(_same(a, b, by_id) for a, b in zip(wanted, live, strict=True))
    if wanted != live and all(str(each).startswith("projects/") for each in (wanted, live)):
        ours, theirs = ResourceName(wanted), ResourceName(live)
        # The rest is compared first, since `by_id` may have to ask Google.
        return ours.ids | {"projects": ""} == theirs.ids | {"projects": ""} and by_id(ours) == by_id(theirs)
    return bool((wanted or None) == (live or None))
