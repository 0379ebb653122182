"""The bootstrap, and the identities that it derives, through the real engine and Google's provider."""

import json

import pytest

from tests.harness import REPOSITORY, project

STACK = """
projects:
  default: {id: acme-support-dev, number: 481516234200}
apps:
  support:
    location: us
    calls:
      crm: {agents: [root-agent], inputs: {city: user_city}}
remotes:
  crm:
    kind: external
    url: https://crm.example.com/a2a
    auth: {kind: api_key, header: x-api-key, secret: crm-key}
    card: {description: Helps., version: 1.0.0, skills: [{id: help, description: Helps., tags: [a]}]}
secrets:
  crm-key: {source: pulumi}
callers:
  front-desk: {calls: [support]}
"""
CONFIG = """
config:
  cxwire-bootstrap:project: acme-ci
  cxwire-bootstrap:repository: acme/agents
  cxwire-bootstrap:repositoryId: "4242"
"""
PAYLOAD = (
    "https://secretmanager.googleapis.com/v1/projects/acme-support-dev/secrets/crm-key/versions/1:access"
)
APP = "https://ces.googleapis.com/v1/projects/acme-support-dev/locations/us/apps/support"
PROVIDER = "projects/acme-ci/locations/global/workloadIdentityPools/cxwire/providers/github"


@pytest.mark.engine
def test_the_deployer_deploys_and_the_previewer_only_previews(tmp_path):
    files = {
        **{
            f"bootstrap/{n}": (REPOSITORY / "bootstrap" / n).read_text()
            for n in ("Pulumi.yaml", "__main__.py")
        },
        "bootstrap/Pulumi.ci.yaml": CONFIG,
        "stacks/dev.yaml": STACK,
    }
    with project(tmp_path, files) as box:
        box.cloud.add_project("acme-ci", "999000111222")
        box.up("-C", "bootstrap", "-s", "ci")
        variable = box.run("pulumi -C bootstrap -s ci stack output github_variable").stdout
        matrices = box.run("cxwire ci stacks --format github", env={"CXWIRE_CLOUD": variable}).stdout
        (dev,) = json.loads(matrices.splitlines()[0].removeprefix("all="))
        previewer, deployer = (f"serviceAccount:{dev[key]}" for key in ("previewer", "deployer"))
        provider = box.call("GET", f"https://iam.googleapis.com/v1/{PROVIDER}")
        assert provider["name"] == dev["provider"]
        assert "assertion.repository == 'acme/agents'" in provider["attributeCondition"]
        on_state = {
            (who, role) for on, role, who, _ in box.grants() if on.startswith(("//storage", "//cloudkms"))
        }
        assert on_state == {
            (previewer, "roles/storage.objectViewer"),
            (previewer, "roles/cloudkms.cryptoKeyDecrypter"),
            (deployer, "roles/storage.objectUser"),
            (deployer, "roles/cloudkms.cryptoKeyEncrypterDecrypter"),
        }

        # The sandbox's state is a local folder, so these refusals are Google's and not the bucket's.
        before = box.grants()
        refused = box.up(member=previewer, expect=None)
        assert refused.code and "denied on resource" in refused.output
        assert box.grants() == before

        box.up(member=deployer)
        assert [tool["remoteAgentTool"]["name"] for tool in box.call("GET", f"{APP}/tools")["tools"]] == [
            "crm"
        ]
        box.run("pulumi preview --refresh=false --expect-no-changes", member=previewer)
        assert box.send("GET", PAYLOAD).ok
        assert box.send("GET", PAYLOAD, member=previewer).status_code == 403
        assert box.send("GET", APP, member=previewer).status_code == 403

        refused = box.run("pulumi -C bootstrap -s ci destroy --yes", expect=None)
        assert refused.code and "protect" in refused.output
        assert box.call("GET", f"https://iam.googleapis.com/v1/{PROVIDER}")["state"] == "ACTIVE"
