"""Building an image from source, in the steps that `gcloud run deploy --source` takes."""

import contextlib
import time
from urllib.parse import quote

from cxwire.cloud.errors import ApiError, tolerating
from cxwire.cloud.ownership import LABELS, mark
from cxwire.cloud.retry import retrying
from cxwire.cloud.session import Json, Session
from cxwire.errors import CxwireError
from cxwire.wiring import Resource

_STORAGE = "https://storage.googleapis.com"
_UNFINISHED = ("STATUS_UNKNOWN", "PENDING", "QUEUED", "WORKING")
_BUILD_SECONDS, _POLL_SECONDS = 3600, 5
_LOG_LINES, _LOG_SECONDS, _LOG_READS = 60, 10, 3


def create_store(session: Session, repository: Resource, bucket: str, owner: str) -> None:
    """A repository for the images, and a private bucket that keeps each upload for a week."""
    settings = {
        "name": bucket,
        "location": repository.location,
        "labels": LABELS,
        "iamConfiguration": {
            "uniformBucketLevelAccess": {"enabled": True},
            "publicAccessPrevention": "enforced",
        },
        "lifecycle": {"rule": [{"action": {"type": "Delete"}, "condition": {"age": 7}}]},
    }
    buckets, project = f"{_STORAGE}/storage/v1/b", repository.project

    def attempt() -> None:
        # Buckets' names are global, so one that exists need not be in our project.
        if not session.create(buckets, settings, project=project) and bucket not in (
            each["name"] for each in session.pages(buckets, "items", project=project, prefix=bucket)
        ):
            cause = f"The bucket {bucket} belongs to another project, so no source is uploaded to it."
            raise CxwireError(cause, "Give the service another name.")
        body = {"format": "DOCKER", "description": mark(owner), "labels": LABELS}
        session.create(repository.url.rpartition("/")[0], body, repositoryId=repository.id)
        if session.get(repository.url).get("description") != mark(owner):
            session.request("PATCH", repository.url, body, updateMask="description")

    retrying(attempt, when=lambda error: error.api_disabled or error.code == 404)


def delete_store(session: Session, repository: Resource, bucket: str) -> None:
    url = f"{_STORAGE}/storage/v1/b/{bucket}"
    with tolerating(404):  # a bucket that is gone cannot be listed
        for each in list(session.pages(f"{url}/o", "items")):
            session.delete(f"{url}/o/{quote(each['name'], safe='')}")
        session.delete(url)
    session.delete(repository.url)


def build_image(
    session: Session,
    repository: Resource,
    bucket: str,
    account: str,
    *,
    source: bytes,
    tag: str,
    docker: bool,
) -> str:
    """The new image, by its digest. Without a Dockerfile, Google's buildpacks make it."""
    upload = f"{_STORAGE}/upload/storage/v1/b/{bucket}/o"
    session.request("POST", upload, source, uploadType="media", name=f"{tag}.tgz")
    project, region = repository.project, repository.location
    image = f"{region}-docker.pkg.dev/{project.replace(':', '/')}/{repository.id}/service"
    request = {
        "storageSource": {"bucket": bucket, "object": f"{tag}.tgz"},
        "imageUri": f"{image}:{tag}",
        "serviceAccount": f"projects/{project}/serviceAccounts/{account}",
        "dockerBuild" if docker else "buildpackBuild": {},
    }
    builds = f"projects/{project}/locations/{region}/builds"
    submitted = retrying(
        lambda: session.request("POST", f"https://run.googleapis.com/v2/{builds}:submit", request),
        when=lambda error: error.api_disabled or "storage.objects.get" in error.message,  # a new grant
    )
    # Its name says where it runs, which need not be the service's region.
    url = f"https://cloudbuild.googleapis.com/v1/{submitted['buildOperation']['metadata']['build']['name']}"
    deadline = time.monotonic() + _BUILD_SECONDS
    while (build := session.get(url))["status"] in _UNFINISHED and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    if (status := build["status"]) != "SUCCESS":
        outcome = f"is still {status} after an hour" if status in _UNFINISHED else f"ended as {status}"
        raise CxwireError(
            f"The build {outcome}, so the service keeps its present revision.\n"
            + _log(session, project, build),
            f"Correct the source, and run `pulumi up` again. The whole log: {build.get('logUrl')}",
        )
    digests = [each["digest"] for each in build.get("results", {}).get("images", ())]
    return f"{image}@{digests[0]}" if digests else f"{image}:{tag}"


def _log(session: Session, project: str, build: Json) -> str:
    request = {
        "resourceNames": [f"projects/{project}"],
        "filter": f'resource.type="build" AND resource.labels.build_id="{build["id"]}"',
        "orderBy": "timestamp desc",
        "pageSize": _LOG_LINES,
    }
    with contextlib.suppress(ApiError):
        for _ in range(_LOG_READS):
            time.sleep(_LOG_SECONDS)  # the last lines, which say why, arrive after the build ends
            listed = session.request("POST", "https://logging.googleapis.com/v2/entries:list", request)
            if entries := listed.get("entries"):
                return "\n".join(f"  | {each.get('textPayload', '')}" for each in reversed(entries))
        return "Its log has not arrived yet."
    return "Its log could not be read."
