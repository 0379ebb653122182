"""Calling in, after a real `pulumi up`."""

import contextlib
import json

import pytest
from a2a.types import AgentCard
from google.cloud import agentregistry_v1
from google.protobuf.json_format import ParseDict

from cxwire.sandbox.services.gemini_enterprise import add_agent
from tests.harness import project
from tests.servers import client_settings
from tests.wired import cxwire

PROJECT = "acme-support-dev"
STACK = """
projects:
  default: {id: acme-support-dev, number: 481516234200}
remotes:
  hr: {kind: gemini_enterprise, location: us, display_name: HR Agent}
  weather:
    kind: cloud_run
    region: us-central1
    service: weather
    register: true
    card: {description: Tells the weather., version: 1.0.0, skills: [{id: weather, tags: [rain]}]}
callers:
  orchestrator: {calls: [hr], impersonators: "user:operator@example.com"}
  outsider: {impersonators: "user:operator@example.com"}
"""


def run(caller, *arguments, expect=0):
    return cxwire(*arguments, "-s", "dev", "--as", caller, member="user:operator@example.com", expect=expect)


@pytest.mark.engine
def test_only_the_declared_caller_finds_and_talks_to_an_agent_on_the_third_page(tmp_path, monkeypatch):
    with project(tmp_path, {"stacks/dev.yaml": STACK}) as google, contextlib.chdir(tmp_path):
        registry = f"//agentregistry.googleapis.com/projects/{PROJECT}/locations/us/agents"
        google.cloud.remove(registry)
        for number in range(220):
            add_agent(google.cloud, PROJECT, "us", f"Other {number}")
        url = add_agent(google.cloud, PROJECT, "us", "HR Agent")
        google.up()
        monkeypatch.setenv("CXWIRE_ENDPOINT", google.endpoint)

        google.log.clear()
        assert url in run("orchestrator", "discover", "HR Agent", "--location", "us").stdout
        assert sum(each.request.path.endswith("/agents") for each in google.log) == 3
        assert json.loads(run("orchestrator", "call", "hr", "--card").stdout)["url"] == url
        first = json.loads(run("orchestrator", "call", "hr", "Hello", "--format", "json").stdout)
        assert first["text"].endswith("turn 1.] Hello")
        second = run("orchestrator", "call", "hr", "And again", "--stream", "--context", first["context_id"])
        assert second.stdout.endswith("turn 2.] And again\n")

        steps = (["call", "hr", "--card"], ["call", "hr", "Hello"], ["call", "hr", "Hello", "--stream"])
        for step in (["discover"], *steps):
            assert "roles/agentregistry.viewer" in run("outsider", *step, expect=1).stderr
        outsider = f"serviceAccount:outsider@{PROJECT}.iam.gserviceaccount.com"
        google.grant(
            f"//cloudresourcemanager.googleapis.com/projects/{PROJECT}",
            "roles/agentregistry.viewer",
            outsider,
        )
        for step in steps:
            assert "roles/cxwireAssist" in run("outsider", *step, expect=1).stderr

        client = agentregistry_v1.AgentRegistryClient(**client_settings("agentregistry.googleapis.com"))
        (agent,) = client.list_agents(parent=f"projects/{PROJECT}/locations/global")
        card = ParseDict(agentregistry_v1.Agent.to_dict(agent)["card"]["content"], AgentCard())
        assert card.supported_interfaces[0].url == "https://weather-481516234200.us-central1.run.app"
