"""What the adapter needs of a resource type, in Pulumi's terms."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from cxwire.errors import CxwireError
from cxwire.sandbox.emulator.cloud import Json

if TYPE_CHECKING:
    from cxwire.cloud.session import Session


def session() -> "Session":
    """Most runs make no request of the adapter's own, and the engine waits for every import."""
    from cxwire.cloud.session import Session

    return Session()


@dataclass(frozen=True, kw_only=True)
class Live:
    id: str
    outputs: Json


@dataclass(frozen=True, kw_only=True)
class PropertyDiff:
    changed: list[str]
    replacing: list[str]


class HalfMade(CxwireError):
    """It failed, but the resource exists, and Pulumi must remember it."""

    def __init__(self, message: str, live: Live) -> None:
        super().__init__(message)
        self.live = live


class ResourceHandler(Protocol):
    def check(self, inputs: Json) -> Json:
        """The inputs to keep. Raises `InputError` if they cannot be used."""

    def compare(self, old: Live, inputs: Json) -> PropertyDiff: ...

    def write(self, old: Live | None, inputs: Json, *, preview: bool) -> Live: ...

    def read(self, old: Live) -> Live | None:
        """`old` has no outputs when the resource is being imported."""

    def inputs_of(self, outputs: Json) -> Json: ...

    def delete(self, old: Live) -> None: ...
