"""Vertex AI Agent Engine: an access token, and a role on the project or, narrowly, on the engine."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from cxwire.stack import Stack, values
from cxwire.stack.hosting import EngineHosting
from cxwire.stack.references import ProjectKey
from cxwire.stack.remotes import SELECTS, Claim, EndpointPath, WithCard
from cxwire.stack.values import Refusal
from cxwire.wiring.extension import Contribution, KindWithUrl
from cxwire.wiring.hosting import pulling, running, shared_settings
from cxwire.wiring.iam import VERTEX_USER, CustomRole, Need, Resource
from cxwire.wiring.names import LOCATIONS_PATH, agent_account_id
from cxwire.wiring.owned import Account, Engine
from cxwire.wiring.scope import Scope
from cxwire.wiring.targets import ExpectedEngine, Target
from cxwire.wiring.tokens import ACCESS_TOKEN
from cxwire.wiring.unknowns import EngineId, EngineIdentity, joined
from cxwire.wiring.values import NOBODY, Member

_HOST = r"[-a-z\d]+-aiplatform\.googleapis\.com"
_ENGINE = rf"{LOCATIONS_PATH}/(?P<region>[^/]+)/reasoningEngines/(?P<engine>\d+)"
_PLATFORM_VARIABLES = re.compile(
    r"GOOGLE_(CLOUD_(QUOTA_PROJECT|LOCATION|AGENT_ENGINE\w*)|APPLICATION_CREDENTIALS)"
)


class AgentEngine(WithCard, KindWithUrl):
    """An agent on Vertex AI Agent Engine."""

    label = "Agent Engine"
    resource_names = {"engine": "projects/{project}/locations/{region}/reasoningEngines/{engine}"}
    exclusive = ({"engine", "deploy"},)
    addresses = (
        rf"{_HOST}/{_ENGINE}(?:/a2a|(?P<path>/.+))?",
        rf"{_HOST}/reasoningEngines/{_ENGINE}(?P<path>/api(?:/.*)?)",
    )

    kind: Literal["agent_engine"] = Field(description=SELECTS)
    project: ProjectKey = "default"
    region: values.Region = Field(description="The engine's region.")
    engine: values.EngineId | None = Field(None, description="The id of an existing engine.")
    path: EndpointPath = Field(
        "/a2a",
        description="Where A2A is served, below the engine. One that starts with /api is the container's own "
        "route, which Google serves at another address.",
    )
    deploy: EngineHosting | None = Field(
        None, description="Has cxwire host the engine, in place of `engine`."
    )

    @model_validator(mode="after")
    def _existing_or_hosted(self) -> Self:
        if (self.engine is None) == (self.deploy is None):
            fix = "Write `engine: ID` for one that exists, or `deploy:` to create one."
            raise Refusal("An Agent Engine remote needs exactly one of `engine` and `deploy`.", fix)
        return self

    def _hosted(self, name: str, project: str) -> EngineId:
        return EngineId(project, self.region, (self.deploy and self.deploy.display_name) or name)

    def target(self, name: str, scope: Scope) -> Target:
        project = scope.project(self.project)
        hosted = self._hosted(name, project)
        engine = Resource("engine", project, self.engine or scope.value(hosted), self.region)
        query = CustomRole(
            project=project,
            id="cxwireEngineQuery",
            title="Agent Engine caller (cxwire)",
            permissions=("aiplatform.reasoningEngines.query",),
        )
        url, own_route = joined(engine.url, self.path), f"{self.path}/".startswith("/api/")
        if own_route:
            start = f"https://{self.region}-aiplatform.googleapis.com/reasoningEngines/v1/projects/"
            end = f"/locations/{self.region}/reasoningEngines/"
            url = joined(start, scope.number(project), end, engine.id, self.path)
        return Target(
            name=name,
            kind=self.kind,
            project=project,
            url=self.url or url,
            auth=ACCESS_TOKEN,
            card=self.card,
            card_path=None if own_route else "/v1/card",
            resource=engine,
            expected=ExpectedEngine(engine=engine, hosted=hosted if self.deploy else None),
            needs=(Need(Resource("project", project), VERTEX_USER),),
            narrow_needs=(Need(engine, query),),
            warnings=tuple(_warnings(self.deploy)) if self.deploy else (),
        )

    def hosting(self, name: str, targets: Mapping[str, Target], scope: Scope) -> Contribution | None:
        if not (deploy := self.deploy):
            return None
        project, settings = scope.project(self.project), shared_settings(name, deploy, targets, scope)
        reference, account, member = self._hosted(name, project), None, NOBODY
        if deploy.agent_identity:
            member = Member(scope.value(EngineIdentity(reference)))
        elif deploy.has_own_identity:
            account_id = deploy.account or agent_account_id(reference.display_name)
            account = Account(project, account_id, path=settings["path"], hand_over=self.hand_over)
            member = account.member
        card = targets[name].a2a_card()
        card["supportedInterfaces"][0]["url"] = f"https://{self.region}-aiplatform.googleapis.com"
        engine = Engine(
            project,
            **settings,
            region=self.region,
            display_name=reference.display_name,
            id=scope.value(reference),
            entrypoint=deploy.entrypoint,
            requirements=deploy.requirements,
            python=deploy.python,
            account=account,
            agent_identity=deploy.agent_identity,
            disposable=deploy.on_destroy == "delete",
            card=card,
        )
        return running(engine, member, deploy).plus(pulling(engine, "gcp-sa-aiplatform-re", scope))

    def claims(self, name: str, stack: Stack) -> Iterator[Claim]:
        if self.deploy:
            yield (
                ("remotes", name, "deploy"),
                "engine display name",
                self._hosted(name, stack.project_id(self.project)),
            )


def _warnings(deploy: EngineHosting) -> Iterator[str]:
    for variable in filter(_PLATFORM_VARIABLES.fullmatch, deploy.env):
        yield f"Agent Engine sets {variable} itself, and Google warns against stating it in `env`."
    if deploy.has_own_identity and not deploy.agent_identity and not deploy.roles:
        yield (
            f"It runs as its own account, which cannot use a model. Add `roles: [{VERTEX_USER}]` if it must."
        )
