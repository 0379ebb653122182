"""Through the real engine and provider, judged by the emulator's live policies."""

import base64
import json

import pytest

from tests.harness import REHEARSED, project
from tests.stacks import AGENT, APP, CES, stack_text

pytestmark = pytest.mark.engine

SUPPORT = "//cloudresourcemanager.googleapis.com/projects/acme-support-dev"
AGENTS = "//cloudresourcemanager.googleapis.com/projects/acme-agents-dev"
WEATHER = "//run.googleapis.com/projects/acme-agents-dev/locations/us-central1/services/weather"
SECRETS = "https://secretmanager.googleapis.com/v1/projects/acme-support-dev/secrets"
OWN_ROLE = (SUPPORT, "roles/ces.serviceAgent", AGENT, None)

SHARED = """
apps:
  APP_KEY: {id: support, location: us, calls: [CALLS]}
remotes:
  WEATHER_KEY: {kind: cloud_run, project: agents, region: us-central1, service: weather, card: CARD}
  first: {kind: agent_engine, project: agents, region: us-central1, engine: 1, card: CARD}
  second: {kind: agent_engine, project: agents, region: us-central1, engine: 2, card: CARD}
"""


def shared(calls, app="support", weather="weather", alias="agents"):
    body = SHARED.replace("APP_KEY", app).replace("WEATHER_KEY", weather).replace("CALLS", calls)
    text = stack_text(body).replace(" agents:", f" {alias}:").replace("project: agents", f"project: {alias}")
    return {"stacks/dev.yaml": text}


def policy_writes(google, since):
    return [each for each in google.log[since:] if each.request.path.endswith(":setIamPolicy")]


def test_renames_revoke_nothing_and_a_shared_grant_lasts_as_long_as_one_connection_needs_it(tmp_path):
    invoker, user = (
        (WEATHER, "roles/run.invoker", AGENT, None),
        (AGENTS, "roles/aiplatform.user", AGENT, None),
    )
    with project(tmp_path, shared("weather, first, second")) as p:
        p.up()
        assert p.grants() == {OWN_ROLE, invoker, user}

        since = len(p.log)
        renamed = {"app": "helpdesk", "weather": "forecast", "alias": "hosting"}
        p.write(shared("forecast, second", **renamed))
        p.up()
        assert p.grants() == {OWN_ROLE, invoker, user}
        assert policy_writes(p, since) == []
        cards = sorted(path.name for path in (tmp_path / REHEARSED / "out/dev/cards").glob("[!.]*"))
        assert cards == ["first.json", "forecast.json", "helpdesk.routing.txt", "second.json"]
        tools = p.call("GET", f"{CES}/{APP}/tools")["tools"]
        assert sorted(tool["displayName"] for tool in tools) == ["forecast", "second"]

        p.write(shared("forecast", **renamed))
        p.up()
        assert p.grants() == {OWN_ROLE, invoker}


KEYED = """
apps:
  support:
    location: us
    calls: {tickets: {agents: root-agent}, crm: {agents: root-agent}, research: {agents: root-agent}}
remotes:
  tickets:
    {kind: external, via: direct, url: "https://t.example.com",
     auth: {kind: api_key, header: k, secret: key}, card: CARD}
  crm:
    {kind: external, via: direct, url: "https://c.example.com",
     auth: {kind: api_key, header: k, secret: own}, card: CARD}
  research: {kind: agent_engine, project: agents, region: us-central1, engine: 7, access: narrow, card: CARD}
secrets:
  key: {source: pulumi}
  own: {source: manual}
"""


def payload(google, version):
    return base64.b64decode(google.call("GET", f"{SECRETS}/{version}:access")["payload"]["data"]).decode()


def key_of_tool(google, tool):
    (found,) = (
        each for each in google.call("GET", f"{CES}/{APP}/tools")["tools"] if each["displayName"] == tool
    )
    authentication = found["remoteAgentTool"]["apiAuthentication"]
    return payload(google, authentication["apiKeyConfig"]["apiKeySecretVersion"].partition("/secrets/")[2])


def test_a_changed_key_repoints_the_tool_keeps_the_old_version_and_is_never_shown(tmp_path):
    values = ("first-Zq81-value", "second-Zq82-value", "manual-Zq83-value")
    token = "user:deployer-zq84@example.com"
    with project(tmp_path, {"stacks/dev.yaml": stack_text(KEYED)}) as p:
        for resource in (SUPPORT, AGENTS):
            p.grant(resource, "roles/owner", token)
        shown = [p.run(["pulumi", "config", "set", "--secret", "cxwire:key", f"{values[0]}\r\n"])]
        shown.append(p.up(member=token))
        shown.append(p.run("cxwire secret set own -s dev", stdin=f"{values[2]}\n"))
        assert (key_of_tool(p, "tickets"), key_of_tool(p, "crm")) == (values[0], values[2])

        since = len(p.log)
        shown.append(p.run(["pulumi", "config", "set", "--secret", "cxwire:key", values[1]]))
        shown.append(p.up("--diff", member=token))
        assert key_of_tool(p, "tickets") == values[1]
        assert payload(p, "key/versions/1") == values[0]
        assert [e.request.method for e in p.log[since:] if e.request.method in ("DELETE", "PATCH")] == [
            "PATCH"
        ]

        shown.append(p.run("pulumi stack export"))
        files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "cloud.json"]
        everything = "".join(each.output for each in shown)
        everything += "".join(path.read_text(errors="replace") for path in files)
        assert "acme-support-dev/key" in shown[-1].stdout
        for value in (*values, token):
            assert value not in everything
            assert base64.b64encode(value.encode()).decode() not in everything


def test_destroy_removes_only_ours_and_up_works_again(tmp_path):
    rival = "user:rival@example.com"
    root = f"{CES}/{APP}/agents/root-agent"
    body = KEYED + "callers: {front-desk: {calls: [support]}}\n"
    with project(tmp_path, {"stacks/dev.yaml": stack_text(body)}) as p:
        p.grant(SUPPORT, "roles/ces.client", rival)
        p.up()
        deployed = p.grants()
        assert (SUPPORT, "roles/ces.client", rival, None) in deployed
        p.run("cxwire secret set own -s dev", stdin="only-copy")
        theirs = p.call("POST", f"{CES}/{APP}/tools", {"clientFunction": {"name": "theirs"}}, toolId="theirs")
        edit = {"tools": [*p.call("GET", root)["tools"], theirs["name"]], "instruction": "Their words."}
        p.call("PATCH", root, edit, updateMask="tools,instruction")

        p.run("pulumi destroy --yes --skip-preview --parallel=64")
        assert p.grants() == {OWN_ROLE, (SUPPORT, "roles/ces.client", rival, None)}
        assert not [each for each in p.log if each.request.path.endswith(":disable")]
        assert [tool["displayName"] for tool in p.call("GET", f"{CES}/{APP}/tools")["tools"]] == ["theirs"]
        left = p.call("GET", root)
        assert (left["tools"], left["instruction"]) == ([theirs["name"]], "Their words.")
        assert p.send("GET", f"{SECRETS}/key").status_code == 404

        p.up()
        assert p.grants() == deployed
        assert key_of_tool(p, "crm") == "only-copy"


def test_a_wrong_project_number_stops_everything_and_a_preview_writes_nothing(tmp_path):
    files = shared("weather")
    with project(tmp_path, files) as p:
        p.write({"stacks/dev.yaml": files["stacks/dev.yaml"].replace("481516234200", "481516234201")})
        refused = p.up(expect=None)
        assert refused.code != 0
        assert (
            "dev.yaml:2: The number of acme-support-dev is 481516234200, not 481516234201" in refused.output
        )
        assert "Traceback" not in refused.output

        p.write({"stacks/dev.yaml": files["stacks/dev.yaml"].replace(", number: 481516234200", "")})
        steps = json.loads(p.run("pulumi preview --json").stdout)["steps"]
        assert {step["newState"].get("inputs", {}).get("member") for step in steps} == {None, AGENT}
        assert {e.request.method for e in p.log if not e.request.path.endswith(":getIamPolicy")} == {"GET"}
        assert not (tmp_path / "out").exists()
