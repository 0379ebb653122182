"""Cloud Logging: the latest entries of each project, and log-based metrics, which count nothing here."""

import json
import re

from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Json, now, project_resource, relative
from cxwire.sandbox.emulator.collection import check_id, page
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.log_filter import compiled
from cxwire.sandbox.emulator.messages import Call, Request
from cxwire.sandbox.services import builds

api = GoogleApi(name="logging", versions=("v2",), needs_enabling=False)

_KEPT = 500


def write(cloud: Cloud, project: str, log: str, entry: Json) -> None:
    entries = cloud.hidden.setdefault(f"entries {project}", [])
    entries.append({"logName": f"projects/{project}/logs/{log}", "timestamp": now(), **entry})
    del entries[:-_KEPT]


def write_request(request: Request, service: Json, status: int) -> None:
    seen = {
        "requestMethod": request.method,
        "requestUrl": f"https://{request.host}/{request.path}",
        "status": status,
    }
    severity = "ERROR" if status >= 500 else "WARNING" if status >= 400 else "INFO"
    _write_for(request.cloud, service, "requests", {"httpRequest": seen, "severity": severity})


def write_output(cloud: Cloud, service: Json, line: str) -> None:
    """A line of JSON becomes a payload, less its severity."""
    try:
        payload = dict(json.loads(line))
        entry = {"severity": payload.pop("severity", "DEFAULT"), "jsonPayload": payload}
    except (ValueError, TypeError):
        entry = {"textPayload": line.rstrip()}
    _write_for(cloud, service, "stdout", entry)


def _write_for(cloud: Cloud, service: Json, log: str, entry: Json) -> None:
    _, project, _, location, _, name = cloud.canonical(service["name"]).split("/")
    labels = {"project_id": project, "location": location, "service_name": name}
    resource = {"resource": {"type": "cloud_run_revision", "labels": labels}}
    write(cloud, project, f"run.googleapis.com%2F{log}", resource | entry)


@api.method("entries.list", None)
def _entries(call: Call) -> Json:
    if len(call.body.get("resourceNames", ())) != 1:
        raise invalid("The sandbox lists the log of one project at a time.")
    project = call.cloud.project_id(call.body["resourceNames"][0].removeprefix("projects/"))
    call.require("logging.logEntries.list", project_resource(project))
    wanted = call.body.get("filter", "")
    if build := re.search(r'resource\.labels\.build_id="([^"]+)"', wanted):
        found = builds.log_of(call, project, build[1])
    else:
        found = list(filter(compiled(wanted), call.cloud.hidden.get(f"entries {project}", ())))
    return page(call, "entries", found[::-1] if call.body.get("orderBy") == "timestamp desc" else found)


def _metric(call: Call, resource: str, created: str) -> Json:
    """Its `name` is its bare id."""
    compiled(call.body.get("filter") or "a filter is required")
    name = resource.rpartition("/")[2]
    descriptor = {"metricKind": "DELTA", "valueType": "INT64", "unit": "1"} | call.body.get(
        "metricDescriptor", {}
    )
    descriptor |= {"type": f"logging.googleapis.com/user/{name}"}
    own = {"name": name, "resourceName": relative(resource), "createTime": created, "updateTime": now()}
    return call.body | own | {"metricDescriptor": descriptor}


@api.method("projects.metrics.create", "logging.logMetrics.create")
def _create(call: Call) -> Json:
    check_id(call.body.get("name", ""), r"[\w.,+!*'()%-]{1,100}")
    resource = f"{call.resource}/metrics/{call.body['name']}"
    return call.cloud.add(resource, _metric(call, resource, now()))


@api.method("projects.metrics.update", "logging.logMetrics.update")
def _update(call: Call) -> Json:
    created = call.cloud.get(call.resource)["createTime"]
    call.cloud.resources[call.resource] = _metric(call, call.resource, created)
    return call.cloud.resources[call.resource]


@api.method("projects.metrics.get", "logging.logMetrics.get")
def _get(call: Call) -> Json:
    return call.cloud.get(call.resource)


@api.method("projects.metrics.list", "logging.logMetrics.list")
def _list(call: Call) -> Json:
    return page(call, "metrics", call.cloud.children(f"{call.resource}/metrics"))


@api.method("projects.metrics.delete", "logging.logMetrics.delete")
def _delete(call: Call) -> Json:
    kind = call.cloud.get(call.resource)["metricDescriptor"]["type"]
    policies = call.cloud.children(f"//monitoring.googleapis.com/projects/{call.project}/alertPolicies")
    if any(f'{kind}\\"' in json.dumps(each["conditions"]) for each in policies):
        raise Rejection("FAILED_PRECONDITION", "Cannot delete a metric that an alerting policy uses.")
    call.cloud.remove(call.resource)
    return {}
