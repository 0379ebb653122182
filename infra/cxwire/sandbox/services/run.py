"""Cloud Run: services, as the Admin API shows them. No container is started.

gcloud changes a service through v1, where only the service's own settings can change.
"""

import json
import re
from collections.abc import Mapping

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Json, digits, relative
from cxwire.sandbox.emulator.collection import StandardMethods, check_etag
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.emulator.policies import serve_policies
from cxwire.sandbox.services.artifacts import require_image
from cxwire.sandbox.services.iam import require_act_as

api = GoogleApi(name="run", versions=("v1", "v2"), hosts=r"[-a-z0-9]+-run\.googleapis\.com")

_MAX_LABEL = 63
_GIB_BY_CPUS = {1: (0.125, 4), 2: (0.125, 8), 4: (2, 16), 6: (4, 24), 8: (4, 32)}
_GIB = {"Gi": 1, "Mi": 2**-10, "G": 10**9 / 2**30, "M": 10**6 / 2**30}
_PREFIX = "run.googleapis.com/"
_INGRESS = {
    "INGRESS_TRAFFIC_ALL": "all",
    "INGRESS_TRAFFIC_NONE": "none",
    "INGRESS_TRAFFIC_INTERNAL_ONLY": "internal",
    "INGRESS_TRAFFIC_INTERNAL_LOAD_BALANCER": "internal-and-cloud-load-balancing",
}
# Annotations whose text is the JSON of a v2 field.
_FIELDS = {
    "custom-audiences": "customAudiences",
    "default-url-disabled": "defaultUriDisabled",
    "invoker-iam-disabled": "invokerIamDisabled",
}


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
        raise Rejection("FAILED_PRECONDITION", f"Permission denied on secret {name} for the account {email}.")
    if f"{secret}/versions/{version.replace('latest', '1')}" not in call.cloud.resources:
        raise Rejection("FAILED_PRECONDITION", f"Secret {name}/versions/{version} was not found.")


_SERVICES = StandardMethods(
    methods="projects.locations.services",
    permissions="run.services",
    id_parameter="serviceId",
    id_pattern=r"[a-z]([-a-z0-9]{0,47}[a-z0-9])?",
    required=("template",),
    long_running=True,
    complete=_complete,
)
_SERVICES.serve(api, "create get patch delete")
serve_policies(api, "projects.locations.services", "run.services")


def check_size(limits: Mapping[str, str]) -> None:
    cpu, memory = re.fullmatch(r"(\d+)(m?)", limits["cpu"]), re.fullmatch(r"(\d+)([GM]i?)", limits["memory"])
    cpus = int(cpu[1]) / (1000 if cpu[2] else 1) if cpu else 0
    if not memory or cpus not in _GIB_BY_CPUS:
        raise invalid(f"Invalid resource limits: cpu {limits['cpu']}, memory {limits['memory']}.")
    least, most = _GIB_BY_CPUS[int(cpus)]
    if not least <= int(memory[1]) * _GIB[memory[2]] <= most:
        raise invalid(f"For {cpus:g} CPU, memory must be between {least:g}Gi and {most}Gi inclusive.")


def _service(call: Call, verb: str) -> Json:
    _, project, _, service = relative(call.resource).split("/")
    region = call.host.removesuffix(f"-{api.service}")
    resource = (
        f"//{api.service}/projects/{call.cloud.project_id(project)}/locations/{region}/services/{service}"
    )
    call.require(f"run.services.{verb}", resource)
    return call.cloud.get(resource)


@api.method("namespaces.services.get", None)
def _get_v1(call: Call) -> Json:
    return _as_v1(_service(call, "get"))


@api.method("projects.locations.services.list", "run.services.list")
def _list(call: Call) -> Json:
    """Both versions have this method. v1 takes `-` for every region, and v2 refuses it."""
    project, _, region = call.resource.rpartition("/")
    if call.version == "v2":
        if region == "-":
            raise invalid('The location cannot be the "-" wildcard.')
        return _SERVICES.list(call)
    listed = re.compile(
        f"{re.escape(project)}/{'[^/]+' if region == '-' else re.escape(region)}/services/[^/]+"
    )
    items = [_as_v1(body) for name, body in call.cloud.resources.items() if listed.fullmatch(name)]
    return {"apiVersion": "serving.knative.dev/v1", "kind": "ServiceList"} | (
        {"items": items} if items else {}
    )


def _as_v1(service: Json) -> Json:
    _, project, _, region, _, name = service["name"].split("/")
    settings = {name: json.dumps(service[field]) for name, field in _FIELDS.items() if field in service}
    if ingress := _INGRESS.get(service["ingress"]):
        settings["ingress"] = ingress
    containers = [{"image": each.get("image", "")} for each in service["template"].get("containers", ())]
    return {
        "apiVersion": "serving.knative.dev/v1",
        "kind": "Service",
        "metadata": {
            "name": name,
            "namespace": project,
            "labels": {"cloud.googleapis.com/location": region},
            "resourceVersion": service["etag"],
            "generation": 1,
            "annotations": {_PREFIX + name: text for name, text in settings.items()},
        },
        "spec": {"template": {"metadata": {}, "spec": {"containers": containers}}},
        "status": {
            "observedGeneration": 1,
            "url": service["uri"],
            "conditions": [
                {"type": name, "status": "True"} for name in ("Ready", "ConfigurationsReady", "RoutesReady")
            ],
        },
    }


@api.method("namespaces.services.replaceService", None)
def _replace_v1(call: Call) -> Json:
    service, metadata = _service(call, "update"), call.body.get("metadata", {})
    check_etag(service, metadata.get("resourceVersion"))
    settings = {name.removeprefix(_PREFIX): text for name, text in metadata.get("annotations", {}).items()}
    for name, field in _FIELDS.items():
        service.pop(field, None)
        if value := json.loads(settings.get(name, "null").replace("True", "true").replace("False", "false")):
            service[field] = value
    service["ingress"] = {text: name for name, text in _INGRESS.items()}[settings.get("ingress", "all")]
    service["etag"] = call.cloud.etag()
    return _get_v1(call)
