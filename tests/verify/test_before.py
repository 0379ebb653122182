"""`--before`."""

import shlex
from pathlib import Path

from tests.verify.looking import (
    AGENTS,
    HOME,
    READER,
    SERVICES,
    command_in,
    named,
    project,
    rewrite,
    verify,
)
from tests.wired import cxwire


def lacking():
    return verify("--before", member=READER, expect=1)["findings"]


def grant_as_advised(google, findings):
    for finding in findings:
        _, _, _, project_id, role, *_ = shlex.split(command_in(finding))
        google.grant(project(project_id), role.removeprefix("--role="), READER)


def test_the_advised_roles_are_enough_and_only_what_is_missing_is_listed(google):
    findings = lacking()
    assert {each["subject"].partition(" on ")[2] for each in findings} == {HOME, AGENTS}
    grant_as_advised(google, findings)
    assert "credentials have all" in cxwire("verify", "-s", "dev", "--before", member=READER).stdout

    google.revoke(project(HOME), "roles/ces.toolsEditor", READER)
    (finding,) = lacking()
    assert finding["subject"] == f"roles/ces.toolsEditor on {HOME}"
    assert finding["cause"] == (
        "You lack ces.tools.create, ces.tools.delete, ces.tools.update, needed to create tools."
    )


def test_it_asks_once_for_each_project_and_changes_nothing(google):
    google.log.clear()
    assert verify("--before")["findings"] == []
    assert sorted(each.request.path for each in google.log if each.request.path != "tokeninfo") == [
        f"v3/projects/{each}:testIamPermissions" for each in (AGENTS, HOME)
    ]


def test_administering_each_service_is_as_good_as_a_role_on_the_project(google):
    grant_as_advised(google, [each for each in lacking() if "run.admin" not in each["subject"]])
    google.grant(f"{SERVICES}/weather", "roles/run.admin", READER)
    assert [each["subject"] for each in lacking()] == [f"roles/run.admin on {AGENTS}"]
    google.grant(f"{SERVICES}/legacy", "roles/run.admin", READER)
    assert verify("--before", member=READER)["ok"]


def test_a_project_that_cannot_be_asked_is_unknown(google):
    rewrite(Path("stacks/dev.yaml"), f"id: {HOME}", "id: acme-mistyped")
    assert named(verify("--before", expect=1)) == [("unknown", "permission")]
