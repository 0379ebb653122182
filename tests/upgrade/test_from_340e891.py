"""What the release 340e891 deployed and released goes on serving under today's code."""

import json
import time

import pytest

from tests.harness import CES, project
from tests.stacks import APP
from tests.upgrade.release import Release, removes, saved_cloud, secret_value

pytestmark = pytest.mark.engine

LINE = f"{APP}/deployments/phone-line"
CALLER = "serviceAccount:contact-center@acme-support-dev.iam.gserviceaccount.com"
ORDERS = {
    "openapi": "3.0.3",
    "info": {"title": "Orders", "version": "1"},
    "paths": {"/order": {"get": {"operationId": "get_order", "responses": {"200": {"description": "OK"}}}}},
}
FILES = {"service/Dockerfile": "FROM scratch\n", "stacks/orders.json": json.dumps(ORDERS)}
DEPLOY = """
pulumi up --yes --skip-preview --parallel=64 && cxwire secret set servicenow-key -s dev &&
cxwire release support -s dev --yes && cxwire snapshot -s dev > released.json
"""
ARCHIVE = "H4sI"  # how gzip begins, in base64
QUESTIONS = ("weather", "research", "tickets", "servicenow", "orders_api_get_order", "manuals_echo")


def test_every_served_call_answers_throughout_an_upgrade_that_changes_no_key_or_account(tmp_path):
    release, root = Release("340e891", tmp_path / "release"), tmp_path / "upgraded"
    release.lay_out(root, FILES)
    release.run(root, "sh", "-c", DEPLOY, stdin="typed-by-hand")
    resources, _, keys = saved_cloud(root)
    assert len(keys) == 2

    with project(root, {}) as p:
        served, answers = p.call("GET", f"{CES}/{LINE}")["appVersion"], ask_all(p)
        assert not (failed := [answer for answer in answers if "answered" not in answer]), "\n".join(failed)
        p.log.clear()
        assert ARCHIVE not in p.run("pulumi preview --diff --parallel=64").output
        upgrade = p.start("pulumi up --yes --skip-preview --parallel=64")
        while upgrade.process.poll() is None:
            assert ask_all(p) == answers
            time.sleep(2)
        assert (result := upgrade.wait()).code == 0, result.output
        assert ARCHIVE not in result.output + p.run("pulumi stack export").stdout
        p.restart_bridges()
        assert ask_all(p) == answers
        assert p.call("GET", f"{CES}/{LINE}")["appVersion"] == served

        (removed,) = (each.request.path for each in p.log if removes(each.request))
        assert "/serviceAccounts/bridge-servicenow-build-" in removed  # one build serves all bridges now
        resources = {name: body for name, body in resources.items() if not name.endswith(removed[3:])}
        assert not [each for each in p.log if each.request.path.endswith(":addVersion")]
        assert (
            len([each for each in p.log if each.request.path.endswith("builds:submit")]) == 1
        )  # the bridges'
        assert {name: secret_value(p, name) for name in keys} == keys
        assert accounts(resources).items() <= accounts(p.cloud.resources).items()
        assert len(accounts(resources)) > 3
        p.run("pulumi preview --expect-no-changes --parallel=64")
        p.run("cxwire verify -s dev")
        assert all("answered" in p.say(APP, f"Ask {each}") for each in ("tickets", "servicenow"))

        audit = json.loads(
            p.run("cxwire audit -s dev --from released.json --format json", expect=None).stdout
        )
        assert {"tickets", "servicenow", "orders_api"} <= {row["tool"] for row in audit["outbound"]}
        assert CALLER in {row["member"] for row in audit["inbound"]}


def ask_all(p):
    return [p.say(LINE, f"Ask {each}", member=CALLER) for each in QUESTIONS]


def accounts(resources):
    return {name: body["uniqueId"] for name, body in resources.items() if "uniqueId" in body}
