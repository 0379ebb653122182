"""Secret Manager: global secrets and their versions."""

import base64

import google_crc32c

from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Json, now
from cxwire.sandbox.emulator.collection import StandardMethods, check_etag, check_id, page
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.emulator.policies import serve_policies

api = GoogleApi(name="secretmanager", versions=("v1",), numbered=True)

_MAX_PAYLOAD = 64 * 1024
_STATES = {"enable": "ENABLED", "disable": "DISABLED", "destroy": "DESTROYED"}


def _check_labels(call: Call, secret: Json) -> None:
    for key, value in secret.get("labels", {}).items():
        check_id(f"{key}={value}", r"[a-z][-_a-z0-9]{0,62}=[-_a-z0-9]{0,63}")


StandardMethods(
    methods="projects.secrets",
    permissions="secretmanager.secrets",
    id_parameter="secretId",
    id_pattern=r"[-\w]{1,255}",
    required=("replication",),
    stamps=("createTime", "etag"),
    complete=_check_labels,
).serve(api)
serve_policies(api, "projects.secrets", "secretmanager.secrets")


def add_version(cloud: Cloud, secret: str, data: bytes, *, checked: bool = False) -> Json:
    cloud.get(secret)
    resource = f"{secret}/versions/{len(cloud.children(f'{secret}/versions')) + 1}"
    cloud.hidden[resource] = base64.b64encode(data).decode()
    body = {"state": "ENABLED", "createTime": now(), "etag": cloud.etag()}
    return cloud.add(resource, body | ({"clientSpecifiedPayloadChecksum": True} if checked else {}))


@api.method("projects.secrets.addVersion", "secretmanager.versions.add")
def _add_version(call: Call) -> Json:
    payload = call.body.get("payload", {})
    try:
        data = base64.urlsafe_b64decode(f"{payload.get('data', '')}==")
    except ValueError:
        raise invalid("The payload is not base64.") from None
    if not 0 < len(data) <= _MAX_PAYLOAD:
        raise invalid(f"The payload must hold between 1 and {_MAX_PAYLOAD} bytes.")
    if payload.get("dataCrc32c", _checksum(data)) != _checksum(data):
        raise invalid("The checksum does not match the payload.")
    return add_version(call.cloud, call.resource, data, checked="dataCrc32c" in payload)


@api.method("projects.secrets.versions.list", "secretmanager.versions.list")
def _list_versions(call: Call) -> Json:
    call.cloud.get(call.resource)
    versions = call.cloud.children(f"{call.resource}/versions")[::-1]
    if wanted := call.query.get("filter"):
        check_id(wanted, f"state[:=]({'|'.join(_STATES.values())})")
        versions = [version for version in versions if wanted.endswith(version["state"])]
    return page(call, "versions", versions)


@api.method("projects.secrets.versions.get", "secretmanager.versions.get")
def _version(call: Call) -> Json:
    """`latest` is the newest version, whatever its state."""
    collection, _, number = call.resource.rpartition("/")
    count = len(call.cloud.children(collection))
    return call.cloud.get(f"{collection}/{count}" if number == "latest" and count else call.resource)


@api.method("projects.secrets.versions.access", "secretmanager.versions.access")
def _access(call: Call) -> Json:
    version = _version(call)
    if version["state"] != "ENABLED":
        raise _in_wrong_state(version)
    data = call.cloud.hidden[f"//{api.service}/{version['name']}"]
    payload = {"data": data, "dataCrc32c": _checksum(base64.b64decode(data))}
    return {"name": version["name"], "payload": payload}


def _set_state(call: Call) -> Json:
    version = call.cloud.get(call.resource)
    check_etag(version, call.body.get("etag"))
    if version["state"] == "DESTROYED":
        raise _in_wrong_state(version)
    version.update(state=_STATES[call.path.rpartition(":")[2]], etag=call.cloud.etag())
    if version["state"] == "DESTROYED":
        del call.cloud.hidden[call.resource]
    return version


for _verb in _STATES:
    api.method(f"projects.secrets.versions.{_verb}", f"secretmanager.versions.{_verb}")(_set_state)


def _in_wrong_state(version: Json) -> Rejection:
    return Rejection(
        "FAILED_PRECONDITION", f"Secret Version [{version['name']}] is in {version['state']} state."
    )


def _checksum(data: bytes) -> str:
    return str(google_crc32c.value(data))
