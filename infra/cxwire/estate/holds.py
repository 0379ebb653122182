"""Which of some grants and resources the live tools still need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from cxwire.estate import ask, follow
from cxwire.estate.model import Estate, UnreadableError
from cxwire.estate.needs import User, apps_in, fixed_address, passages, users_in
from cxwire.estate.reading import read, read_for
from cxwire.wiring import Grant, Resource

if TYPE_CHECKING:
    from cxwire.cloud.session import Session

Needed = Grant | Resource | str
"""A grant, a resource with a policy, or an app by its resource name."""


@dataclass(frozen=True, kw_only=True)
class Withdrawal:
    """What is about to be `going`, from under the apps of `projects`.

    The grants in `staying` remain. `rewritten` names the drafts' tools that change or go at the same time,
    and `waived` the tools, or `all`, that may lose their access.
    """

    projects: Collection[str]
    going: Collection[Needed]
    staying: Collection[Grant] = ()
    rewritten: Collection[str] = ()
    waived: Collection[str] = ()

    def read(self, session: Session) -> dict[Needed, list[User]]:
        """What is in use, with its users. It raises `UnreadableError` where that cannot be told."""
        if not self.going or "all" in self.waived:
            return {}
        projects = {*self.projects, *(each.project for each in self._resources)}
        listings = (each for project in self.projects for each in ask.apps(project))
        asked = [*map(ask.project, projects), *listings]
        estate = read(session, asked, follow.listed_apps, follow.served_versions)
        found = self.in_use(read_for(session, self.in_use, known=estate))
        if apps := {each: users for each, users in found.items() if isinstance(each, str)}:
            # An app that stays keeps its own tools' access too.
            return apps | replace(self, going=[each for each in self.going if each not in apps]).read(session)
        return found

    def in_use(self, estate: Estate) -> dict[Needed, list[User]]:
        going = set(self.going)
        grants, staying = (
            by_resource(each for each in going if isinstance(each, Grant)),
            by_resource(self.staying),
        )
        services = [each for each in self._resources if each.kind == "run_service"]
        found: dict[Needed, list[User]] = defaultdict(list)
        for user in self._users(estate):
            urls = tuple(map(partial(fixed_address, estate, user.use, services), user.use.urls))
            for passage in passages(estate, user.version.app_name, replace(user.use, urls=urls)):
                on = passage.grant.resource
                for project in {each.project for each in self._resources} if on.project.isdigit() else ():
                    estate[ask.project(project)]  # until its number is known, it may be this one
                needed: list[Needed] = [on, "/".join((passage.called or "").split("/")[:6])]
                near = {on, Resource("project", on.project)}
                if not any(passage.is_opened_by(grant) for each in near for grant in staying[each]):
                    needed += [
                        grant for each in near for grant in grants[each] if passage.is_opened_by(grant)
                    ]
                for each in going.intersection(needed):
                    found[each].append(user)
        return dict(found)

    @cached_property
    def _resources(self) -> set[Resource]:
        named = (each.resource if isinstance(each, Grant) else each for each in self.going)
        return {each for each in named if isinstance(each, Resource)}

    def _users(self, estate: Estate) -> Iterator[User]:
        for project in self.projects:
            try:
                apps = apps_in(estate, project)
            except UnreadableError as error:
                if error.refusal.api_disabled:  # so no app of that project is serving
                    continue
                raise
            for user in (user for app in apps if app not in self.going for user in users_in(estate, app)):
                rewritten = user.version.is_draft and user.use.name in self.rewritten
                if not rewritten and user.use.label not in self.waived:
                    yield user


def by_resource(grants: Iterable[Grant]) -> dict[Resource, list[Grant]]:
    found = defaultdict(list)
    for grant in grants:
        found[grant.resource].append(grant)
    return found
