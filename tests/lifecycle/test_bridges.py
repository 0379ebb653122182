"""A bridge belongs to a version: what it holds, and when it goes."""

import json

import pytest

from cxwire.errors import CxwireError
from tests.harness import CES
from tests.lifecycle.world import BACKENDS, BRIDGES, OWN_ROLE, SECRETS, THEIRS
from tests.wired import cxwire

pytestmark = pytest.mark.slow

TICKETS, SALES = "https://tickets.example.com", "https://sales.example.com"
ACCOUNT = "serviceAccount:bridge-alpha-support@acme-support-dev.iam.gserviceaccount.com"


@pytest.fixture
def serving(world):
    world.ours.up({"alpha": "bridged-tickets"})
    world.google.pin(world.ours.app, "phone-line", "first")
    return world


def keys(world):
    """The secrets that the bridges' account can read."""
    return {on.rpartition("/")[2] for on, _, member, _ in world.google.grants() if member == ACCOUNT}


def report(command, *flags):
    return json.loads(cxwire(command, "-s", "support", "--format", "json", *flags, expect=None).stdout)


def test_a_held_bridge_holds_its_own_key_and_no_other_of_its_account(serving):
    ours = serving.ours
    ours.up({"alpha": "bridged-sales"})
    assert (sorted(serving.bridges().values()), keys(serving)) == ([SALES, TICKETS], {"sales", "tickets"})
    assert f"{SECRETS}/tickets".split("/", 3)[3] in {each["on"] for each in report("verify")["held"]}
    rows = {(each["url"], each["status"], *each["served_by"]) for each in report("audit")["outbound"]}
    assert rows == {(TICKETS, "held", "phone-line"), (SALES, "declared", "draft")}
    said = ours.release("--dry-run").stdout
    assert f"calls {SALES} (was {TICKETS})" in said and "ends the way back" in said

    ours.up({})
    assert (list(serving.bridges().values()), keys(serving)) == ([TICKETS], {"tickets"})
    assert any("/repositories/" in name for name in serving.google.cloud.resources)
    assert not serving.failing_calls()
    ours.release()
    ours.up()
    assert serving.google.grants() == {OWN_ROLE, THEIRS}
    assert not serving.bridges()
    assert not any("/repositories/" in name for name in serving.google.cloud.resources)


def test_a_held_bridge_is_checked_like_a_declared_one(serving):
    (name,) = serving.bridges()
    serving.ours.up({"alpha": "bridged-sales"})
    assert "bridge" not in {each["link"] for each in report("verify")["findings"]}
    for each in serving.google.cloud.get(f"{BRIDGES}/{name}")["template"]["containers"][0]["env"]:
        each["value"] = each["value"].replace(TICKETS, "https://elsewhere.example.com")
    assert "now calls https://elsewhere.example.com" in str(report("verify", "--strict")["findings"])
    found = [each["url"] for each in report("audit")["outbound"] if each["status"] == "finding"]
    assert found == ["https://elsewhere.example.com"]

    serving.ours.release()
    serving.google.revoke(f"{SECRETS}/tickets", "roles/secretmanager.secretAccessor", ACCOUNT)
    assert f"{ACCOUNT} does not hold it" in serving.ours.release("--to", "first", expect=1).output


def test_a_withdrawal_reaches_through_bridges(serving):
    ours = serving.ours
    ours.up({"alpha": "bridged-tickets", "bravo": "tickets", "charlie": "bridged-sales"})
    ours.release()
    ours.more = {"withdraw": ["alpha"]}
    ours.up({})
    assert (list(serving.bridges().values()), keys(serving)) == ([SALES], set())
    assert BACKENDS["tickets"][1] not in serving.google.grants()


def test_a_bridged_call_is_not_moved_to_a_key_that_is_empty(serving):
    ours, google = serving.ours, serving.google
    before = google.call("GET", f"{CES}/{ours.app}/tools/alpha")
    ours.more = {"secrets": {"new": {"source": "manual"}}, "remotes": {"alpha": {"auth": {"secret": "new"}}}}
    for _ in range(2):  # the first run makes the secret, and the second is refused before any change
        with pytest.raises(CxwireError, match="keeps its present key"):
            ours.up()
        assert google.call("GET", f"{CES}/{ours.app}/tools/alpha") == before
        assert "tickets" in keys(serving)
    cxwire("secret", "set", "new", "-s", "support", input="a-new-key")
    assert "Held:" in ours.up()
    assert google.call("GET", f"{CES}/{ours.app}/tools/alpha") != before
    assert keys(serving) == {"tickets", "new"}
