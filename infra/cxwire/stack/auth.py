"""The base class of an `auth` entry. Each way to authenticate is a module in `cxwire.wiring.auth`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from cxwire.stack.base import WAYS, Model, OneOf
from cxwire.stack.values import Refusal

if TYPE_CHECKING:
    from cxwire.stack.model import Stack

SELECTS = "Selects this kind of authentication."


class AuthEntry(Model):
    """The value of `auth`. Of each set in `exclusive`, a file's key replaces the inherited ones."""

    exclusive: ClassVar[tuple[set[str], ...]] = ()

    def refusals(self, stack: "Stack") -> Iterator[Refusal]:
        """Faults that stop cxwire from making the grants. Paths start at this entry."""
        yield from ()


AuthField = Annotated[
    AuthEntry,
    OneOf(WAYS),
    Field(description="How CES authenticates. Without it, CES may send a Google access token to the URL."),
]
