"""What has been registered so far, so that each resource waits for what it needs and for nothing else."""

import asyncio
import os
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import pulumi

from cxwire.cloud.ownership import mark
from cxwire.deploy.preflight import Course
from cxwire.deploy.subjects import Thing, subject_of
from cxwire.errors import InputError
from cxwire.wiring import Grant, Reference, Wiring
from cxwire.wiring.owned import Owned
from cxwire.wiring.unknowns import filled, references

T = TypeVar("T")
GRANT_SECONDS = 90  # no API tells when a new grant has spread


def owner_name(wiring: Wiring) -> str:
    """What the marks on a stack's resources call it."""
    return f"{wiring.owner or pulumi.get_project()}/{pulumi.get_stack()}"


class Graph:
    """The children of one component. `generated` has the ids that Google gives to them."""

    def __init__(self, parent: pulumi.Resource, course: Course) -> None:
        self.course, self.wiring = course, course.wiring
        self.generated: dict[Reference, pulumi.Output[str]] = {}
        self._parent, self._kept = parent, {*course.ledger.kept, *course.ledger.adopted}
        self._providers: dict[Hashable, pulumi.Resource] = {}

    @property
    def everything(self) -> list[Hashable]:
        return list(self._providers)

    def provide(self, what: Hashable, resource: pulumi.Resource) -> None:
        """Note that `resource` makes an Api, a member, a Resource, a role, a grant's key or a tool's name."""
        self._providers[what] = resource

    def providing(self, *needed: Hashable) -> list[pulumi.Resource]:
        return list(dict.fromkeys(self._providers[what] for what in needed if what in self._providers))

    def after(self, *needed: Hashable, **options: Any) -> pulumi.ResourceOptions:
        """Options for a child. What the stack does not provide is taken to exist already."""
        return pulumi.ResourceOptions(parent=self._parent, depends_on=self.providing(*needed), **options)

    def options(self, thing: Thing | str, *needed: Hashable, **options: Any) -> pulumi.ResourceOptions:
        """The same for something, or a subject, that the course may retain or import."""
        subject = thing if isinstance(thing, str) else subject_of(thing)
        retained = {"retain_on_delete": True} if subject in self._kept else {}
        return self.after(*needed, **options | retained | self.course.imports.get(subject, {}))

    def makes(self, thing: Thing) -> bool:
        return bool(self.course.new) and subject_of(thing) in self.course.new

    def keeps(self, thing: Thing | str) -> bool:
        """Whether `destroy` leaves it."""
        return (thing if isinstance(thing, str) else subject_of(thing)) in self._kept

    def owner_of(self, owned: Owned) -> str:
        return owned.hand_over or owner_name(self.wiring)

    def mark_of(self, owned: Owned) -> str:
        return mark(self.owner_of(owned))

    def settled(self, options: pulumi.ResourceOptions, grants: Iterable[Grant]) -> pulumi.ResourceOptions:
        """The options, made to wait until those of the grants that this run makes have had time to spread."""
        made = [grant for grant in grants if self.makes(grant) and grant.key in self._providers]
        seconds = os.environ.get("CXWIRE_GRANT_SECONDS") or str(GRANT_SECONDS)
        if not seconds.isdecimal():
            raise InputError("CXWIRE_GRANT_SECONDS is not a whole number.", "Correct it, or unset it.")
        if not made or pulumi.runtime.is_dry_run():
            return options
        granted = pulumi.Output.all(*(self._providers[grant.key].urn for grant in made))
        nothing: pulumi.Output[Any] = granted.apply(lambda _: asyncio.sleep(int(seconds), []))
        return options.merge(pulumi.ResourceOptions(depends_on=nothing))

    def filled(self, value: T, finish: Callable[[T], Any] = lambda value: value) -> Any:
        """`finish` of the value; as an Output if the value holds an id that Google has yet to generate."""
        waiting = [reference for reference in references(value) if reference in self.generated]
        if not waiting:
            return finish(value)
        values = pulumi.Output.all(*(self.generated[reference] for reference in waiting))
        return values.apply(lambda found: finish(filled(value, dict(zip(waiting, found, strict=True)))))
