"""Cloud Build, as Cloud Run submits to it, and the logs of its builds.

Nothing is run. A build checks its account's access and the shape of its source, and pushes a digest.
"""

import base64
import hashlib
import io
import re
import tarfile
import time
import uuid
from fnmatch import fnmatchcase
from posixpath import normpath

from cxwire.sandbox.emulator import access
from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Json, now, project_resource, relative
from cxwire.sandbox.emulator.errors import invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services import run
from cxwire.sandbox.services.artifacts import image_resource, repository_of
from cxwire.sandbox.services.iam import default_account, require_act_as
from cxwire.sandbox.services.storage import object_resource

api = GoogleApi(name="cloudbuild", versions=("v1",))

_LOG_DELAY_SECONDS = 3
_PROJECT_FILES = ("requirements.txt", "pyproject.toml", "package.json", "go.mod", "pom.xml", "*.py", "*.go")


@run.api.method("projects.locations.builds.submit", "cloudbuild.builds.create")
def _submit(call: Call) -> Json:
    cloud, asked = call.cloud, call.body
    cloud.require_enabled(call.project, api.service)
    if ("dockerBuild" in asked) == ("buildpackBuild" in asked) or "imageUri" not in asked:
        raise invalid("A build needs an imageUri, and either dockerBuild or buildpackBuild.")
    named = asked.get("serviceAccount", f"projects/-/serviceAccounts/{default_account(cloud, call.project)}")
    account = re.fullmatch(r"projects/[^/]+/serviceAccounts/(.+)", named)
    if not account:
        raise invalid("A build's account is named projects/P/serviceAccounts/EMAIL.")
    require_act_as(call, account[1])
    member, stored = f"serviceAccount:{account[1]}", asked.get("storageSource", {})
    source = object_resource(stored.get("bucket", ""), stored.get("object", ""))
    if source not in cloud.resources:
        raise invalid("could not resolve source: no such object")
    if not access.allowed(cloud, member, "storage.objects.get", source):
        raise invalid(f"could not resolve source: {account[1]} does not have storage.objects.get access")
    build_id = str(uuid.UUID(int=cloud.serial()))
    resource = f"//{api.service}/{relative(call.resource)}/builds/{build_id}"
    queued = {
        "name": cloud.numbered(relative(resource)),
        "id": build_id,
        "projectId": call.project,
        "status": "QUEUED",
        "serviceAccount": named,
        "logUrl": f"https://console.cloud.google.com/cloud-build/builds/{build_id}?project={call.project}",
    }
    outcome, lines = _build(cloud, member, asked, base64.b64decode(cloud.hidden[source]))
    cloud.add(resource, queued | outcome)
    if access.allowed(cloud, member, "logging.logEntries.create", project_resource(call.project)):
        cloud.hidden[f"log {call.project} {build_id}"] = lines
        cloud.hidden[f"log arrives {build_id}"] = time.time() + _LOG_DELAY_SECONDS
    kind = "type.googleapis.com/google.devtools.cloudbuild.v1.BuildOperationMetadata"
    name = f"operations/build/{call.project}/{build_id}"
    return {"buildOperation": {"name": name, "metadata": {"@type": kind, "build": queued}}}


def _build(cloud: Cloud, member: str, asked: Json, archive: bytes) -> tuple[Json, list[str]]:
    """What the finished build adds to the queued one, and its log."""

    def failed(kind: str, line: str) -> tuple[Json, list[str]]:
        return {"status": "FAILURE", "failureInfo": {"type": kind}}, ["FETCHSOURCE", line, "ERROR"]

    try:
        files = source_files(archive)
    except tarfile.TarError:
        return failed("FETCH_SOURCE_FAILED", "The source is not a gzipped tar archive.")
    if fault := _docker_fault(files) if "dockerBuild" in asked else _buildpack_fault(files):
        return failed("USER_BUILD_STEP", fault)
    digest = f"sha256:{hashlib.sha256(archive + str(cloud.serial()).encode()).hexdigest()}"
    image = f"{re.sub(r':[^/]*$', '', asked['imageUri'])}@{digest}"
    pushed = image_resource(cloud, image)
    if not pushed or repository_of(pushed) not in cloud.resources:
        return failed("PUSH_IMAGE_NOT_FOUND", "name unknown: Repository not found")
    permission = "artifactregistry.repositories.uploadArtifacts"
    if not access.allowed(cloud, member, permission, pushed):
        return failed("PUSH_NOT_AUTHORIZED", f'denied: Permission "{permission}" denied on resource')
    cloud.add(pushed, {"uri": image, "uploadTime": now()})
    results = {"images": [{"name": asked["imageUri"], "digest": digest}]}
    return {"status": "SUCCESS", "results": results}, ["FETCHSOURCE", "BUILD", "PUSH", "DONE"]


def source_files(archive: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as opened:
        return {normpath(each.name): file.read() for each in opened if (file := opened.extractfile(each))}


def _docker_fault(files: dict[str, bytes]) -> str | None:
    text = re.sub(r"\\\r?\n", " ", files.get("Dockerfile", b"").decode(errors="replace"))
    steps = [words for line in text.splitlines() if (words := line.split()) and words[0][0] != "#"]
    if next((words[0].upper() for words in steps if words[0].upper() != "ARG"), None) != "FROM":
        return "Error response from daemon: the Dockerfile has no build stage"
    for verb, *words in steps:
        if verb.upper() == "COPY" and not re.search(r"--from|[\[$<]", " ".join(words)):
            for wanted in (normpath(word).lstrip("/") for word in words[:-1] if not word.startswith("--")):
                if wanted != "." and not any(fnmatchcase(f"{name}/", f"{wanted}/*") for name in files):
                    return f"COPY failed: file not found in build context: {wanted}"
    return None


def _buildpack_fault(files: dict[str, bytes]) -> str | None:
    if any("/" not in name and fnmatchcase(name, known) for name in files for known in _PROJECT_FILES):
        return None
    return "ERROR: No buildpack groups passed detection."


@api.method("projects.locations.builds.get", "cloudbuild.builds.get")
def _get(call: Call) -> Json:
    return call.cloud.get(call.resource)


def log_of(call: Call, project: str, build: str) -> list[Json]:
    arrived = call.cloud.hidden.get(f"log arrives {build}", 0) <= time.time()
    lines = call.cloud.hidden.get(f"log {project} {build}", []) if arrived else []
    return [{"textPayload": line} for line in lines]
