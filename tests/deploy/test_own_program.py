"""A program that makes a service, and has an app call it."""

from pathlib import Path

import pulumi
import pytest

from cxwire.deploy import Connections
from cxwire.errors import InputError
from cxwire.stack import Stack, load_stack_file
from tests.harness import project
from tests.stacks import APP, stack_text

STACK = stack_text("""
apps: {support: {location: us, calls: {weather: {agents: Front desk}}}}
remotes: {weather: {kind: cloud_run, project: agents, region: us-central1, service: weather, card: CARD}}
""")
PROGRAM = """
import pulumi
import pulumi_gcp as gcp

from cxwire.deploy import deploy_stack

service = gcp.cloudrunv2.Service(
    "weather",
    name="weather",
    project="acme-agents-dev",
    location="us-central1",
    deletion_protection=False,
    template={"containers": [{"image": "example.com/weather:1"}]},
)
deploy_stack(pulumi.ResourceOptions(depends_on=[service]))
"""


def test_an_output_in_a_stack_is_told_what_to_write():
    url = object.__new__(pulumi.Output)
    data = {"remotes": {"weather": {"kind": "external", "url": url}}}
    for attempt, where in (
        (lambda: Connections("agents", data), "stack.remotes.weather.url"),
        (lambda: Stack.model_validate(data), "stack.remotes.weather.url"),
        (lambda: load_stack_file(Path("dev.yaml"), f"a: b\nurl: {url}".encode()), "dev.yaml:2"),
    ):
        with pytest.raises(InputError, match=rf"{where}.* is a Pulumi Output.*\n.*kind: cloud_run"):
            attempt()


@pytest.mark.engine
def test_a_service_of_the_programs_own_is_a_remote(tmp_path):
    with project(tmp_path, {"stacks/dev.yaml": STACK, "infra/__main__.py": PROGRAM}) as p:
        p.up()
        assert "weather answered" in p.say(APP, "Ask weather")
        p.run("pulumi destroy --yes --skip-preview")
        assert not [name for name in p.cloud.resources if name.endswith("/services/weather")]
