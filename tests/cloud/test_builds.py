"""The store that holds a service's sources and images."""

from cxwire.cloud import builds
from cxwire.cloud.session import Session
from cxwire.wiring import Resource
from tests.faults.trial import lose_replies_to_deletions
from tests.wired import wired

REPOSITORY = Resource("repository", "acme-support-dev", "cxwire-weather", "us-central1")
BUCKET = "acme-weather-sources"


def test_the_whole_store_is_deleted_though_every_reply_is_lost(tmp_path):
    with wired(tmp_path) as google:
        for api in ("storage", "artifactregistry"):
            google.cloud.enable("acme-support-dev", f"{api}.googleapis.com")
        builds.create_store(Session(), REPOSITORY, BUCKET, "support/dev")
        upload = f"https://storage.googleapis.com/upload/storage/v1/b/{BUCKET}/o"
        Session().request("POST", upload, b"source", uploadType="media", name="one.tgz")
        google.interceptors.append(lose_replies_to_deletions)
        builds.delete_store(Session(), REPOSITORY, BUCKET)
        for gone in (f"storage.googleapis.com/storage/v1/b/{BUCKET}", REPOSITORY.url):
            assert google.send("GET", gone).status_code == 404
