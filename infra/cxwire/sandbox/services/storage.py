"""Cloud Storage: buckets, their policies and their objects."""

import base64
from urllib.parse import quote

from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Json, now, project_resource
from cxwire.sandbox.emulator.collection import check_id
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call, HttpReply
from cxwire.sandbox.emulator.policies import get_policy, require_grantable, set_policy


def _canonical(cloud: Cloud, name: str) -> str:
    return f"projects/_/buckets{name.removeprefix('b').replace('/o/', '/objects/')}"


api = GoogleApi(name="storage", versions=("v1",), needs_enabling=False, canonical=_canonical)


@api.method("buckets.insert", None)
def _insert(call: Call) -> Json:
    project, name = call.cloud.project_id(call.query.get("project", "")), call.body.get("name", "")
    call.require("storage.buckets.create", project_resource(project))
    check_id(name, r"(?!goog)[a-z0-9][-_.a-z0-9]{1,61}[a-z0-9]")
    outputs = {
        "id": name,
        "projectNumber": call.cloud.project_number(project),
        "location": call.body.get("location", "US").upper(),
        "selfLink": f"https://www.googleapis.com/storage/v1/b/{name}",
        "timeCreated": now(),
    }
    return call.cloud.add(f"{call.resource}/{name}", {"storageClass": "STANDARD"} | call.body | outputs)


@api.method("buckets.list", None)
def _list(call: Call) -> Json:
    project = call.cloud.project_id(call.query.get("project", ""))
    call.require("storage.buckets.list", project_resource(project))
    buckets = [
        bucket
        for bucket in call.cloud.children(call.resource)
        if bucket["projectNumber"] == call.cloud.project_number(project)
        and bucket["name"].startswith(call.query.get("prefix", ""))
    ]
    return {"items": buckets} if buckets else {}


@api.method("buckets.get", "storage.buckets.get")
def _get(call: Call) -> Json:
    return call.cloud.get(call.resource)


@api.method("buckets.patch", "storage.buckets.update")
def _patch(call: Call) -> Json:
    _get(call).update(call.body)
    return _get(call)


@api.method("buckets.delete", "storage.buckets.delete")
def _delete(call: Call) -> HttpReply:
    if _objects(call):
        raise Rejection("ABORTED", "The bucket you tried to delete is not empty.")
    call.cloud.remove(call.resource)
    return HttpReply(status=204)


@api.method("buckets.setIamPolicy", "storage.buckets.setIamPolicy")
def _set_policy(call: Call) -> Json:
    require_grantable(call, call.body, "storage.buckets.setIamPolicy")
    uniform = _get(call).get("iamConfiguration", {}).get("uniformBucketLevelAccess", {}).get("enabled")
    if not uniform and any("condition" in binding for binding in call.body.get("bindings", ())):
        raise Rejection("FAILED_PRECONDITION", "Conditions need uniform bucket-level access.")
    return set_policy(call, call.body)


api.method("buckets.getIamPolicy", "storage.buckets.getIamPolicy")(get_policy)


def object_resource(bucket: str, name: str) -> str:
    return f"//{api.service}/projects/_/buckets/{bucket}/objects/{quote(name, safe='')}"


@api.method("objects.insert", "storage.objects.create")
def _upload(call: Call) -> Json:
    bucket, name = _get(call)["name"], call.query.get("name")
    if not name or call.query.get("uploadType") != "media":
        raise invalid("The sandbox takes only uploadType=media, with a name.")
    resource = object_resource(bucket, name)
    if resource in call.cloud.resources:
        call.require("storage.objects.delete", resource)
    call.cloud.hidden[resource] = base64.b64encode(call.data).decode()
    stored = {"name": name, "bucket": bucket, "generation": str(call.cloud.serial())}
    call.cloud.resources[resource] = stored | {"size": str(len(call.data))}
    return call.cloud.resources[resource]


@api.method("objects.list", "storage.objects.list")
def _objects(call: Call) -> Json:
    _get(call)
    objects = call.cloud.children(f"{call.resource}/objects")
    return {"items": objects} if objects else {}


@api.method("objects.delete", "storage.objects.delete")
def _delete_object(call: Call) -> HttpReply:
    _get(call)
    call.cloud.remove(call.resource)
    return HttpReply(status=204)
