"""What the program asks of Google for hosted agents and for apps that are pushed as bundles."""

import json
from types import SimpleNamespace

import pytest
from a2a.types import AgentCard
from google.protobuf import json_format

from cxwire.testing import program
from tests.deploy.test_engine_delegation import FILES
from tests.harness import lay_out
from tests.stacks import AGENT, stack_text


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    root = tmp_path_factory.mktemp("hosted")
    lay_out(root, FILES)
    return program("dev", root)


def test_cloud_run_is_private_with_its_own_account_and_the_guides_defaults(hosted):
    (service,) = (each for each in hosted.of_kind("cloudrunv2.Service") if each.inputs["name"] == "weather")
    account = "weather-agent@acme-agents-dev.iam.gserviceaccount.com"
    (container,) = service.inputs["template"]["containers"]
    assert service.inputs["template"]["serviceAccount"] == account
    assert container["resources"] == {"limits": {"cpu": "1", "memory": "4Gi"}, "cpuIdle": False}
    assert container["ports"] == {"containerPort": 8080}
    secret = {"secret": "projects/481516234200/secrets/key", "version": "<secret-version:key>"}
    assert container["envs"] == [
        {"name": "A2A_PUBLIC_URL", "value": "https://weather-271828182845.us-central1.run.app"},
        {"name": "MODE", "value": "1.10"},
        {"name": "KEY", "valueSource": {"secretKeyRef": secret}},
    ]
    assert hosted.members("roles/run.invoker") == {AGENT}
    assert hosted.roles(f"serviceAccount:{account}") == {"roles/secretmanager.secretAccessor"}


def test_an_engine_has_the_guides_defaults_and_the_methods_of_googles_own_template(hosted):
    from vertexai.agent_engines.templates.a2a import A2aAgent

    spec = hosted.of_kind("vertex.AiReasoningEngine")[0].inputs["spec"]
    limits = {"cpu": "4", "memory": "8Gi"}
    assert spec["deploymentSpec"] == {
        "minInstances": 1,
        "maxInstances": 10,
        "resourceLimits": limits,
        "envs": [],
    }
    methods = json.loads(spec["classMethods"])
    card = json_format.Parse(methods[0]["a2a_agent_card"], AgentCard())
    expected = A2aAgent.register_operations(SimpleNamespace(agent_card=card))
    assert {"a2a_extension": [each["name"] for each in methods]} == expected
    assert {each["api_mode"] for each in methods} == {"a2a_extension"}


def test_an_app_that_is_pushed_as_a_bundle_gets_its_grants_and_no_call(tmp_path):
    body = """
        apps: {support: {location: us, tools: files, calls: {weather: {agents: root-agent}}}}
        remotes: {weather: {kind: cloud_run, region: us-central1, service: weather, card: CARD}}
    """
    lay_out(tmp_path, {"stacks/dev.yaml": stack_text(body)})
    bundled = program("dev", tmp_path)
    assert bundled.members("roles/run.invoker") == {AGENT}
    assert not {"cxwire.App", "cxwire.Tool", "cxwire.Attachment"} & {each.kind for each in bundled.resources}
