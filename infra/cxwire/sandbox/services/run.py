"""Cloud Run: services, as the Admin API shows them. No container is started."""

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.api import Api
from cxwire.sandbox.emulator.cloud import Cloud, Json, digits
from cxwire.sandbox.emulator.collection import Collection
from cxwire.sandbox.emulator.errors import Refusal, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.emulator.policies import serve_policies
from cxwire.sandbox.services.accounts import require_act_as
from cxwire.sandbox.services.artifacts import require_image
from cxwire.sandbox.services.sizes import check_size

api = Api(name="run", versions=("v1", "v2"), hosts=r"[-a-z0-9]+-run\.googleapis\.com")

_MAX_LABEL = 63


def service_outputs(cloud: Cloud, name: str) -> Json:
    """What Cloud Run adds to the service `projects/P/locations/R/services/S`."""
    _, project, _, region, _, service = name.split("/")
    label = f"{service}-{cloud.project_number(project)}"
    hashed = f"https://{service}-{digits(project + region, 10)}-uc.a.run.app"
    urls = [f"https://{label}.{region}.run.app", hashed] if len(label) <= _MAX_LABEL else [hashed]
    ready = {"type": "Ready", "state": "CONDITION_SUCCEEDED"}
    return {"uri": hashed, "urls": urls, "terminalCondition": ready}


def _complete(call: Call, service: Json) -> None:
    template = service["template"]
    containers = template.get("containers", ())
    if not containers or not all("image" in container for container in containers):
        raise invalid("Every service needs a container, and every container an image.")
    if email := template.get("serviceAccount"):
        require_act_as(call, email)
    for container in containers:
        check_size({"cpu": "1", "memory": "512Mi"} | container.get("resources", {}).get("limits", {}))
        require_image(call, container["image"], "serverless-robot-prod")
    for variable in (variable for container in containers for variable in container.get("env", ())):
        if variable.get("name") in ("PORT", "K_SERVICE", "K_REVISION", "K_CONFIGURATION"):
            raise invalid(f"The following reserved env names were provided: {variable['name']}.")
        if reference := variable.get("valueSource", {}).get("secretKeyRef"):
            _check_secret(call, reference, email)
    service.setdefault("ingress", "INGRESS_TRAFFIC_ALL")
    service.update(service_outputs(call.cloud, service["name"]))


def _check_secret(call: Call, reference: Json, email: str | None) -> None:
    """A revision starts only if its account can read the version."""
    name = reference.get("secret", "")
    name = call.cloud.canonical(name) if "/" in name else f"projects/{call.project}/secrets/{name}"
    secret, version = f"//secretmanager.googleapis.com/{name}", reference.get("version", "latest")
    if not access.allowed(call.cloud, f"serviceAccount:{email}", "secretmanager.versions.access", secret):
        raise Refusal("FAILED_PRECONDITION", f"Permission denied on secret {name} for the account {email}.")
    if f"{secret}/versions/{version.replace('latest', '1')}" not in call.cloud.resources:
        raise Refusal("FAILED_PRECONDITION", f"Secret {name}/versions/{version} was not found.")


Collection(
    methods="projects.locations.services",
    permissions="run.services",
    id_parameter="serviceId",
    id_pattern=r"[a-z]([-a-z0-9]{0,47}[a-z0-9])?",
    required=("template",),
    long_running=True,
    complete=_complete,
).serve(api)
serve_policies(api, "projects.locations.services", "run.services")
