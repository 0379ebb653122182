"""Artifact Registry: repositories, and the images that builds push to them."""

import re

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, project_resource
from cxwire.sandbox.emulator.collection import StandardMethods
from cxwire.sandbox.emulator.errors import Rejection
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.emulator.policies import serve_policies

api = GoogleApi(name="artifactregistry", versions=("v1",))

_METHODS = "projects.locations.repositories"
_IMAGE = re.compile(r"([-a-z0-9]+)-docker\.pkg\.dev/([^/.]+\.[^/]+/[^/]+|[^/]+)/([^/]+)/(.+)")
_PULL = "artifactregistry.repositories.downloadArtifacts"

StandardMethods(
    methods=_METHODS,
    permissions="artifactregistry.repositories",
    id_parameter="repositoryId",
    id_pattern=r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?",
    required=("format",),
    stamps=("createTime", "updateTime"),
    long_running=True,
).serve(api)
StandardMethods(
    methods=f"{_METHODS}.dockerImages", permissions="artifactregistry.dockerimages", nested=True
).serve(api, "get list")
serve_policies(api, _METHODS, "artifactregistry.repositories")


def image_resource(cloud: Cloud, image: str) -> str | None:
    """None for an image outside Artifact Registry, or in a project that the sandbox does not have."""
    found = _IMAGE.fullmatch(image)
    if not found or project_resource(project := found[2].replace("/", ":")) not in cloud.resources:
        return None
    repository = f"//{api.service}/projects/{project}/locations/{found[1]}/repositories/{found[3]}"
    return f"{repository}/dockerImages/{found[4].replace('/', '%2F')}"


def repository_of(image: str) -> str:
    return image.partition("/dockerImages/")[0]


def require_image(call: Call, image: str, agent_domain: str) -> None:
    """The deployer must be able to pull it, and from another project so must the platform's agent.

    An image is taken to exist, unless its repository was made through the API.
    """
    cloud, resource = call.cloud, image_resource(call.cloud, image)
    if not resource:
        return
    repository = repository_of(resource)
    call.require(_PULL, repository)
    agent = f"service-{cloud.project_number(call.project)}@{agent_domain}.iam.gserviceaccount.com"
    foreign = cloud.project_of(repository) != call.project
    if foreign and not access.allowed(cloud, f"serviceAccount:{agent}", _PULL, repository):
        message = f"The service agent {agent} must have permission to read the image, {image}."
        raise Rejection("FAILED_PRECONDITION", message)
    made_here = repository in cloud.resources and f"seeded {repository}" not in cloud.hidden
    if made_here and resource not in cloud.resources:
        raise Rejection("FAILED_PRECONDITION", f"Image '{image}' not found.")
