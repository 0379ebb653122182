"""Grants that are not simply there or gone, and access that nobody declared."""

from pathlib import Path

import pytest

from cxwire.wiring.deployer import verifier_role
from tests.verify.looking import (
    AGENT,
    AGENTS,
    APP,
    HOME,
    READER,
    SERVICES,
    api_call,
    give_role,
    named,
    project,
    rewrite,
    verify,
)

WEATHER, INVOKER, CLIENT = f"{SERVICES}/weather", "roles/run.invoker", "roles/ces.client"
TESTER = "user:tester@example.com"
STACK_FILE = Path("stacks/dev.yaml")


def test_a_grant_of_a_deleted_account_does_not_count_for_its_successor(google):
    accounts = f"//iam.googleapis.com/projects/{HOME}/serviceAccounts"
    api_call(google, "DELETE", f"{accounts}/front-desk@{HOME}.iam.gserviceaccount.com")
    api_call(google, "POST", accounts, {"accountId": "front-desk"})
    report = verify(expect=1)

    assert set(named(report)) == {("broken", "grant")}
    assert all("held by a deleted" in finding["cause"] for finding in report["findings"])
    assert {each["from"] for each in report["connections"] if each["status"] == "broken"} == {"front-desk"}


@pytest.mark.parametrize(
    ("expression", "status"),
    [
        ('request.time < timestamp("2020-01-01T00:00:00Z")', "broken"),
        (f'resource.name.startsWith("{APP}-2")', "broken"),
        ('request.time.getHours("UTC") < 18', "unknown"),
        (f'resource.name == "{APP}"', "unknown"),
        (f'resource.name.startsWith("{APP}")', "drifted"),
    ],
)
def test_a_condition_excludes_the_call_or_admits_it_or_is_unknown(google, expression, status):
    google.revoke(project(HOME), CLIENT, TESTER)
    google.grant(project(HOME), CLIENT, TESTER, expression)
    report = verify(expect=1)
    assert named(report) == [(status, "grant")]
    assert expression in report["findings"][0]["cause"]


def test_a_changed_condition_is_not_also_an_extra_grant(google):
    google.revoke(WEATHER, INVOKER, AGENT)
    google.grant(WEATHER, INVOKER, AGENT, 'request.time < timestamp("2020-01-01T00:00:00Z")')
    assert named(verify(expect=1)) == [("broken", "grant")]


@pytest.mark.parametrize("role", [INVOKER, "roles/run.admin"])
def test_a_wider_grant_on_the_project_still_admits_the_call(google, role):
    google.revoke(WEATHER, INVOKER, TESTER)
    google.grant(project(AGENTS), role, TESTER)
    report = verify(expect=1)
    assert named(report) == [("drifted", "grant")]
    assert f"{role} for {TESTER} on projects/{AGENTS}" in report["findings"][0]["cause"]

    rewrite(STACK_FILE, "service: weather", "service: weather\n    grant: manual")
    assert named(verify()) == [("drifted", "grant")]


def test_a_missing_grant_says_which_group_or_folder_may_stand_in(google):
    google.revoke(WEATHER, INVOKER, TESTER)
    assert "inherit" not in verify(expect=1)["findings"][0]["cause"]

    google.grant(project(AGENTS), INVOKER, "group:devs@example.com")
    google.grant(project(AGENTS), "roles/browser", "group:all@example.com")
    google.cloud.resources[project(AGENTS)]["parent"] = "folders/123"
    for each in (HOME, AGENTS):
        give_role(google, each, verifier_role(each).permissions)
    report = verify(member=READER, expect=1)
    assert named(report) == [("broken", "grant")]
    assert "from group:devs@example.com, folders/123" in report["findings"][0]["cause"]


def test_a_custom_role_that_has_grown_is_drift(google):
    permissions = ["discoveryengine.assistants.assist", "discoveryengine.engines.delete"]
    google.cloud.get(f"//iam.googleapis.com/projects/{HOME}/roles/cxwireAssist")["includedPermissions"] = (
        permissions
    )
    assert named(verify(expect=1)) == [("drifted", "custom-role")]


def test_other_peoples_grants_are_not_reported(google):
    google.grant(WEATHER, INVOKER, "user:someone@example.com")
    google.grant(project(HOME), "roles/editor", TESTER)
    assert verify("--strict")["findings"] == []


def test_another_stack_explains_what_it_grants_unless_it_is_broken(google):
    google.grant(f"{SERVICES}/legacy", INVOKER, AGENT)
    assert named(verify(expect=1)) == [("unexplained", "extra-grant")]

    other = Path("stacks/other.yaml")
    other.write_text(
        f"extends: dev.yaml\nprojects: {{default: {{id: {HOME}}}}}\n"
        "apps: {second: {location: us, calls: [legacy]}}\n"
    )
    assert verify()["findings"] == []
    other.write_text("projects: 1\n")
    assert named(verify(expect=1)) == [("unexplained", "extra-grant")]


def test_an_allowed_role_is_tolerated_but_never_for_the_public(google):
    google.grant(project(HOME), "roles/logging.logWriter", AGENT)
    rewrite(STACK_FILE, "secrets:", "allowed_roles: [roles/logging.logWriter]\nsecrets:")
    assert named(verify()) == [("unexplained", "extra-grant")]
    verify("--strict", expect=1)

    google.grant(project(HOME), "roles/logging.logWriter", "allAuthenticatedUsers")
    assert ("unexplained", "public") in named(verify(expect=1))
