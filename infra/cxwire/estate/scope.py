"""What to read for a stack."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from cxwire.cloud.session import Session
from cxwire.estate import ask, follow
from cxwire.estate.ask import Query
from cxwire.estate.catalog import topic
from cxwire.estate.model import Estate
from cxwire.estate.reading import Progress, read
from cxwire.wiring import EngineId, Resource, Wiring
from cxwire.wiring.kinds.ces_app import CES_URL


def read_whole(session: Session, wiring: Wiring, progress: Progress = lambda done, total: None) -> Estate:
    """What the stack names, every app in its projects, and all that decides who may reach them."""
    followers = (
        *(follow.listed_apps, follow.served_versions, follow.credentials, follow.ancestors),
        *(follow.roles, follow.member_accounts, _apps_in_full, partial(_hosted_engines, wiring)),
    )
    return read(session, _named(wiring), *followers, progress=progress)


def _named(wiring: Wiring) -> Iterator[Query[object]]:
    targets = wiring.targets.values()
    resources = {grant.resource for grant in wiring.grants} | {t.resource for t in targets if t.resource}
    resources |= {need.resource for target in targets for need in target.needs}
    resources |= {Resource("account", each.project, each.email) for each in wiring.accounts}
    for project in {each.project for each in resources} | {api.project for api in wiring.apis}:
        yield from (ask.project(project), ask.enabled_apis(project))
    for resource in resources:
        if resource.kind != "project" and "<" not in resource.id:
            yield from (Query("get", resource.full_name), ask.policy(resource))
        if resource.kind == "secret":
            yield ask.secret_version(f"{resource.name}/versions/latest")
    for app in wiring.apps.values():
        yield from (*ask.apps(app.split("/")[1]), *ask.contents(app), ask.security_settings(app))
    for target in targets:
        if target.is_ces_app:
            called = target.url.removeprefix(f"{CES_URL}/")
            yield from (
                Query("get", f"//ces.googleapis.com/{called}"),
                ask.app("/".join(called.split("/")[:6])),
            )
        yield from (ask.engines(e.project, e.region) for e in target.pending if isinstance(e, EngineId))
    yield from (ask.role(role.name) for role in wiring.custom_roles)
    for entry in wiring.registry_entries:
        yield ask.registry_entry(f"projects/{entry.project}/locations/{entry.location}/services/{entry.id}")


def _apps_in_full(query: Query[object], answer: Any) -> follow.Questions:
    if (query.verb, topic(query)) == ("list", "ces agents"):
        app = query.relative_name.removesuffix("/agents")
        yield from (ask.guardrails(app), ask.security_settings(app))


def _hosted_engines(wiring: Wiring, query: Query[object], answer: Any) -> follow.Questions:
    for each in (each for target in wiring.targets.values() for each in target.pending):
        if isinstance(each, EngineId) and query == ask.engines(each.project, each.region):
            for found in (found for found in answer if found.get("displayName") == each.display_name):
                engine = Resource("engine", each.project, found["name"].rpartition("/")[2], each.region)
                yield from (ask.engine(engine), ask.policy(engine))
