"""What an OpenAPI document says."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cxwire.cards.openapi.tree import Tree
from cxwire.errors import Location, Problem
from cxwire.text import quoted, suggestion


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """An argument of an operation. `place` is path, query, header or cookie."""

    name: str
    place: str
    required: bool


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One method on one path. `body_types` are the media types of its request body, if it takes one."""

    id: str
    method: str
    path: str
    summary: str
    parameters: tuple[Parameter, ...] = ()
    body_types: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ApiDocument:
    """A valid OpenAPI 3 document. `servers` are the addresses that it claims, which are never called."""

    title: str
    description: str
    version: str
    servers: tuple[str, ...]
    operations: Mapping[str, Operation]
    data: Tree = field(repr=False)
    file: Path = field(compare=False)

    def unknown(self, ids: Iterable[str], place: Location | None = None) -> list[Problem]:
        """A problem for each of `ids` that is no operation here."""
        return [
            Problem(
                place, f"{self.file.name} has no operation {quoted(each)}.", suggestion(each, self.operations)
            )
            for each in ids
            if each not in self.operations
        ]
