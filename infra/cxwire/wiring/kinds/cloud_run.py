"""Cloud Run: an ID token, and the invoker role on that one service."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field

from cxwire.stack import Stack
from cxwire.stack.hosting import PUBLIC_URL_VARIABLE, CloudRunHosting
from cxwire.stack.references import ProjectKey
from cxwire.stack.remotes import SELECTS, Claim, Endpoint, EndpointPath, WithAnyProtocol
from cxwire.stack.values import Refusal, Region, ServiceId
from cxwire.wiring.extension import Contribution, Kind
from cxwire.wiring.gcloud import add_audience
from cxwire.wiring.hosting import build_of, building, pulling, running, shared_settings
from cxwire.wiring.iam import RUN_INVOKER, SECRET_ACCESSOR, Grant, Need, Reason, Resource
from cxwire.wiring.names import MAX_DNS_LABEL, agent_account_id, run_url
from cxwire.wiring.owned import Account, RunService, SecretVariable
from cxwire.wiring.scope import Scope
from cxwire.wiring.targets import ExpectedService, Target
from cxwire.wiring.tokens import ID_TOKEN
from cxwire.wiring.unknowns import joined

_SERVICE = r"(?P<service>[a-z][-a-z\d]*)"
_FIXED_HOST = rf"{_SERVICE}-(?P<project>\d+)\.(?P<region>[a-z]+-[a-z]+\d+)\.run\.app"
_TAG = r"(?:[-a-z\d]+---)?"


class CloudRun(WithAnyProtocol, Kind):
    """An agent or a service on Cloud Run."""

    label = "Cloud Run"
    resource_names = {"service": "projects/{project}/locations/{region}/services/{service}"}
    addresses = (
        rf"(?!.*---){_FIXED_HOST}(?P<path>/.*)?",
        rf"{_TAG}{_SERVICE}-[a-z\d]+(?:-[a-z]+\.a|\.[-a-z\d]+)\.run\.app(?:/.*)?",
    )

    kind: Literal["cloud_run"] = Field(description=SELECTS)
    project: ProjectKey = "default"
    region: Region = Field(description="The service's region.")
    service: ServiceId = Field(description="The service's name.")
    path: EndpointPath = Field("", description="Where it is served, if not at the root.")
    url: Endpoint | None = Field(None, description="A URL to call in place of the service's run.app one.")
    deploy: CloudRunHosting | None = Field(None, description="Has cxwire host the service.")

    @classmethod
    def entry_for(cls, url: str) -> dict[str, str] | None:
        entry = super().entry_for(url)
        # An older or a tagged address cannot be made from the service's name.
        return entry if entry is None or "project" in entry else entry | {"url": url}

    @property
    def audience(self) -> str | None:
        """What the service must accept tokens for, if it is called on a domain of its owner's."""
        host = urlsplit(self.url).netloc if self.url else ".run.app"
        return None if host.endswith(".run.app") else f"https://{host}"

    @property
    def account_id(self) -> str:
        return (self.deploy and self.deploy.account) or agent_account_id(self.service)

    def target(self, name: str, scope: Scope) -> Target:
        project = scope.project(self.project)
        service = Resource("run_service", project, self.service, self.region)
        base = self.url or run_url(self.service, scope.number(project), self.region)
        account = Account(project, self.account_id).member if self.deploy else None
        warnings = []
        if self.audience and not self.deploy:
            warnings.append(
                f"It is called on a custom domain. Cloud Run answers 401 unless {self.audience} is a custom "
                f"audience of the service. To add it: {add_audience(service, self.audience)}"
            )
        return Target(
            name=name,
            kind=self.kind,
            project=project,
            url=joined(base.rstrip("/") if self.url and self.path else base, self.path),
            auth=ID_TOKEN,
            card=self.card,
            resource=service,
            expected=ExpectedService(service=service, audience=self.audience, account=account),
            admits_own_apps=True,
            needs=(Need(service, RUN_INVOKER),),
            warnings=tuple(warnings),
        )

    def hosting(self, name: str, targets: Mapping[str, Target], scope: Scope) -> Contribution | None:
        if not (deploy := self.deploy):
            return None
        project, settings = scope.project(self.project), shared_settings(name, deploy, targets, scope)
        account = Account(project, self.account_id, path=settings["path"], hand_over=self.hand_over)
        secrets = {variable: scope.secret(key) for variable, key in deploy.secrets.items()}
        build = build_of(project, self.region, self.service, deploy.source) if deploy.source else None
        service = RunService(
            project,
            **settings | {"env": settings["env"] | {PUBLIC_URL_VARIABLE: targets[name].url}},
            region=self.region,
            id=self.service,
            account=account,
            build=build and replace(build, path=settings["path"], hand_over=self.hand_over),
            cpu_always_allocated=deploy.cpu_always_allocated,
            secrets={
                variable: SecretVariable(
                    name=joined("projects/", scope.number(each.project), f"/secrets/{each.id}"),
                    version=each.version,
                )
                for variable, each in secrets.items()
            },
            audience=self.audience,
            on_removal="refuse" if deploy.protect else "delete",
        )
        reading = tuple(
            Grant(
                resource=each.resource,
                role=SECRET_ACCESSOR,
                member=account.member,
                because=(Reason.of(f"{name} reads {each.id}", "runtime", (*service.path, "secrets")),),
            )
            for each in secrets.values()
        )
        found = running(service, account.member, deploy).plus(Contribution(grants=reading))
        if service.build:
            return found.plus(building(service.build, f"{name} is built from source"))
        # Cloud Run's service agent reads the images of its own project by its own role.
        pulled = pulling(service, "serverless-robot-prod", scope, unless_in=project)
        return found.plus(pulled)

    def claims(self, name: str, stack: Stack) -> Iterator[Claim]:
        if self.deploy:
            path, project = ("remotes", name, "deploy"), stack.project_id(self.project)
            yield path, RunService.noun, (project, self.region, self.service)
            yield path, Account.noun, (project, self.account_id)

    def refusals(self, name: str, stack: Stack) -> Iterator[Refusal]:
        number = stack.projects[self.project].number
        if not self.url and len(f"{self.service}-{number or ''}") > MAX_DNS_LABEL:
            cause = "With the project number, this name is too long for the service to have a fixed URL."
            yield Refusal(cause, "Shorten it, or state its `url`.", ("remotes", name, "service"))
        stated = re.match(rf"https://{_TAG}{_FIXED_HOST}\b", self.url or "")
        if stated and stated.groups() != (self.service, number or stated["project"], self.region):
            cause = "This is the URL of another service, project or region than the one that gets the grant."
            yield Refusal(
                cause, "Correct it, or remove it: cxwire derives this URL.", ("remotes", name, "url")
            )
