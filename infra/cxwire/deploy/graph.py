"""What has been registered so far, so that each resource waits for what it needs and for nothing else."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import pulumi

from cxwire.cloud.ownership import mark
from cxwire.deploy.leftovers import Leftovers
from cxwire.deploy.resources import Settled
from cxwire.stack import Stack
from cxwire.wiring import Known, ProjectNumber, Reference
from cxwire.wiring.iam import GrantKey
from cxwire.wiring.scope import Scope

T = TypeVar("T")


class Graph:
    def __init__(
        self, parent: pulumi.Resource, stack: Stack, known: Known, leftovers: Leftovers | None = None
    ) -> None:
        self.stack, self.leftovers = stack, leftovers or Leftovers()
        self._parent, self._known = parent, known
        self._providers: dict[Hashable, pulumi.Resource] = {}
        self.owner = f"{pulumi.get_project()}/{pulumi.get_stack()}"
        self.mark = mark(self.owner)
        self.generated: dict[Reference, pulumi.Output[str]] = {}

    def provide(self, what: Hashable, resource: pulumi.Resource) -> None:
        """`what` is the Wiring's own name for it: an Api, a member, a Resource, a role or a grant's key."""
        self._providers[what] = resource

    def after(self, *needed: Hashable, **options: Any) -> pulumi.ResourceOptions:
        """Options for a child. What the stack does not provide is taken to exist already."""
        waits = [self._providers[what] for what in dict.fromkeys(needed) if what in self._providers]
        return pulumi.ResourceOptions(parent=self._parent, depends_on=waits, **options)

    def settled(self, grants: Iterable[GrantKey], name: str) -> Hashable:
        """What to wait for in order to use these grants, and not only to have made them."""
        if made := [key for key in grants if key in self._providers]:
            listed = [" ".join(key).strip() for key in made]
            self.provide((Settled, name), Settled(name, grants=listed, opts=self.after(*made)))
        return Settled, name

    def number(self, project: str) -> str:
        return str(Scope(self.stack, self._known).value(ProjectNumber(project)))

    def once_known(self, pending: Iterable[Reference], derive: Callable[[Scope], T]) -> pulumi.Output[T]:
        """Derive a value again when Google has generated the ids that it holds."""
        waiting = [reference for reference in pending if reference in self.generated]

        def with_values(values: list[str]) -> T:
            return derive(Scope(self.stack, {**self._known, **dict(zip(waiting, values, strict=True))}))

        return pulumi.Output.all(*(self.generated[reference] for reference in waiting)).apply(with_values)
