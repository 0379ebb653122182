"""Each fault does to the emulator what its name says."""

import subprocess
import sys

import pytest
import requests

from cxwire.sandbox import faults
from cxwire.stack import load_stack
from tests.faults.trial import FILES, disturbed
from tests.harness import emulated, lay_out

PROJECT = "cloudresourcemanager.googleapis.com/v1/projects/acme-support-dev"
ACCOUNTS = "iam.googleapis.com/v1/projects/acme-support-dev/serviceAccounts"
EMAIL = "newcomer@acme-support-dev.iam.gserviceaccount.com"


@pytest.fixture
def google(tmp_path):
    lay_out(tmp_path, FILES)
    with emulated(load_stack("dev", tmp_path)) as running:
        yield running


def set_member(google, member, **policy):
    policy["bindings"] = [{"role": "roles/ces.client", "members": [member]}]
    return google.send("POST", f"{PROJECT}:setIamPolicy", {"policy": policy})


@pytest.mark.parametrize(("kind", "code"), [(faults.Throttling, 429), (faults.Outage, 503)])
def test_a_seed_decides_which_requests_fail_whatever_else_is_sent(google, kind, code):
    def answers(seed, noise):
        with disturbed(google, kind(seed, 0.5)):
            for _ in range(noise):
                google.send("GET", ACCOUNTS)
            return [google.send("GET", PROJECT).status_code for _ in range(20)]

    assert answers(1, noise=0) == answers(1, noise=3) != answers(2, noise=0)
    assert set(answers(1, noise=0)) == {200, code}


def test_a_write_whose_reply_is_lost_is_done(google):
    endings = set()
    for seed in range(20):
        with disturbed(google, faults.LostReply(seed)):
            try:
                endings.add(google.send("POST", ACCOUNTS, {"accountId": f"account-{seed}"}).status_code)
            except requests.ConnectionError:
                endings.add("hung up")
    assert endings == {503, "hung up"}
    listed = google.call("GET", ACCOUNTS)["accounts"]
    assert sum(each["email"].startswith("account-") for each in listed) == 20


def test_the_rival_makes_an_etag_stale_and_a_blind_write_erases_its_member(google):
    etag, rival = google.call("POST", f"{PROJECT}:getIamPolicy")["etag"], faults.Rival(0)
    with disturbed(google, rival):
        assert set_member(google, "user:ana@example.com", etag=etag).status_code == 409
        assert rival.grants == google.grants() != set()
        assert set_member(google, "user:ana@example.com").ok
    assert rival.grants.isdisjoint(google.grants())


def test_a_new_account_is_invisible_only_for_a_while(google, monkeypatch):
    with disturbed(google, faults.SlowPrincipals(0, seconds=1000)):
        google.call("POST", ACCOUNTS, {"accountId": "newcomer"})
        assert google.send("GET", f"{ACCOUNTS}/{EMAIL}").status_code == 404
        assert "does not exist" in set_member(google, f"serviceAccount:{EMAIL}").text
        later = faults.time.monotonic() + 1000
        monkeypatch.setattr(faults.time, "monotonic", lambda: later)
        assert set_member(google, f"serviceAccount:{EMAIL}").ok


def test_an_organization_policy_refuses_only_new_outsiders(google):
    assert set_member(google, "group:old@example.com").ok
    with disturbed(google, faults.OrganizationPolicy(0, "group:")):
        google.grant(f"//{PROJECT.replace('/v1', '')}", "roles/ces.client", "user:ana@example.com")
        assert set_member(google, "user:ana@example.com").ok
        assert "organization policy" in set_member(google, "group:new@example.com").text


def test_an_expired_token_stays_expired(google):
    with disturbed(google, faults.ExpiredToken(0, writes=1)):
        assert google.send("GET", PROJECT).ok
        assert set_member(google, "user:ana@example.com").ok
        assert [google.send("GET", PROJECT).status_code for _ in range(3)] == [401] * 3


def test_every_seed_has_a_fault_and_fifty_seeds_have_them_all():
    days = [faults.bad_day(seed) for seed in range(1, 51)]
    assert all(days)
    assert {type(fault) for day in days for fault in day} == set(faults.Fault.__subclasses__())


def sandbox(root, *arguments):
    command = [sys.executable, "-m", "cxwire", "sandbox", "-s", "dev", *arguments]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_the_command_injects_a_seeds_faults_and_counts_them(tmp_path):
    lay_out(tmp_path)
    script = (
        "import os, requests; print(sum(requests.get("
        f"os.environ['CXWIRE_ENDPOINT'] + '/{PROJECT}').status_code == 503 for _ in range(60)))"
    )
    done = sandbox(tmp_path, "--faults", "6", "--", sys.executable, "-c", script)
    assert int(done.stdout) > 0
    assert f"seed 6 disturbed: 503: {int(done.stdout)}." in done.stderr


def test_a_remote_that_the_sandbox_answers_for_cannot_be_served(tmp_path):
    lay_out(tmp_path)
    done = sandbox(tmp_path, "--serve", "billing_agent=http://127.0.0.1:1", "--", "true")
    assert done.returncode == 2
    assert "the sandbox itself answers for billing_agent" in done.stderr
