"""What a live tool needs of IAM, worked out from its address and credential alone.

It is for checking and keeping access, never for granting any: only the stack does that.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from cxwire.estate import ask
from cxwire.estate.bodies import ServiceBody
from cxwire.estate.conditions import admits
from cxwire.estate.model import Estate
from cxwire.estate.policies import account_named, secret_named
from cxwire.estate.versions import DRAFT, Use, Version, served_versions, uses_in
from cxwire.wiring import Grant, Resource
from cxwire.wiring.iam import SECRET_ACCESSOR, TOKEN_CREATOR, service_agent_member
from cxwire.wiring.names import run_url
from cxwire.wiring.values import Member, ResourceName

Regions = Collection[tuple[str, str]]
"""Projects and regions in which to look for a Cloud Run service whose address does not name it."""

_PLACE = r"projects/(?P<project>[\w.:-]+)/locations/(?P<location>[a-z\d-]+)"
_SERVICE = re.compile(r"(?P<id>[a-z][a-z\d-]*)-(?P<project>\d+)\.(?P<location>[a-z]+-[a-z]+\d+)\.run\.app")
_ENGINE = re.compile(
    rf"https://[a-z\d-]+-aiplatform\.googleapis\.com/.*?{_PLACE}/reasoningEngines/(?P<id>\d+)"
)
_APP = re.compile(
    rf"https://ces(?:\.[a-z]+\.rep)?\.googleapis\.com/\w+/({_PLACE}/apps/[\w-]+(?:/(?:deployments|versions)/[\w-]+)?)"
)
_GOOGLE_TOKENS = ("", "serviceAgentIdTokenAuthConfig", "serviceAccountAuthConfig")
_DIRECTORY_ROLES = ("roles/servicedirectory.viewer", "roles/servicedirectory.pscAuthorizedService")


@dataclass(frozen=True)
class User:
    """A tool in an app's draft, or in a version that `deployments` serve."""

    use: Use
    version: Version
    deployments: tuple[str, ...]

    def __str__(self) -> str:
        served = f"version {self.version.id}, which {' and '.join(self.deployments)} serves"
        where = "its draft" if self.version.is_draft else served
        return f"the tool {self.use.label} of {self.version.app_name}, in {where}"


@dataclass(frozen=True)
class Passage:
    """One IAM check on a call's way. `grant` is the usual way through it, on the narrowest resource.

    `called` names the app, deployment or version, for a call to an app.
    """

    grant: Grant
    called: str | None = None

    def is_opened_by(self, grant: Grant) -> bool:
        """Whether this is what `grant` is there for. A condition that cannot be judged counts."""
        needed = self.grant
        on_project = grant.resource.kind == "project" and grant.resource.project == needed.resource.project
        return (
            grant.member.folded == needed.member
            and (grant.role == needed.role or (not on_project and not grant.role.startswith("roles/")))
            and (on_project or grant.resource == needed.resource)
            and (
                not grant.condition or admits(grant.condition.expression, names_of(self.called)) is not False
            )
        )


def names_of(called: str | None) -> list[str]:
    """What a condition may see. Google does not say whether that is what was called or a session in it."""
    return [called, "/".join([*called.split("/")[:6], "sessions", "any"])] if called else []


def apps_in(estate: Estate, project: str) -> list[ResourceName]:
    return [app["name"] for listed in ask.apps(project) for app in estate[listed]]


def users_in(estate: Estate, app: str) -> list[User]:
    """Each tool of the draft and of every served version."""
    served = {DRAFT: [], **served_versions(estate, app)}
    versions = {Version(estate, app, each): tuple(deployments) for each, deployments in served.items()}
    return [User(use, version, by) for version, by in versions.items() for use in uses_in(version)]


def passages(estate: Estate, app: str, use: Use, regions: Regions = ()) -> Iterator[Passage]:
    """In the order in which a call meets them."""
    number = _number(estate, app.split("/")[1])
    agent = service_agent_member(number)

    def passage(resource: Resource, role: str, member: Member = agent, called: str | None = None) -> Passage:
        return Passage(Grant(resource=resource, role=role, member=member), called)

    if use.secret_version and (secret := secret_named(use.secret_version)):
        yield passage(secret, SECRET_ACCESSOR)
    if use.account and (account := account_named(use.account)):
        yield passage(estate.with_project_id(account), TOKEN_CREATOR)
    if use.directory:
        directory = Resource("project", use.directory.project)
        yield from (passage(directory, role) for role in _DIRECTORY_ROLES)
    caller = Member.of_account(use.account).folded if use.account else agent
    for url in use.urls if use.auth in _GOOGLE_TOKENS else ():
        if found := _APP.match(url):
            yield passage(Resource("project", found["project"]), "roles/ces.client", caller, found[1])
        elif found := _ENGINE.match(url):
            yield passage(Resource("engine", **found.groupdict()), "roles/aiplatform.user", caller)
        elif service := service_at(estate, url, regions):
            yield passage(service, "roles/run.invoker", caller)


def fixed_address(estate: Estate, use: Use, services: Collection[Resource], url: str) -> str:
    """The address that names the service, if one of `services` answers at an older or a custom one."""
    if (
        use.auth not in _GOOGLE_TOKENS
        or _SERVICE.fullmatch(host_of(url))
        or _APP.match(url)
        or _ENGINE.match(url)
    ):
        return url
    found = next((each for each in services if reaches(estate, url, each)), None)
    return run_url(found.id, _number(estate, found.project), found.location) if found else url


def relies_on(estate: Estate, user: User, grant: Grant) -> bool:
    """Whether the tool needs the grant. It raises if that cannot be told, so it never says no in doubt."""
    resource = grant.resource
    services = [resource] if resource.kind == "run_service" else []
    urls = tuple(fixed_address(estate, user.use, services, url) for url in user.use.urls)
    for each in passages(estate, user.version.app_name, replace(user.use, urls=urls)):
        if each.grant.resource.project.isdigit():
            _number(estate, resource.project)  # until it is known, the two may be the same project
        if each.is_opened_by(grant):
            return True
    return False


def reaches(estate: Estate, url: str, resource: Resource) -> bool:
    """Whether an address leads to this Cloud Run service or engine. It raises in doubt."""
    if found := _ENGINE.match(url) or _SERVICE.fullmatch(host_of(url)):
        return (found["id"], found["location"]) == (resource.id, resource.location) and (
            found["project"] == resource.project or found["project"] == _number(estate, resource.project)
        )
    return resource.kind == "run_service" and _answers_at(estate[ask.service(resource)] or {}, url)


def _number(estate: Estate, project: str) -> str:
    return (estate[ask.project(project)] or {}).get("name", "").removeprefix("projects/")


def _answers_at(service: ServiceBody, url: str) -> bool:
    hosts = map(host_of, (*service.get("urls", ()), *service.get("customAudiences", ())))
    return host_of(url) in filter(None, hosts)


def host_of(url: str) -> str:
    """Without a revision's tag; "" if it is no URL."""
    try:
        return (urlsplit(url).hostname or "").rpartition("---")[2]
    except ValueError:
        return ""


def service_at(estate: Estate, url: str, regions: Regions = ()) -> Resource | None:
    """The Cloud Run service at an address. An older or a custom one is looked for in `regions`."""
    host = host_of(url)
    if found := _SERVICE.fullmatch(host):
        project = estate.by_id(f"projects/{found['project']}").removeprefix("projects/")
        return Resource("run_service", project, found["id"], found["location"])
    for project, region in sorted(regions):
        for each in estate.found(ask.services(project, region)) or ():
            if _answers_at(each, url):
                return Resource("run_service", project, each["name"].rpartition("/")[2], region)
    return None
