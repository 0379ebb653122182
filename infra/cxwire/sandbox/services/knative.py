"""Cloud Run's v1 API, through which gcloud changes a service. Only the service's own settings can change."""

import json

from cxwire.sandbox.emulator.cloud import Json, relative
from cxwire.sandbox.emulator.collection import check_etag
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services.run import api

_PREFIX = "run.googleapis.com/"
_INGRESS = {
    "INGRESS_TRAFFIC_ALL": "all",
    "INGRESS_TRAFFIC_INTERNAL_ONLY": "internal",
    "INGRESS_TRAFFIC_INTERNAL_LOAD_BALANCER": "internal-and-cloud-load-balancing",
}
# Annotations whose text is the JSON of a v2 field.
_FIELDS = {
    "custom-audiences": "customAudiences",
    "default-url-disabled": "defaultUriDisabled",
    "invoker-iam-disabled": "invokerIamDisabled",
}


def _service(call: Call, verb: str) -> Json:
    _, project, _, service = relative(call.resource).split("/")
    region = call.host.removesuffix(f"-{api.service}")
    resource = (
        f"//{api.service}/projects/{call.cloud.project_id(project)}/locations/{region}/services/{service}"
    )
    call.require(f"run.services.{verb}", resource)
    return call.cloud.get(resource)


@api.method("namespaces.services.get", None)
def _get(call: Call) -> Json:
    service = _service(call, "get")
    settings = {name: json.dumps(service[field]) for name, field in _FIELDS.items() if field in service}
    settings["ingress"] = _INGRESS[service["ingress"]]
    containers = [{"image": each["image"]} for each in service["template"]["containers"]]
    return {
        "apiVersion": "serving.knative.dev/v1",
        "kind": "Service",
        "metadata": {
            "name": service["name"].rpartition("/")[2],
            "namespace": service["name"].split("/")[1],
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
def _replace(call: Call) -> Json:
    service, metadata = _service(call, "update"), call.body.get("metadata", {})
    check_etag(service, metadata.get("resourceVersion"))
    settings = {name.removeprefix(_PREFIX): text for name, text in metadata.get("annotations", {}).items()}
    for name, field in _FIELDS.items():
        service.pop(field, None)
        if value := json.loads(settings.get(name, "null").replace("True", "true").replace("False", "false")):
            service[field] = value
    service["ingress"] = {text: name for name, text in _INGRESS.items()}[settings.get("ingress", "all")]
    service["etag"] = call.cloud.etag()
    return _get(call)
