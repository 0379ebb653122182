"""The way back, several deployments, evaluations and canaries."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks import canary
from cxwire.commands.release import watching
from cxwire.sandbox.emulator.errors import Rejection
from cxwire.traffic.canary import Count, decide
from tests.harness import CES, REPOSITORY
from tests.lifecycle.world import NORTH, SOUTH
from tests.wired import cxwire

pytestmark = pytest.mark.slow


@pytest.fixture
def ours(world):
    """Version `autumn` calls north, on two deployments of three. The draft calls south."""
    ours = world.ours
    ours.rollback_days = 7
    ours.up({"alpha": "north"})
    version = world.google.pin(ours.app, "phone-line", "autumn")
    for own_id, name in (("chat-1", "Web chat"), ("kiosk", "Kiosk")):
        body = {"appVersion": version, "displayName": name, "channelProfile": {"channelType": "API"}}
        world.google.call("POST", f"{CES}/{ours.app}/deployments", body, deploymentId=own_id)
    world.pass_days(30)
    settle(ours, deployments=["phone-line", "Web chat"])
    ours.up({"alpha": "south"})
    return ours


def settle(ours, **release):
    known = ours.more.get("apps", {}).get("support", {}).get("release", {})
    ours.more = {"apps": {"support": {"release": known | release}}}


def shares(ours, deployment="phone-line"):
    """By version: `autumn`, or `new` for one that cxwire made."""
    served = ours.world.served(ours, deployment)
    return {
        "new" if "/release-" in name else name.rpartition("/")[2]: share for name, share in served.items()
    }


def drop_kiosk(ours):
    ours.world.google.call("DELETE", f"{CES}/{ours.app}/deployments/kiosk")


@pytest.mark.parametrize("by", ["cxwire", "the console"])
def test_the_way_back_outlasts_up_until_its_last_day(world, ours, by):
    drop_kiosk(ours)
    ours.up()  # a deleted deployment leaves no time behind, so its way back starts when `up` notices
    if by == "cxwire":
        world.google.call("POST", f"{CES}/{ours.app}/versions", {}, appVersionId="never-served")
        assert "within 7 days" in ours.release().stdout
    else:
        version = world.google.pin(ours.app, "phone-line")
        world.google.call(
            "PATCH", f"{CES}/{ours.app}/deployments/chat-1", {"appVersion": version}, updateMask="appVersion"
        )
    world.pass_days(6)
    assert "which a rollback may need until" in ours.up()
    for command in ("verify", "audit"):
        (held,) = json.loads(cxwire(command, "-s", "support", "--format=json", expect=None).stdout)["held"]
        left = datetime.fromisoformat(held["until"]) - datetime.now(UTC)
        assert held["version"] == "autumn" and timedelta(hours=23) < left <= timedelta(days=1)
    ours.release("--to", "autumn", "--dry-run")
    world.pass_days(1)
    ours.up()
    assert NORTH not in world.google.grants() and SOUTH in world.google.grants()
    ours.release("--to", "autumn", expect=1)


@pytest.mark.parametrize(
    "more", [{"withdraw": "alpha"}, {"apps": {"support": {"release": {"rollback_days": 0}}}}]
)
def test_the_way_back_ends_at_once_when_the_stack_says_so(world, ours, more):
    drop_kiosk(ours)
    ours.up({})
    ours.release()
    ours.more = more
    ours.up()
    assert NORTH not in world.google.grants()


def test_a_note_keeps_what_people_wrote_and_its_refusal_bars_nothing(world, ours):
    url = f"{CES}/{ours.app}/versions/autumn"
    world.google.call("PATCH", url, {"description": "For the sale."}, updateMask="description")
    ours.release()
    assert world.google.call("GET", url)["description"].startswith("For the sale. [cxwire: phone-line moved")

    def refuse(request, proceed):
        if request.method == "PATCH" and "/versions/" in request.path:
            raise Rejection("PERMISSION_DENIED", "No.")
        return proceed()

    world.google.interceptors.append(refuse)
    assert "could not be noted" in ours.release("--to", "autumn").stderr
    assert shares(ours) == {"autumn": 100}


def test_all_are_checked_before_any_moves_and_an_interrupted_release_is_finished(world, ours):
    assert "Kiosk" in ours.release("--deployment", "phone-line", "--deployment", "Kiosc", expect=2).stderr
    split = {
        "versionRelease": {
            "trafficAllocations": [{"appVersion": f"{ours.app}/versions/autumn", "trafficPercentage": 100}]
        }
    }
    world.google.call(
        "PATCH",
        f"{CES}/{ours.app}/deployments/chat-1",
        {"experimentConfig": split},
        updateMask="experimentConfig",
    )
    assert "Web chat splits its traffic" in ours.release(expect=1).stderr
    assert shares(ours) == {"autumn": 100}

    def fail_second(request, proceed):
        if request.method == "PATCH" and request.path.endswith("chat-1"):
            raise Rejection("PERMISSION_DENIED", "No.")
        return proceed()

    world.google.interceptors.append(fail_second)
    ours.release("--end-split", expect=1)
    world.google.interceptors.clear()
    said = ours.release("--end-split").stdout
    assert "phone-line already serves" in said and "Kiosk is left behind: it goes on serving autumn." in said
    assert world.served(ours) == world.served(ours, "chat-1") and shares(ours) == {"new": 100}
    assert len([name for name in world.google.cloud.resources if "/versions/release-" in name]) == 1


def dataset(ours, *tools):
    beta, call = f"{CES}beta/{ours.app}", ours.world.google.call
    steps = {each: [{"expectation": {"toolCall": {"tool": f"{ours.app}/tools/{each}"}}}] for each in tools}
    bodies = (
        {"displayName": f"Calls {each}", "golden": {"turns": [{"steps": steps[each]}]}} for each in tools
    )
    names = [call("POST", f"{beta}/evaluations", each)["name"] for each in bodies]
    call("POST", f"{beta}/evaluationDatasets", {"displayName": "Smoke tests", "evaluations": names})
    settle(ours, evaluations="Smoke tests")


def runs(ours):
    return [each for name, each in ours.world.google.cloud.resources.items() if "/evaluationRuns/" in name]


@pytest.mark.parametrize(
    ("tools", "said"), [(["alpha", "missing"], "These failed: Calls missing."), ([], "no evaluation")]
)
def test_a_version_that_does_not_pass_never_serves(ours, tools, said):
    dataset(ours, *tools)
    assert said in ours.release("--canary", "10", expect=1).stderr
    ours.release("--to", runs(ours)[0]["appVersion"], expect=1)
    assert shares(ours) == shares(ours, "chat-1") == {"autumn": 100}


@pytest.mark.parametrize("tools", ["fake", "real"])
def test_the_very_version_is_evaluated_once_and_a_rollback_does_not_wait(world, ours, tools):
    settle(ours, evaluations="Smoke test")
    ours.release("--dry-run", expect=2)
    dataset(ours, "alpha")
    settle(ours, **({"evaluation_tools": tools} if tools == "real" else {}))
    assert "Evaluated 1 of 1." in ours.release("--canary", "10").stderr
    ours.release()
    (run,) = runs(ours)
    assert ({run["appVersion"]: 100}, run["config"]) == (
        world.served(ours),
        {"toolCallBehaviour": tools.upper()},
    )
    ours.release("--to", "autumn")
    assert len(runs(ours)) == 1


@pytest.mark.parametrize(("ending", "served"), [((), "new"), (("--to", "autumn"), "autumn")])
def test_a_canary_is_changed_and_ended_whatever_becomes_of_the_draft(world, ours, ending, served):
    ours.release("--canary", "10%")
    assert shares(ours) == shares(ours, "chat-1") == {"autumn": 90, "new": 10}
    tried = set(world.served(ours))
    ours.up({"alpha": "engine"})
    assert "The draft has changed" in ours.release("--canary", "50").stdout
    assert shares(ours) == {"autumn": 50, "new": 50} and not world.failing_calls()
    ours.release(*ending)
    assert shares(ours) == shares(ours, "chat-1") == {served: 100} and set(world.served(ours)) < tried


def watched(ours, monkeypatch, calls, *, expect):
    """Callers come while the watch waits for each look."""
    numbers = iter(range(10**6))

    def sleep(seconds):
        for _ in range(calls):
            ours.world.google.say(f"{ours.app}/deployments/phone-line", "Ask alpha", f"s{next(numbers)}")

    monkeypatch.setattr(watching, "time", type("Fast", (), {"monotonic": lambda: 0, "sleep": sleep}))
    return ours.release("--canary", "50", "--watch", "30", expect=expect).stdout


def test_a_healthy_version_is_finished_but_not_on_too_few_calls(ours, monkeypatch):
    assert "too few calls" in watched(ours, monkeypatch, 1, expect=1)
    assert shares(ours) == {"autumn": 50, "new": 50}
    assert "Web chat now serves" in watched(ours, monkeypatch, 15, expect=0)
    assert shares(ours) == shares(ours, "chat-1") == {"new": 100}


def test_a_version_whose_vendor_fails_is_taken_back(world, ours, monkeypatch):
    def south_is_down(request, proceed):
        if request.host.startswith("south-"):
            raise Rejection("UNAVAILABLE", "Down.")
        return proceed()

    world.google.interceptors.append(south_is_down)
    assert "phone-line went back to autumn." in watched(ours, monkeypatch, 15, expect=1)
    assert shares(ours) == shares(ours, "chat-1") == {"autumn": 100}


def test_a_watch_that_cannot_see_moves_nothing_and_ctrl_c_leaves_the_split(world, ours, monkeypatch):
    def history(off):
        settings = {"loggingSettings": {"conversationLoggingSettings": {"disableConversationLogging": off}}}
        world.google.call("PATCH", f"{CES}/{ours.app}", settings, updateMask="loggingSettings")

    def interrupt(seconds):
        raise KeyboardInterrupt

    history(off=True)
    assert "history is turned off" in ours.release("--canary", "5", "--watch", "1", expect=1).stderr
    assert shares(ours) == {"autumn": 100}
    history(off=False)
    monkeypatch.setattr(watching, "time", type("Cut", (), {"monotonic": lambda: 0, "sleep": interrupt}))
    assert "--to autumn" in ours.release("--canary", "5", "--watch", "1", expect=1).stderr
    assert shares(ours) == {"autumn": 95, "new": 5}


@pytest.mark.parametrize(
    ("new", "old", "action"),
    [
        ({"a": (14, 0)}, {}, "finish"),
        ({"a": (13, 0)}, {"a": (900, 0)}, "leave"),
        ({"b": (500, 0)}, {}, "leave"),  # the changed tool was never called
        ({"a": (50, 25)}, {"a": (450, 225)}, "leave"),  # the vendor fails for both
        ({"a": (3, 3)}, {"a": (27, 0)}, "go back"),
        ({"a": (4, 4), "b": (900, 0)}, {"b": (8000, 0)}, "go back"),
        ({"a": (50_000, 1200)}, {"a": (450_000, 9000)}, "finish"),  # worse, but too little to matter
    ],
)
def test_the_rule(new, old, action):
    new, old = ({tool: Count(*each) for tool, each in side.items()} for side in (new, old))
    assert decide(new, old, ["a"], 0.2).action == action


def test_the_manual_states_how_often_the_rule_errs():
    assert "\n".join(canary.rows()) in (REPOSITORY / "docs/performance.md").read_text()
