"""What `up` and `destroy` remove, hold and leave alone."""

import copy
import json
from functools import partial

import pytest

from cxwire.errors import CxwireError
from tests.harness import CES
from tests.lifecycle.series import run_series
from tests.lifecycle.world import BACKENDS, OWN_ROLE, SECRETS
from tests.wired import cxwire

NORTH, SOUTH, THEIRS = (BACKENDS[name][1] for name in ("north", "south", "theirs"))


@pytest.mark.parametrize("seed", range(1, 5))
def test_no_random_sequence_drops_a_call_or_takes_what_is_anothers(tmp_path, seed):
    assert len(run_series(tmp_path, seed, 12)) > 2


@pytest.fixture
def serving(world):
    """Our deployment serves a version that calls north."""
    world.ours.up({"alpha": "north"})
    world.ours.release()
    return world


def test_a_served_grant_is_held_and_listed_until_the_up_after_the_release(serving):
    ours, google = serving.ours, serving.google
    assert "Held: roles/run.invoker" in ours.up({"alpha": "south"})
    assert {NORTH, SOUTH} <= google.grants()
    report = json.loads(cxwire("verify", "-s", "support", "--format", "json", expect=None).stdout)
    assert [
        (each["on"].rpartition("/")[2], each["deployments"], each["days"]) for each in report["held"]
    ] == [("north", ["phone-line"], 0)]
    assert "ends the way back" in ours.release().output
    assert NORTH in google.grants()
    ours.up()
    assert NORTH not in google.grants()


def test_a_traffic_split_holds_too_and_a_release_does_not_end_it_unasked(serving):
    ours, google = serving.ours, serving.google
    url = f"{CES}/{ours.app}/deployments/phone-line"
    old = google.call("GET", url)["appVersion"]
    ours.up({"alpha": "south"})
    ours.release()
    shares = [
        {"id": "a", "appVersion": old, "trafficPercentage": 10},
        {"id": "b", "appVersion": google.call("GET", url)["appVersion"], "trafficPercentage": 90},
    ]
    google.call(
        "PATCH",
        url,
        {"experimentConfig": {"versionRelease": {"state": "RUNNING", "trafficAllocations": shares}}},
        updateMask="experimentConfig",
    )
    ours.up({"alpha": "engine"})
    assert {NORTH, SOUTH} <= google.grants()
    assert "--end-split" in ours.release(expect=1).output
    ours.release("--end-split")
    ours.up()
    assert not {NORTH, SOUTH} & google.grants()


def test_another_apps_draft_holds_a_grant_but_never_earns_one(world):
    world.ours.up({"alpha": "north"})
    world.other.up({"alpha": "north"})
    assert "sales-desk" in world.ours.up({})
    assert NORTH in world.google.grants()
    world.google.revoke(*NORTH[:3])
    world.ours.up()
    assert NORTH not in world.google.grants()


def adopting(world, adopt=True):
    """Our stack declares a tool and a grant that were made by hand, and a call of its own."""
    ours, google = world.ours, world.google
    ours.calls = {"alpha": "theirs"}
    tool = google.call("POST", f"{CES}/{ours.app}/tools", ours.wiring().tools[0].body, toolId="alpha")
    google.call("PATCH", f"{CES}/{ours.app}/agents/root-agent", {"tools": [tool["name"]]}, updateMask="tools")
    ours.more = {"apps": {"support": {"calls": {"alpha": {"adopt": adopt}}}}}
    return ours.up({"alpha": "theirs", "bravo": "north"})


def in_the_app(world):
    """The ids of the app's tools, and of those that its agent has."""
    app, get = f"{CES}/{world.ours.app}", partial(world.google.call, "GET")
    tools = [each["name"] for each in get(f"{app}/tools").get("tools", ())]
    attached = get(f"{app}/agents/root-agent").get("tools", ())
    return [{name.rpartition("/")[2] for name in names} for names in (tools, attached)]


@pytest.mark.parametrize("adopt", [False, True])
def test_destroy_leaves_what_was_there_first_whether_or_not_it_was_adopted(world, adopt):
    assert ("was there first" in adopting(world, adopt)) is not adopt
    world.ours.more = {} if adopt else {"apps": {"support": {"calls": {"alpha": {"adopt": True}}}}}
    world.ours.up()
    world.ours.engine.destroy()
    assert world.google.grants() == {OWN_ROLE, THEIRS}
    assert in_the_app(world) == [{"alpha"}, {"alpha"}]


def test_destroy_removes_what_the_stack_made_although_it_says_adopt(world):
    world.ours.more = {"apps": {"support": {"calls": {"alpha": {"adopt": True}}}}}
    world.ours.up({"alpha": "north"})
    world.ours.up()
    world.ours.engine.destroy()
    assert world.google.grants() == {OWN_ROLE, THEIRS}
    assert in_the_app(world) == [set(), set()]


@pytest.mark.parametrize("staying", [{}, {"bravo": "north"}])
@pytest.mark.parametrize("adopt", [False, True])
def test_removing_a_call_removes_what_was_there_first_only_if_it_was_adopted(world, adopt, staying):
    adopting(world, adopt)
    world.ours.more = {}
    assert ("was adopted" in world.ours.up(staying)) is adopt
    assert (THEIRS in world.google.grants()) is not adopt
    assert in_the_app(world) == [{*staying, *([] if adopt else ["alpha"])}] * 2


def test_an_adopted_grant_is_held_for_a_served_version_and_survives_destroy_meanwhile(world):
    adopting(world)
    world.ours.release()
    world.ours.more = {}
    assert "Held: roles/run.invoker" in world.ours.up({})
    assert not world.failing_calls()
    world.ours.release()
    state, cloud = copy.deepcopy(world.ours.engine.state), world.google.cloud.snapshot()
    world.ours.up()
    assert world.google.grants() == {OWN_ROLE}
    world.ours.engine.state = state
    world.google.cloud.restore(cloud)
    world.ours.engine.destroy()
    assert world.google.grants() == {OWN_ROLE, THEIRS}


def test_a_change_to_manual_keeps_the_grant_for_good(world):
    world.ours.up({"alpha": "north"})
    world.ours.more = {"remotes": {"alpha": {"grant": "manual"}}}
    world.ours.up()
    world.ours.engine.destroy()
    assert NORTH in world.google.grants()


def test_destroy_stops_for_a_served_version_unless_it_is_told_not_to(serving, monkeypatch):
    with pytest.raises(CxwireError, match=r"phone-line.*\n.*CXWIRE_WITHDRAW"):
        serving.ours.engine.destroy()
    assert not serving.failing_calls()
    monkeypatch.setenv("CXWIRE_WITHDRAW", "all")
    serving.ours.engine.destroy()
    assert serving.google.grants() == {OWN_ROLE, THEIRS}


def test_withdraw_ends_a_hold_for_the_named_tool_only(world):
    world.ours.up({"alpha": "north", "bravo": "south"})
    world.ours.release()
    world.ours.more = {"withdraw": ["alpha"]}
    world.ours.up({})
    assert {NORTH, SOUTH} & world.google.grants() == {SOUTH}


def test_a_tool_is_not_pointed_at_a_key_that_is_missing_or_disabled(world):
    world.ours.up({"alpha": "tickets"})
    secret = f"{SECRETS.removeprefix('//').replace('/', '/v1/', 1)}/tickets"
    world.google.call("POST", f"{secret}:addVersion", {"payload": {"data": "YQ=="}})
    world.google.call("POST", f"{secret}/versions/2:disable", {})
    for version in (2, 3):
        world.ours.more = {"secrets": {"tickets": {"version": version}}}
        with pytest.raises(CxwireError, match="keeps its present key"):
            world.ours.up()


def test_a_release_shows_console_edits_and_does_nothing_twice(serving):
    ours, google = serving.ours, serving.google
    serving.console_tool(ours, "by-hand")
    google.call(
        "PATCH", f"{CES}/{ours.app}/agents/root-agent", {"instruction": "Zq81"}, updateMask="instruction"
    )
    before = google.cloud.snapshot()
    shown = ours.release("--dry-run").output
    assert "by-hand" in shown and "instruction" in shown and "Zq81" not in shown
    cxwire("release", "support", "-s", "support", expect=None)  # nobody says yes
    assert google.cloud.snapshot() == before
    ours.release()
    released = google.cloud.snapshot()
    ours.release()
    assert before != released == google.cloud.snapshot()


def test_a_version_whose_grant_is_gone_is_not_released_or_gone_back_to(serving):
    ours, google = serving.ours, serving.google
    old = google.call("GET", f"{CES}/{ours.app}/deployments/phone-line")["appVersion"].rpartition("/")[2]
    ours.up({"alpha": "south"})
    google.revoke(*SOUTH[:3])
    assert "south" in ours.release(expect=1).output
    google.grant(*SOUTH[:3])
    ours.release()
    ours.up()
    assert "north" in ours.release("--to", old, expect=1).output
    assert not serving.failing_calls()


def test_a_release_warns_before_the_limit_of_versions_and_deletes_none(serving):
    ours, google = serving.ours, serving.google
    for number in range(185):
        google.cloud.add(f"//ces.googleapis.com/{ours.app}/versions/old-{number:03}", {})
    ours.up({"alpha": "south"})
    assert "200" in ours.release().output
    assert not [
        each for each in google.log if each.request.method == "DELETE" and "/versions/" in each.request.path
    ]


def test_a_console_edit_during_a_release_stops_it(serving):
    ours, google = serving.ours, serving.google
    ours.up({"alpha": "south"})

    def edit_first(request, proceed):
        if request.method == "POST" and request.path.endswith("/versions"):
            google.cloud.get(f"//ces.googleapis.com/{ours.app}/agents/root-agent")["instruction"] = "Unseen."
        return proceed()

    before = google.call("GET", f"{CES}/{ours.app}/deployments/phone-line")["appVersion"]
    google.interceptors.append(edit_first)
    ours.release(expect=1)
    assert google.call("GET", f"{CES}/{ours.app}/deployments/phone-line")["appVersion"] == before


def test_a_setting_is_left_as_the_console_has_it_until_it_is_stated_and_is_cleared_when_dropped(world):
    ours, url = world.ours, f"{CES}/{world.ours.app}/tools/alpha"

    def after(backend, **tool):
        ours.more = {"apps": {"support": {"calls": {"alpha": {"tool": tool}}}}}
        ours.up({"alpha": backend})
        live = world.google.call("GET", url)
        return live["remoteAgentTool"]["description"], live.get("executionType")

    after("north")
    edit = {"remoteAgentTool": {"description": "Tuned."}, "executionType": "ASYNCHRONOUS"}
    world.google.call("PATCH", url, edit, updateMask="remoteAgentTool.description,executionType")
    assert after("south") == ("Tuned.", "ASYNCHRONOUS")
    assert after("south", description="Stated.") == ("Stated.", "ASYNCHRONOUS")
    assert after("south") == ("Helps.", "ASYNCHRONOUS")


def test_a_rename_in_a_full_app_stops_with_a_fix_that_works(world):
    ours = world.ours
    ours.up({"alpha": "north"})
    for number in range(199):
        world.google.cloud.add(
            f"//ces.googleapis.com/{ours.app}/tools/tool-{number}", {"clientFunction": {"name": f"t{number}"}}
        )
    with pytest.raises(CxwireError, match="remove a call in one `up` and add this in the next"):
        ours.up({"bravo": "north"})
    ours.up({})
    ours.up({"bravo": "north"})
    assert "[Stand-in for" in world.google.say(ours.app, "Ask bravo")


def test_a_call_can_be_removed_after_an_up_was_killed_at_any_moment(world):
    for moment in range(12):
        world.ours.up({f"call{moment}x": "north"}, killed_after=moment)
        world.ours.up({})
        assert not world.google.call("GET", f"{CES}/{world.ours.app}/agents/root-agent").get("tools")
