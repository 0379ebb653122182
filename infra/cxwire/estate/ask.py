"""The questions that an `Estate` answers. Apps and what is in them go by their resource names."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import quote

from cxwire.estate import bodies
from cxwire.wiring import Resource
from cxwire.wiring.resource_types import TYPES_BY_COLLECTION, ResourceType
from cxwire.wiring.values import ResourceName

T_co = TypeVar("T_co", covariant=True)
Verb = Literal["get", "list", "getIamPolicy", "getAncestry", "testIamPermissions"]

CES_LOCATIONS = ("eu", "us")
_CES, _IAM = "//ces.googleapis.com", "//iam.googleapis.com"
_MANAGER = "//cloudresourcemanager.googleapis.com"


@dataclass(frozen=True, order=True)
class Query(Generic[T_co]):
    """One request that changes nothing. `name` is the full name of a resource, or of a collection."""

    verb: Verb
    name: str
    permissions: tuple[str, ...] = ()

    @cached_property
    def relative_name(self) -> ResourceName:
        return ResourceName(self.name.split("/", 3)[3])

    @property
    def project(self) -> str:
        """The id or number of the project that it is about, else the name of the folder, role or policy."""
        return self.relative_name.project or self.relative_name

    @cached_property
    def type(self) -> ResourceType:
        api = self.name.removeprefix("//").partition(".")[0]
        return TYPES_BY_COLLECTION[api, self.relative_name.collection]

    @property
    def topic(self) -> str:
        """The API and the collection that it is about, such as `ces tools`."""
        return f"{self.type.api} {self.type.collection}"

    @property
    def permission(self) -> str:
        """What the asker must hold."""
        if self.verb == "testIamPermissions":
            return self.verb
        return f"{self.type.permission}.{'get' if self.verb == 'getAncestry' else self.verb}"

    @property
    def body(self) -> Any:
        """The class of its answer or, if that is a list, of each item."""
        by_verb = {"getIamPolicy": bodies.PolicyBody, "getAncestry": bodies.Ancestor}
        return by_verb.get(self.verb) or getattr(bodies, self.type.body)


def project(project_id: str) -> Query[bodies.ProjectBody | None]:
    return Query("get", f"{_MANAGER}/projects/{project_id}")


def ancestry(project_id: str) -> Query[list[bodies.Ancestor]]:
    """The project, its folders and its organization."""
    return Query("getAncestry", f"{_MANAGER}/projects/{project_id}")


def enabled_apis(project_id: str) -> Query[list[bodies.Named]]:
    return Query("list", f"//serviceusage.googleapis.com/projects/{project_id}/services")


def policy(on: Resource) -> Query[bodies.PolicyBody | None]:
    """An allow policy, with its conditions."""
    return Query("getIamPolicy", on.full_name)


def deny_policies(on: Resource) -> Query[list[bodies.Named]]:
    """Those attached to a project, a folder or an organization, without their rules."""
    attachment = quote(on.full_name.removeprefix("//"), safe="")
    return Query("list", f"{_IAM}/policies/{attachment}/denypolicies")


def permissions(on: Resource, wanted: Iterable[str]) -> Query[list[str]]:
    """Those of `wanted` that the current credentials hold."""
    return Query("testIamPermissions", on.full_name, tuple(sorted(set(wanted))))


def resource(named: Resource) -> Query[bodies.Named | None]:
    return Query("get", named.full_name)


def role(name: str) -> Query[bodies.RoleBody | None]:
    return Query("get", f"{_IAM}/{name}")


def account(resource: Resource) -> Query[bodies.AccountBody | None]:
    return Query("get", resource.full_name)


def secret(resource: Resource) -> Query[bodies.SecretBody | None]:
    return Query("get", resource.full_name)


def secret_version(name: str) -> Query[bodies.SecretVersionBody | None]:
    """The number and state of `projects/P/secrets/S/versions/V`, where V may be `latest`."""
    return Query("get", f"//secretmanager.googleapis.com/{name}")


def service(resource: Resource) -> Query[bodies.ServiceBody | None]:
    return Query("get", resource.full_name)


def services(project_id: str, region: str) -> Query[list[bodies.ServiceBody]]:
    return Query("list", f"//run.googleapis.com/projects/{project_id}/locations/{region}/services")


def regions(project_id: str) -> Query[list[bodies.Named]]:
    """The locations in which the project has Cloud Run services, or that did not answer."""
    return Query("list", f"//run.googleapis.com/projects/{project_id}/locations")


def engine(resource: Resource) -> Query[bodies.EngineBody | None]:
    return Query("get", resource.full_name)


def engines(project_id: str, region: str) -> Query[list[bodies.EngineBody]]:
    parent = f"projects/{project_id}/locations/{region}"
    return Query("list", f"//aiplatform.googleapis.com/{parent}/reasoningEngines")


def sessions(engine: Resource) -> Query[list[bodies.Named]]:
    """The name of one of an engine's sessions, if it has any. A snapshot never keeps it."""
    return Query("list", f"{engine.full_name}/sessions")


def registered_agents(project_id: str, location: str) -> Query[list[bodies.RegisteredAgentBody]]:
    return Query("list", f"//agentregistry.googleapis.com/projects/{project_id}/locations/{location}/agents")


def registry_entry(name: str) -> Query[bodies.Named | None]:
    return Query("get", f"//agentregistry.googleapis.com/{name}")


def apps(project_id: str) -> list[Query[list[bodies.AppBody]]]:
    """One question for each location that CES has."""
    return [Query("list", f"{_CES}/projects/{project_id}/locations/{each}/apps") for each in CES_LOCATIONS]


def app(name: str) -> Query[bodies.AppBody | None]:
    return Query("get", f"{_CES}/{name}")


def agents(app_name: str) -> Query[list[bodies.AgentBody]]:
    return parts(app_name, "agents")


def tools(app_name: str) -> Query[list[bodies.ToolBody]]:
    return parts(app_name, "tools")


def toolsets(app_name: str) -> Query[list[bodies.ToolBody]]:
    return parts(app_name, "toolsets")


def parts(app_name: str, collection: str) -> Query[list[Any]]:
    """Its tools, its toolsets or its agents."""
    return Query("list", f"{_CES}/{app_name}/{collection}")


def guardrails(app_name: str) -> Query[list[bodies.GuardrailBody]]:
    return Query("list", f"{_CES}/{app_name}/guardrails")


def examples(app_name: str) -> Query[list[bodies.Named]]:
    return Query("list", f"{_CES}/{app_name}/examples")


def datasets(app_name: str) -> Query[list[bodies.DatasetBody]]:
    return Query("list", f"{_CES}/{app_name}/evaluationDatasets")


def deployments(app_name: str) -> Query[list[bodies.DeploymentBody]]:
    return Query("list", f"{_CES}/{app_name}/deployments")


def deployment(name: str) -> Query[bodies.DeploymentBody | None]:
    return Query("get", f"{_CES}/{name}")


def versions(app_name: str) -> Query[list[bodies.VersionBody]]:
    """To count and name them. Only `version` is sure to give a version's contents."""
    return Query("list", f"{_CES}/{app_name}/versions")


def version(name: str) -> Query[bodies.VersionBody | None]:
    return Query("get", f"{_CES}/{name}")


def in_studio(name: str) -> Query[object]:
    """An app, or one of its deployments or versions."""
    return Query("get", f"{_CES}/{name}")


def security_settings(app_name: str) -> Query[bodies.SecuritySettingsBody | None]:
    """Those of the app's project and location."""
    return Query("get", f"{_CES}/{ResourceName(app_name).parent}/securitySettings")


def contents(app_name: str) -> list[Query[object]]:
    """An app's draft and its deployments. Guardrails are asked for apart."""
    return [each(app_name) for each in (app, agents, tools, toolsets, deployments)]
