"""A resource as the program registered it, whether offline or with the engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cxwire.errors import Location
from cxwire.policy.unknown import UNKNOWN

ROOT = "pulumi.Stack"
TOOL_KINDS = {"tools": "cxwire.Tool", "toolsets": "cxwire.Toolset", "agents": "cxwire.HandOff"}

# Pulumi's wire format: the key and value that mark a secret, and the stand-ins for each type of unknown.
_SIGNATURE, _SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"
SECRET_MARK = {_SIGNATURE: _SECRET}
UNKNOWN_ON_THE_WIRE = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_UNKNOWNS = {
    UNKNOWN_ON_THE_WIRE,
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
}


@dataclass(frozen=True, kw_only=True)
class Registered:
    """`kind` is the type as Python spells it, such as `projects.IAMMember` or `cxwire.Tool`.

    `inputs` has Pulumi's camelCase keys. `secrets` holds those of its texts that are marked secret.
    `provider` is its provider's settings, and `source` the line of the user's code that made it.
    `package` is the Pulumi package that manages it, and empty for a component.
    `in_connections` is true of cxwire's component, and of everything that has it as an ancestor.
    """

    kind: str
    name: str
    inputs: Mapping[str, Any] = field(repr=False)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    provider: Mapping[str, Any] = field(default_factory=dict, repr=False)
    source: Location | None = None
    package: str = ""
    in_connections: bool = False

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.name}"

    def get(self, *path: str) -> Any:
        """A nested input: None if it is absent, UNKNOWN if it or what encloses it is not known."""
        value: Any = self.inputs
        for key in path:
            if value == UNKNOWN:
                break
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    def masked(self, text: str) -> str:
        """`text` without the values that are marked secret, also as IAM would spell them."""
        for secret in sorted(self.secrets - {"", UNKNOWN}, key=len, reverse=True):
            for spelling in (secret, secret.rpartition(":")[2].lower() or secret):
                text = text.replace(spelling, UNKNOWN)
        return text

    def setting(self, key: str) -> str:
        """An input such as `project`, which the provider fills in if it is left out."""
        return str(self.inputs.get(key) or self.provider.get(key) or "")


def kind_of(token: str) -> str:
    """Pulumi's type token as Python spells it: gcp:projects/iAMMember:IAMMember is projects.IAMMember."""
    package, module, name = ["", "", *token.split(":")][-3:]
    if package == "pulumi-python":
        return f"{module.removeprefix('dynamic/')}.{name}"
    module = module.partition("/")[0]
    if package == "gcp":
        return f"{module}.{name}"
    return ".".join(dict.fromkeys(part for part in (package, module, name) if part not in ("", "index")))


def package_of(token: str) -> str:
    return "cxwire" if token.startswith("pulumi-python:dynamic/cxwire:") else token.partition(":")[0]


def from_wire(properties: Mapping[str, Any]) -> tuple[dict[str, Any], frozenset[str]]:
    """Plain inputs, and the texts among them that were marked secret."""
    secrets: set[str] = set()

    def plain(value: Any, secret: bool) -> Any:
        if isinstance(value, str):
            value = UNKNOWN if value in _UNKNOWNS else value
            if secret:
                secrets.add(value)
        elif isinstance(value, float) and value.is_integer():  # the wire has no integers
            return int(value)
        elif isinstance(value, list):
            return [plain(each, secret) for each in value]
        elif isinstance(value, Mapping):
            if value.get(_SIGNATURE) == _SECRET:
                return plain(value.get("value"), True)
            return {key: plain(each, secret) for key, each in value.items() if key != "__provider"}
        return value

    return plain(properties, False), frozenset(secrets)
