"""`--probe`, while a warm bridge still holds a key that has been replaced."""

import contextlib

import pytest

from cxwire.sandbox.emulator.errors import Rejection
from tests.stacks import APP
from tests.vendor import API_KEY, NEW, OAUTH, TYPO, Vendor, refuse, stack, store
from tests.verify.looking import verify
from tests.wired import KEY, wired

pytestmark = pytest.mark.slow
HOUR = 1 / 24
both_kinds = pytest.mark.parametrize("auth", [API_KEY, OAUTH], ids=["api key", "oauth"])


@pytest.fixture
def warm(tmp_path):
    """Deploys a bridged vendor that knows KEY and NEW, and has the bridge take KEY."""
    with contextlib.ExitStack() as cleanup:

        def deploy(auth):
            text = stack(auth=auth.replace("login.", "old."), via="bridge")
            google = cleanup.enter_context(wired(tmp_path, text=text))
            vendor = Vendor(google, "old.example.com", KEY, NEW)
            assert "[Stand-in for" in google.say(APP, "Ask tickets")
            return google, vendor

        yield deploy


def probe(expect=0):
    """The remotes that answered, and what the probe found."""
    report = verify("--probe", expect=expect)
    assert "Zq81" not in str(report)
    return report["answered"], [finding for finding in report["findings"] if finding["link"] == "probe"]


def hide_values_from_the_prober(google):
    def intercept(request, proceed):
        if request.path.endswith(":access") and request.token == "owner":
            raise Rejection("PERMISSION_DENIED", "No.")
        return proceed()

    google.interceptors.append(intercept)


@both_kinds
def test_a_probe_judges_the_stored_key_and_not_the_one_that_the_bridge_holds(warm, auth):
    google, vendor = warm(auth)
    store(google, TYPO)
    answered, (finding,) = probe(expect=1)
    assert (answered, finding["status"]) == ([], "broken")
    assert "cxwire secret undo key -s dev" in finding["fix"]

    store(google, NEW)
    assert probe() == (["tickets"], [])
    assert vendor.received[-1] == NEW


@pytest.mark.parametrize(
    ("auth", "still_young", "old"), [(API_KEY, HOUR / 20, HOUR), (OAUTH, 2 * HOUR, 2)], ids=["key", "oauth"]
)
def test_a_new_key_that_cannot_be_tried_is_unknown_until_no_older_one_can_answer(
    warm, auth, still_young, old
):
    google, _ = warm(auth)
    hide_values_from_the_prober(google)
    assert probe() == (["tickets"], [])  # a first value has replaced nothing

    store(google, NEW)
    google.pass_days(still_young)
    answered, (finding,) = probe(expect=1)
    assert (answered, finding["status"], finding["tolerated"]) == ([], "unknown", False)

    google.pass_days(old)
    assert probe() == (["tickets"], [])


def test_a_key_of_unknown_age_is_tried(warm):
    google, vendor = warm(API_KEY)
    store(google, TYPO)
    refuse(google, lambda path: path.endswith("/versions/latest"))
    _, (finding,) = probe(expect=1)
    assert (finding["status"], vendor.received[-1]) == ("broken", TYPO)


def test_a_pinned_key_is_not_tried_again(tmp_path):
    with wired(tmp_path, text=stack(key="manual, version: 1")) as google:
        vendor = Vendor(google, "old.example.com", KEY)
        store(google, TYPO)
        assert (probe(), vendor.received) == ((["tickets"], []), [KEY])
