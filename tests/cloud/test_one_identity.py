"""Settings that would give Google's provider an identity of its own, under the real engine."""

import pytest

from tests.harness import project
from tests.review.stacks import stack_text

PROGRAM = """\
import os
import pulumi
import pulumi_gcp as gcp
from cxwire.cloud.one_identity import as_one_identity

google = gcp.Provider("google", impersonate_service_account=os.environ.get("ACCOUNT"))
team = pulumi.ComponentResource("acme:index:Team", "team", None, pulumi.ResourceOptions(providers=[google]))
pulumi.ComponentResource("acme:index:Wiring", "wiring", None, as_one_identity(pulumi.ResourceOptions(team)))
"""


@pytest.mark.engine
def test_a_setting_that_only_googles_provider_sees_stops_the_run_and_names_its_variable(tmp_path):
    with project(tmp_path, {"stacks/dev.yaml": stack_text(), "infra/__main__.py": PROGRAM}) as box:
        explicit = box.up(env={"ACCOUNT": "robot@acme.iam.gserviceaccount.com"}, expect=None)
        assert explicit.code and "variable GOOGLE_IMPERSONATE_SERVICE_ACCOUNT" in explicit.output
        assert "acme:index:Wiring" not in box.run("pulumi stack export").stdout
        assert "acme:index:Wiring" in box.up().output
        box.run("pulumi config set gcp:accessToken --secret ya29.s3cret")
        configured = box.up(expect=None)
        assert configured.code and "variable GOOGLE_OAUTH_ACCESS_TOKEN" in configured.output
        assert "s3cret" not in configured.output + box.run("pulumi stack export --show-secrets").stdout
