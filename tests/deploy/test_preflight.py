import json
from types import SimpleNamespace
from unittest.mock import Mock

import pulumi
import pytest

from cxwire.deploy import preflight as checks
from cxwire.deploy.private import recorded_state
from cxwire.deploy.secrets import configured_values
from cxwire.deploy.state import StackState
from cxwire.errors import CxwireError
from cxwire.sandbox.emulator.messages import HttpReply
from cxwire.wiring import wire
from tests.console import APP, ROOT, Console
from tests.harness import emulated
from tests.stacks import load


def preflight(stack):
    return checks.preflight(wire(stack), [], StackState(), "cxwire/dev")


def test_someone_elses_account_is_not_taken_over(tmp_path):
    stack = load(tmp_path, "callers: {front-desk: {}}")
    with emulated(stack) as google:
        google.cloud.enable("acme-support-dev", "iam.googleapis.com")
        accounts = "https://iam.googleapis.com/v1/projects/acme-support-dev/serviceAccounts"
        google.call("POST", accounts, {"accountId": "front-desk"})
        with pytest.raises(CxwireError, match="`serviceAccount:front-desk@"):
            preflight(stack)


def test_an_account_that_cannot_be_read_is_not_taken_to_be_absent(tmp_path):
    def iam_is_off(request, proceed):
        if request.host != "iam.googleapis.com":
            return proceed()
        error = {"code": 403, "status": "PERMISSION_DENIED", "details": [{"reason": "SERVICE_DISABLED"}]}
        return HttpReply(status=403, body=json.dumps({"error": error}).encode())

    stack = load(tmp_path, "callers: {front-desk: {}}")
    with emulated(stack) as google:
        assert not preflight(stack)[0].unread
        google.interceptors.append(iam_is_off)
        assert list(preflight(stack)[0].unread) == ["serviceaccount.Account acme-support-dev/front-desk"]


def test_an_empty_manual_secret_is_pointed_out(tmp_path):
    stack = load(tmp_path, "secrets: {key: {source: manual}, theirs: {source: existing}}")
    with emulated(stack):
        (warning,) = preflight(stack)[1]
    assert "`cxwire secret set key -s dev`" in warning


@pytest.mark.parametrize(
    ("value", "encrypted", "said"),
    [
        (None, False, "has no value"),
        ("Zq81", False, "unencrypted"),
        ("Zq81\nZq81", True, "line break"),
        ("Zq81\u2019", True, "not ASCII"),
    ],
)
def test_a_missing_plain_or_broken_value_is_refused_unseen(tmp_path, monkeypatch, value, encrypted, said):
    monkeypatch.setattr(pulumi.runtime, "get_config", {"cxwire:key": value}.get)
    monkeypatch.setattr(pulumi.runtime, "is_config_secret", lambda key: encrypted)
    with pytest.raises(CxwireError, match=said) as raised:
        configured_values(wire(load(tmp_path, "secrets: {key: {source: pulumi}}")))
    assert "Zq81" not in str(raised.value)


def test_a_state_that_is_being_written_is_read_again(monkeypatch):
    answers = [Exception("failed to load checkpoint: EOF"), SimpleNamespace(value={"outputs": {"urn": {}}})]
    monkeypatch.setattr(pulumi.runtime, "invoke", Mock(side_effect=answers))
    monkeypatch.setattr(pulumi.runtime, "is_dry_run", lambda: False)
    monkeypatch.setattr(pulumi.runtime, "get_root_resource", lambda: None)
    assert recorded_state() == {"urn": {}}


@pytest.mark.parametrize(
    ("typed", "advice"),
    [("root-agent", "Its agents are: `Empfang`"), ("empfang", "Did you mean `Empfang`"), ("Empfang", None)],
)
def test_an_agent_that_the_app_lacks_stops_the_run_before_any_change(tmp_path, typed, advice):
    text = f"""
apps:
  support: {{id: {APP.rpartition("/")[2]}, location: us, calls: {{manuals: {{agents: [{typed}]}}}}}}
remotes:
  manuals: {{kind: external, url: "https://docs.example.com/mcp", mcp: true, auth: {{kind: none}}}}
"""
    with emulated() as google:
        Console(google)
        if advice:
            with pytest.raises(CxwireError, match=f"no agent named `{typed}`.\n.*{advice}"):
                preflight(load(tmp_path, text))
        else:
            assert preflight(load(tmp_path, text))[0].wiring.toolsets[0].agents == (ROOT.rpartition("/")[2],)
