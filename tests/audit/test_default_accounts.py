"""An ordinary project, in which the default compute account and Google's own agent are Editors."""

import json
import re

import pytest

from tests.console import a2a, api_key
from tests.verify.looking import AGENTS, APP, HOME, edit, named, project, verify
from tests.wired import CES, STACK, cxwire, wired

NUMBERS = {HOME: "481516234200", AGENTS: "271828182845"}
COMPUTE = f"{NUMBERS[HOME]}-compute@developer.gserviceaccount.com"
ACCOUNT = f"projects/{HOME}/serviceAccounts/{COMPUTE}"


@pytest.fixture
def ordinary(tmp_path):
    caller = f'  batch: {{member: "serviceAccount:{COMPUTE}", calls: [weather]}}\n'
    with wired(tmp_path, text=STACK + caller) as google:
        yield google


def inbound():
    return json.loads(cxwire("audit", "-s", "dev", "--format", "json", expect=1).stdout)["inbound"]


def test_each_compute_account_is_one_finding_and_googles_agent_is_none(ordinary):
    lines = inbound()
    assert {each["subject"] for each in lines if each["status"] == "finding"} == {
        f"roles/editor for serviceAccount:{number}-compute@developer.gserviceaccount.com on projects/{name}"
        for name, number in NUMBERS.items()
    }
    assert {each["status"] for each in lines if "@cloudservices." in each["member"]} == {"google"}


def test_a_project_is_named_by_its_id_on_the_way_through_the_compute_account(ordinary):
    account = f"//iam.googleapis.com/{ACCOUNT}"
    ordinary.grant(account, "roles/iam.serviceAccountUser", "user:eve@example.com")
    ordinary.grant(project(HOME), "roles/iam.serviceAccountUser", "user:bo@example.com")
    lines = inbound()
    assert {each["on"] for each in lines if each["member"] == "user:eve@example.com"} == {account}
    assert {each["on"] for each in lines if each["member"] == "user:bo@example.com"} == {project(HOME)}
    assert not re.search(r"projects/\d", json.dumps(lines))


def test_a_project_means_the_same_by_number_in_a_condition_a_tool_and_a_log_export(ordinary):
    by_number = APP.replace(HOME, NUMBERS[HOME])
    ordinary.grant(
        project(HOME), "roles/ces.client", "user:bo@example.com", f'resource.name == "{by_number}"'
    )
    export = {"enabled": True, "project": NUMBERS[HOME], "dataset": "calls"}
    edit(ordinary, APP, loggingSettings={"bigqueryExportSettings": export})
    key = api_key(f"projects/{NUMBERS[HOME]}/secrets/key/versions/1")
    ordinary.call(
        "POST", f"{CES}/{APP}/tools", a2a("copy", "https://a.example.com/keyed", key), toolId="by-hand"
    )
    report = json.loads(cxwire("audit", "-s", "dev", "--format", "json", expect=1).stdout)
    assert [each["target"] for each in report["inbound"] if each["member"] == "user:bo@example.com"] == [
        "support"
    ]
    assert [each["url"] for each in report["outbound"] if not each["declared"]] == [
        f"bigquery://{HOME}/calls"
    ]
    assert {each["status"] for each in report["powers"] if "@cloudservices." in each["member"]} == {"google"}
    assert not re.search(r"projects/\d", json.dumps([report["powers"], report["unknown"]]))


def test_verify_passes_until_the_compute_account_that_calls_is_disabled(ordinary):
    verify("--strict")
    ordinary.call("POST", f"iam.googleapis.com/v1/{ACCOUNT}:disable")
    assert ("broken", "account") in named(verify(expect=1))
