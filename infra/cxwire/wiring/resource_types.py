"""The types of Google resource that grants are made on, in one table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from cxwire.wiring.tasks import Task, task

ResourceKind = Literal[
    "organization", "folder", "project", "run_service", "engine", "secret", "account", "repository"
]


@dataclass(frozen=True, kw_only=True)
class ResourceType:
    """One row. Its texts are templates, which `Resource.fill` completes."""

    noun: str
    label: str
    name: str
    host: str
    root: str
    """The REST address that the name is appended to."""
    permission: str
    policy_method: Literal["GET", "POST"]
    member_class: str
    """pulumi-gcp's additive member resource, as MODULE.CLASS."""
    member_inputs: Mapping[str, str]
    """Its inputs that name the resource: each is that attribute of the `Resource`."""
    gcloud: tuple[str, ...]
    """gcloud's group of commands, then the arguments that name the resource. Empty if gcloud has none."""
    admin_role: str

    @property
    def granting(self) -> Task:
        on = "the project" if self.noun == "project" else f"each {self.noun}"
        return task(self.admin_role, f"grant on {on}", {self.permission: "getIamPolicy setIamPolicy"})


RESOURCE_TYPES: dict[ResourceKind, ResourceType] = {
    "organization": ResourceType(
        noun="organization",
        label="organization {id}",
        name="organizations/{id}",
        host="cloudresourcemanager.googleapis.com",
        root="https://cloudresourcemanager.googleapis.com/v3",
        permission="resourcemanager.organizations",
        policy_method="POST",
        member_class="organizations.IAMMember",
        member_inputs={"org_id": "id"},
        gcloud=("organizations", "{id}"),
        admin_role="resourcemanager.organizationAdmin",
    ),
    "folder": ResourceType(
        noun="folder",
        label="folder {id}",
        name="folders/{id}",
        host="cloudresourcemanager.googleapis.com",
        root="https://cloudresourcemanager.googleapis.com/v3",
        permission="resourcemanager.folders",
        policy_method="POST",
        member_class="folder.IAMMember",
        member_inputs={"folder": "name"},
        gcloud=("resource-manager folders", "{id}"),
        admin_role="resourcemanager.folderIamAdmin",
    ),
    "project": ResourceType(
        noun="project",
        label="project {project}",
        name="projects/{project}",
        host="cloudresourcemanager.googleapis.com",
        root="https://cloudresourcemanager.googleapis.com/v3",
        permission="resourcemanager.projects",
        policy_method="POST",
        member_class="projects.IAMMember",
        member_inputs={"project": "project"},
        gcloud=("projects", "{project}"),
        admin_role="resourcemanager.projectIamAdmin",
    ),
    "run_service": ResourceType(
        noun="Cloud Run service",
        label="service {project}/{location}/{id}",
        name="projects/{project}/locations/{location}/services/{id}",
        host="run.googleapis.com",
        root="https://run.googleapis.com/v2",
        permission="run.services",
        policy_method="GET",
        member_class="cloudrunv2.ServiceIamMember",
        member_inputs={"project": "project", "location": "location", "name": "id"},
        gcloud=("run services", "{id}", "--region={location}", "--project={project}"),
        admin_role="run.admin",
    ),
    "engine": ResourceType(
        noun="engine",
        label="engine {project}/{location}/{id}",
        name="projects/{project}/locations/{location}/reasoningEngines/{id}",
        host="aiplatform.googleapis.com",
        root="https://{location}-aiplatform.googleapis.com/v1beta1",
        permission="aiplatform.reasoningEngines",
        policy_method="POST",
        member_class="vertex.AiReasoningEngineIamMember",
        member_inputs={"project": "project", "region": "location", "reasoning_engine": "id"},
        gcloud=(),
        admin_role="aiplatform.admin",
    ),
    "secret": ResourceType(
        noun="secret",
        label="secret {project}/{id}",
        name="projects/{project}/secrets/{id}",
        host="secretmanager.googleapis.com",
        root="https://secretmanager.googleapis.com/v1",
        permission="secretmanager.secrets",
        policy_method="GET",
        member_class="secretmanager.SecretIamMember",
        member_inputs={"project": "project", "secret_id": "id"},
        gcloud=("secrets", "{id}", "--project={project}"),
        admin_role="secretmanager.admin",
    ),
    "account": ResourceType(
        noun="service account",
        label="account {id}",
        name="projects/{project}/serviceAccounts/{id}",
        host="iam.googleapis.com",
        root="https://iam.googleapis.com/v1",
        permission="iam.serviceAccounts",
        policy_method="POST",
        member_class="serviceaccount.IAMMember",
        member_inputs={"service_account_id": "name"},
        gcloud=("iam service-accounts", "{id}", "--project={project}"),
        admin_role="iam.serviceAccountAdmin",
    ),
    "repository": ResourceType(
        noun="image repository",
        label="repository {project}/{location}/{id}",
        name="projects/{project}/locations/{location}/repositories/{id}",
        host="artifactregistry.googleapis.com",
        root="https://artifactregistry.googleapis.com/v1",
        permission="artifactregistry.repositories",
        policy_method="GET",
        member_class="artifactregistry.RepositoryIamMember",
        member_inputs={"project": "project", "location": "location", "repository": "id"},
        gcloud=("artifacts repositories", "{id}", "--location={location}", "--project={project}"),
        admin_role="artifactregistry.admin",
    ),
}
