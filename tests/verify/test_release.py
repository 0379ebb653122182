"""What `release` refuses, and the names under which it shows things."""

import json
import uuid

import pytest

from tests.console import ID_TOKEN, a2a
from tests.harness import CES
from tests.lifecycle.world import world_at
from tests.verify.looking import edit
from tests.wired import cxwire


@pytest.fixture
def world(tmp_path):
    with world_at(tmp_path) as opened:
        yield opened


def instruct(world, text):
    edit(world.google, f"{world.ours.app}/agents/root-agent", instruction=text)


def declare(world, **call):
    world.ours.more = {"apps": {"support": {"calls": {"alpha": call}}}}
    world.ours.up({"alpha": "north"})


def broken_links():
    report = json.loads(cxwire("verify", "-s", "support", "--format", "json", expect=None).stdout)
    return [each["link"] for each in report["findings"] if each["status"] == "broken"]


@pytest.mark.parametrize("adopt", [True, False])
def test_a_renamed_tool_is_not_released_while_the_instruction_has_its_old_name(world, adopt):
    ours = world.ours
    declare(world, adopt=adopt)
    instruct(world, "Ask {@TOOL: alpha}.")
    ours.release()
    assert broken_links() == []

    declare(world, adopt=adopt, tool={"name": "omega"})
    assert broken_links() == ["instruction"]
    assert "{@TOOL: alpha}, which names no tool" in ours.release(expect=1).output
    stale = world.google.call("POST", f"{CES}/{ours.app}/versions", {}, appVersionId="stale")["name"]
    assert "Warning:" in ours.release("--to", stale, "--dry-run").output

    instruct(world, "Ask {@TOOL: omega}.")
    assert broken_links() == []
    ours.release()


def test_an_adopted_tool_need_not_be_named_while_every_name_leads_to_a_tool(world):
    declare(world, adopt=True)
    world.console_tool(world.ours, "by-hand")
    instruct(world, "Ask {@TOOL: by-hand}.")
    assert broken_links() == []
    world.ours.release()


def test_the_text_has_the_names_that_people_gave_and_the_json_has_the_ids(world):
    google, ours = world.google, world.ours
    version, tool, agent = (str(uuid.UUID(int=each)) for each in (1, 2, 3))
    served = google.call(
        "POST", f"{CES}/{ours.app}/versions", {"displayName": "Autumn"}, appVersionId=version
    )
    edit(google, f"{ours.app}/deployments/phone-line", appVersion=served["name"], displayName="Phone line")
    body = a2a("lookup", "https://theirs-271828182845.us-central1.run.app", ID_TOKEN)
    tools = [google.call("POST", f"{CES}/{ours.app}/tools", body, toolId=tool)["name"]]
    desk = google.call("POST", f"{CES}/{ours.app}/agents", {"displayName": "Front desk"}, agentId=agent)
    edit(google, f"{ours.app}/agents/root-agent", tools=tools)
    edit(google, ours.app, rootAgent=desk["name"])

    report = json.loads(ours.release("--dry-run", "--format", "json").stdout)
    assert (report["deployment"], report["previous"]) == ("phone-line", version)
    assert {tool, agent} <= {each["id"] for each in report["changes"]}
    shown, _, way_back = ours.release().stdout.partition("To go back")
    for line in ("Phone line serves Autumn,", "tools: +lookup", "rootAgent: Front desk", "+ tool lookup"):
        assert line in shown
    assert "0000" not in shown and f"--to {version}" in way_back
    assert "will serve Autumn." in ours.release("--to", version, "--dry-run").stdout
