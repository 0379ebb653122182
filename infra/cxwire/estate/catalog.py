"""Each collection that is read: where its API is, how its permissions begin, and what its bodies hold."""

from dataclasses import dataclass

from cxwire.estate import app_bodies, bodies
from cxwire.estate.ask import Query
from cxwire.estate.tool_bodies import ToolBody


@dataclass(frozen=True)
class Collection:
    version: str
    permissions: str
    body: type


# By the API's name and the last collection in a resource's name.
_COLLECTIONS = {
    "cloudresourcemanager projects": Collection("v3", "resourcemanager.projects", bodies.ProjectBody),
    "cloudresourcemanager folders": Collection("v3", "resourcemanager.folders", bodies.Named),
    "cloudresourcemanager organizations": Collection("v3", "resourcemanager.organizations", bodies.Named),
    "serviceusage services": Collection("v1", "serviceusage.services", bodies.Named),
    "iam roles": Collection("v1", "iam.roles", bodies.RoleBody),
    "iam serviceAccounts": Collection("v1", "iam.serviceAccounts", bodies.AccountBody),
    "iam denypolicies": Collection("v2", "iam.denypolicies", bodies.Named),
    "secretmanager secrets": Collection("v1", "secretmanager.secrets", bodies.SecretBody),
    "secretmanager versions": Collection("v1", "secretmanager.versions", bodies.SecretVersionBody),
    "run services": Collection("v2", "run.services", bodies.ServiceBody),
    "aiplatform reasoningEngines": Collection("v1beta1", "aiplatform.reasoningEngines", bodies.EngineBody),
    "aiplatform sessions": Collection("v1beta1", "aiplatform.sessions", bodies.Named),
    "artifactregistry repositories": Collection("v1", "artifactregistry.repositories", bodies.Named),
    "agentregistry agents": Collection("v1", "agentregistry.agents", bodies.RegisteredAgentBody),
    "agentregistry services": Collection("v1", "agentregistry.services", bodies.Named),
    "ces apps": Collection("v1", "ces.apps", app_bodies.AppBody),
    "ces agents": Collection("v1", "ces.agents", app_bodies.AgentBody),
    "ces tools": Collection("v1", "ces.tools", ToolBody),
    "ces toolsets": Collection("v1", "ces.toolsets", ToolBody),
    "ces guardrails": Collection("v1", "ces.guardrails", app_bodies.GuardrailBody),
    "ces examples": Collection("v1", "ces.examples", bodies.Named),
    "ces deployments": Collection("v1", "ces.deployments", app_bodies.DeploymentBody),
    "ces versions": Collection("v1", "ces.appVersions", app_bodies.VersionBody),
    "ces securitySettings": Collection("v1beta", "ces.securitySettings", app_bodies.SecuritySettingsBody),
}


def topic(query: Query[object]) -> str:
    """The API and the collection that a query is about, such as `ces tools`."""
    api = query.name.removeprefix("//").partition(".")[0]
    return f"{api} {query.relative_name.split('/')[::2][-1]}"


def collection_of(query: Query[object]) -> Collection:
    return _COLLECTIONS[topic(query)]


def body_of(query: Query[object]) -> type:
    """The type of its answer or, if that is a list, of each item."""
    bodies_by_verb = {"getIamPolicy": bodies.PolicyBody, "getAncestry": bodies.Ancestor}
    return bodies_by_verb.get(query.verb, collection_of(query).body)


def permission_for(query: Query[object]) -> str:
    if query.verb == "testIamPermissions":
        return query.verb
    return f"{collection_of(query).permissions}.{'get' if query.verb == 'getAncestry' else query.verb}"
