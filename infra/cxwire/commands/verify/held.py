"""Access that no stack declares, and that a served version or another app still uses."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache

from cxwire.commands.verify.findings import Finding, Hold
from cxwire.commands.verify.inspection import Inspection
from cxwire.estate import UnreadableError, key_of
from cxwire.estate.holds import by_resource
from cxwire.estate.needs import User, apps_in, passages, users_in
from cxwire.wiring import Grant, Resource
from cxwire.wiring.iam import SERVICE_AGENT_ROLE, GrantKey


def users(at: Inspection) -> tuple[list[User], list[Finding]]:
    """The tools of every app that shares a service agent with the stack's, and what hides any of them."""
    found, refusals, apps = [], [], {app.name for app in at.wiring.studio.values()}
    for project in at.wiring.service_agents:
        try:
            apps.update(apps_in(at.estate, project))
        except UnreadableError as error:
            refusals.append(error)
    for app in sorted(apps):
        try:
            found += users_in(at.estate, app)
        except UnreadableError as error:
            refusals.append(error)
    unknown = [at.unknown(each) for each in refusals if not each.refusal.api_disabled]
    return found, [replace(each, tolerated=True) for each in unknown]


def in_use(at: Inspection, tools: list[User], declared: Collection[GrantKey]) -> dict[Grant, list[User]]:
    """Each grant in the stack's own projects that is not `declared`, with the tools that rely on it."""

    @cache
    def undeclared(on: Resource) -> list[Grant]:
        live = at.live(on).values() if on.project in at.own_projects else ()
        return [each for each in live if key_of(each) not in declared and each.role != SERVICE_AGENT_ROLE]

    used: dict[Grant, list[User]] = {}
    ours = by_resource(at.wiring.grants)
    for user in tools:
        with contextlib.suppress(UnreadableError):  # a policy that the stack rests on is reported as a link
            for passage in passages(at.estate, user.version.app_name, user.use, at.regions):
                resource = passage.grant.resource
                above = Resource("project", resource.project)
                near = {*undeclared(resource), *undeclared(above)}
                if not any(map(passage.is_opened_by, (*ours[resource], *ours[above]))):
                    for grant in filter(passage.is_opened_by, near):
                        used.setdefault(grant, []).append(user)
    return used


def is_held_for(at: Inspection, user: User) -> bool:
    """What the draft of one of the stack's own apps uses waits for no release: it belongs in the stack."""
    return not (
        user.version.is_draft and user.version.app_name in [app.name for app in at.wiring.studio.values()]
    )


def holds(at: Inspection, used: dict[Grant, list[User]]) -> Iterator[Hold]:
    for grant, tools in used.items():
        for user in tools:
            if is_held_for(at, user):
                yield Hold(
                    on=grant.resource.name,
                    role=grant.role,
                    member=grant.member,
                    app=user.version.app_name,
                    tool=user.use.label,
                    version=None if user.version.is_draft else user.version.id,
                    deployments=user.deployments,
                    since=_since(at, user),
                )


def _since(at: Inspection, user: User) -> str | None:
    """When the draft's tool last changed or, if it is gone, when the version was made."""
    draft = at.version(user.version.app_name)
    own = user.use.name.split("/")[6:]
    tool = next(
        (each for each in (*draft.tools, *draft.toolsets) if each["name"].split("/")[6:] == own), None
    )
    return (tool or {}).get("updateTime") or (user.version.body or {}).get("createTime")
