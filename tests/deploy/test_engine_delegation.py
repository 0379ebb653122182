"""From empty projects to a delegation that answers, through the real engine and provider."""

import json

import pytest

from cxwire.cards import ces_card, read_card
from tests.harness import REHEARSED, project
from tests.stacks import AGENT, APP, CES, stack_text
from tests.wired import cxwire

pytestmark = pytest.mark.engine

EVERY_KIND = """
apps:
  support:
    location: us
    create: {instruction: Be brief.}
    calls:
      weather: {inputs: {city: user_city}, outputs: {city: last_city}, stateful: true, timeout: 45}
      research:
      billing:
      tickets:
remotes:
  weather:
    kind: cloud_run
    project: agents
    region: us-central1
    service: weather
    deploy: {image: example.com/weather:1, env: {MODE: "1.10"}, secrets: {KEY: key}}
    card: CARD
  research:
    kind: agent_engine
    project: agents
    region: us-central1
    access: narrow
    deploy: {source: ../agent, entrypoint: "engine:agent"}
    register: true
    card: CARD
  billing: {kind: ces_app, project: agents, location: eu, app: billing, access: narrow, card: CARD}
  tickets:
    {kind: external, url: "https://t.example.com", auth: {kind: api_key, header: k, secret: key}, card: CARD}
secrets:
  key: {source: pulumi}
"""
FILES = {
    "stacks/dev.yaml": stack_text(EVERY_KIND),
    "agent/engine.py": "agent = 1\n",
    "agent/requirements.txt": "",
}
REMOTES = ("weather", "research", "billing", "tickets")


def ask(p, remote, monkeypatch):
    monkeypatch.chdir(p.root)
    return cxwire("call", "support", f"Ask {remote}", "-s", "dev", env={"CXWIRE_ENDPOINT": p.endpoint}).stdout


def test_one_up_makes_every_kind_of_remote_answer_and_only_with_its_grant(tmp_path, monkeypatch):
    with project(tmp_path, FILES) as p:
        p.up()
        for remote in REMOTES:
            assert f"{remote} answered" in ask(p, remote, monkeypatch)

        (engine,) = (name for name in p.cloud.resources if "/reasoningEngines/" in name)
        engine_id = engine.rpartition("/")[2]
        cards = json.loads(p.run("pulumi stack output agent_cards --json --show-secrets").stdout)
        assert cards["research"]["supportedInterfaces"][0]["url"].endswith(
            f"/reasoningEngines/{engine_id}/a2a"
        )
        folder = tmp_path / REHEARSED / "out/dev/cards"
        assert {r: json.loads((folder / f"{r}.json").read_text()) for r in REMOTES} == cards

        (tmp_path / "agent/engine.py").touch()
        (tmp_path / "agent/.env").write_text("LOCAL=1")
        p.run("pulumi preview --refresh --expect-no-changes")

        for resource, role, member, _ in p.grants():
            if (member == AGENT or ":bridge-tickets-dev@" in member) and role != "roles/ces.serviceAgent":
                p.revoke(resource, role, member)
        p.restart_bridges()  # a running one remembers its key
        for remote in REMOTES:
            assert f"{remote} was refused" in ask(p, remote, monkeypatch)

        protected = p.run("pulumi destroy --yes", expect=None)
        assert protected.code != 0
        assert "protect" in protected.output
        assert p.send("GET", f"{CES}/{APP}").ok


EXISTING_APP = """
apps:
  support:
    location: us
    calls: {signed: {agents: root-agent}, taken: {agents: root-agent, adopt: ADOPT}}
remotes:
  signed: {kind: external, url: "https://s.example.com", auth: {kind: id_token}, card: CARD}
  taken: {kind: external, url: "https://t.example.com", auth: {kind: id_token}, card: CARD}
"""
BY_HAND = {
    "name": "taken",
    "description": "By hand.",
    "agentCard": ces_card(read_card({"description": "By hand."}), "taken", "https://t.example.com"),
}


def test_a_console_edit_shows_on_refresh_and_a_strangers_tool_is_adopted_only_on_request(tmp_path):
    tools, root = f"{CES}/{APP}/tools", f"{CES}/{APP}/agents/root-agent"
    with project(tmp_path, {"stacks/dev.yaml": stack_text(EXISTING_APP.replace("ADOPT", "no"))}) as p:
        p.cloud.enable("acme-support-dev", "ces.googleapis.com")
        p.call("POST", tools, {"remoteAgentTool": BY_HAND}, toolId="taken")
        refused = p.up(expect=None)
        assert refused.code != 0
        assert "set `adopt: true` on the call" in refused.output, refused.output
        assert "Traceback" not in refused.output
        assert p.call("GET", f"{tools}/taken")["remoteAgentTool"]["description"] == "By hand."

        p.write({"stacks/dev.yaml": stack_text(EXISTING_APP.replace("ADOPT", "yes"))})
        p.up()
        wanted = p.call("GET", f"{tools}/signed")["remoteAgentTool"]
        assert wanted["apiAuthentication"] == {"serviceAgentIdTokenAuthConfig": {}}
        taken = p.call("GET", f"{tools}/taken")["remoteAgentTool"]
        assert (taken["description"], taken["agentCard"]["description"]) == ("By hand.", "Helps.")

        edited = {key: value for key, value in wanted.items() if key != "apiAuthentication"}
        p.call("PATCH", f"{tools}/signed", {"remoteAgentTool": edited}, updateMask="remoteAgentTool")
        p.call("DELETE", f"{tools}/taken", force="true")
        refreshed = p.run("pulumi refresh --yes --skip-preview --diff").output
        assert "serviceAgentIdTokenAuthConfig" in refreshed
        p.up()
        assert p.call("GET", f"{tools}/signed")["remoteAgentTool"] == wanted
        assert sorted(tool.rpartition("/")[2] for tool in p.call("GET", root)["tools"]) == ["signed", "taken"]
        p.run("pulumi preview --expect-no-changes")


IN_USE = """
remotes:
  weather: {kind: cloud_run, region: us-central1, service: weather, card: CARD, deploy: {image: a}}
  research:
    {kind: agent_engine, region: us-central1, card: CARD, deploy: {source: ../agent, entrypoint: "engine:a"}}
callers:
  front-desk: {calls: [weather]}
"""


def test_what_the_stack_created_and_still_uses_is_not_deleted_unless_it_is_handed_over(tmp_path):
    member = "serviceAccount:front-desk@acme-support-dev.iam.gserviceaccount.com"
    with project(tmp_path, FILES | {"stacks/dev.yaml": stack_text(IN_USE)}) as p:
        p.up()
        deployed = p.grants()
        (engine,) = (name.rpartition("/")[2] for name in p.cloud.resources if "/reasoningEngines/" in name)
        as_member = IN_USE.replace("{calls:", f"{{member: '{member}', calls:")
        unhosted = as_member.replace(", deploy: {image: a}", "").partition("deploy:")
        referring = unhosted[0] + f"engine: {engine}" + unhosted[2].partition("}")[2]
        p.write({"stacks/dev.yaml": stack_text(referring)})
        refused = p.up(expect=None)
        assert refused.code != 0
        for name in (member.partition(":")[2], "us-central1/weather", f"us-central1/{engine}"):
            assert name in refused.output.partition("would delete")[2]

        p.write({"stacks/dev.yaml": stack_text(as_member)})
        urns = [
            each["urn"] for each in json.loads(p.run("pulumi stack export").stdout)["deployment"]["resources"]
        ]
        (account,) = (urn for urn in urns if urn.endswith("Account::acme-support-dev/front-desk"))
        p.run(["pulumi", "state", "delete", "--yes", "--target-dependents", account])
        p.up()
        assert p.grants() == deployed
        assert not [each for each in p.log if each.request.method == "DELETE"]
