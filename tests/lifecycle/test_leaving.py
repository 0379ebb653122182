"""docs/leaving.md, followed word for word with the real engine while a pinned deployment is being called."""

import base64
import copy
import json
import re
import textwrap
import time

import pytest

from tests.harness import REPOSITORY, project
from tests.stacks import APP, stack_text

pytestmark = pytest.mark.engine

LINE = f"{APP}/deployments/phone-line"
CALLER = "serviceAccount:contact-center@acme-support-dev.iam.gserviceaccount.com"
SECRET = "projects/acme-support-dev/secrets/tickets-key"
MARK = "Created by cxwire for cxwire/prod."
STACK = """
apps:
  support:
    location: us
    deployment: phone-line
    calls:
      tickets: {agents: [root-agent]}
      weather: {agents: [root-agent]}
      research: {agents: [root-agent]}
remotes:
  tickets:
    kind: external
    url: https://tickets.example.com/a2a
    auth: {kind: api_key, header: x-api-key, secret: tickets-key}
    card: CARD
  weather: {kind: cloud_run, project: agents, region: us-central1, service: weather, card: CARD}
  # This call rests on a custom role, which the bootstrap makes.
  research: {kind: agent_engine, project: agents, region: us-central1, engine: 7, access: narrow, card: CARD}
secrets:
  tickets-key: {source: pulumi}
callers:
  contact-center: {calls: [support]}
alerts:
  notify: [oncall@example.com]
"""
BOOTSTRAP_CONFIG = """
config:
  cxwire-bootstrap:project: acme-ci
  cxwire-bootstrap:repository: acme/agents
  cxwire-bootstrap:repositoryId: "4242"
"""
CI_ACCOUNT = "@acme-ci.iam.gserviceaccount.com"


def test_calls_answer_after_leaving_and_the_stack_can_come_back(tmp_path):
    forget_the_stack, remove_ci, come_back = commands_on_the_page()
    files = {
        "stacks/prod.yaml": stack_text(STACK),
        "bootstrap/Pulumi.yaml": (REPOSITORY / "bootstrap/Pulumi.yaml").read_text("utf-8"),
        "bootstrap/Pulumi.ci.yaml": BOOTSTRAP_CONFIG,
        "bootstrap/__main__.py": (REPOSITORY / "bootstrap/__main__.py").read_text("utf-8"),
    }
    with project(tmp_path, files, stack="prod") as p:
        p.cloud.add_project("acme-ci", "999000111222")
        p.up("-C", "bootstrap", "-s", "ci")
        p.up()
        p.pin(APP, "phone-line")
        answers = ask_all(p)
        resources, grants = copy.deepcopy(p.cloud.resources), p.grants()

        run_while_calling(p, forget_the_stack, answers)
        assert json.loads(p.run("pulumi stack ls --json").stdout) == []
        assert p.cloud.resources == resources
        assert p.grants() == grants

        run_while_calling(p, remove_ci, answers)
        ci_accounts = {name for name in resources if name.endswith(CI_ACCOUNT)}
        assert len(ci_accounts) == 3
        for name in ci_accounts:
            del resources[name]
        assert lasting(p.cloud.resources) == lasting(resources)
        assert p.grants() == grants_without_ci(grants)

        p.restart_bridges()
        assert ask_all(p) == answers
        assert marked_collections(p) == {
            "services",
            "serviceAccounts",
            "repositories",
            "alertPolicies",
            "metrics",
            "notificationChannels",
        }
        secret = p.call("GET", f"https://secretmanager.googleapis.com/v1/{SECRET}")
        assert secret["annotations"]["cxwire-owner"] == "cxwire/prod"

        run_while_calling(p, come_back, answers)
        p.run("pulumi preview --refresh --expect-no-changes --parallel=64")

        rotate_the_key_by_hand(p)
        p.restart_bridges()
        assert ask_all(p) == answers


def commands_on_the_page():
    """The text of each of the page's shell blocks."""
    page = (REPOSITORY / "docs/leaving.md").read_text("utf-8")
    blocks = re.findall(r"^ *```sh\n(.*?)^ *```", page, re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in blocks]


def ask_all(p):
    """What the caller hears from each remote. Every call must succeed."""
    answers = []
    for tool in ("tickets", "weather", "research"):
        answer = p.say(LINE, f"Ask {tool}", member=CALLER)
        assert f"[Stand-in for {tool}" in answer
        answers.append(answer)
    return answers


def run_while_calling(p, script, answers):
    """Run a shell script to success, and check that the caller hears `answers` for as long as it runs."""
    running = p.start(["sh", "-ec", script])
    try:
        while running.process.poll() is None:
            assert ask_all(p) == answers
            time.sleep(1)
    except BaseException:
        running.kill()
        raise
    result = running.wait()
    assert result.code == 0, result.output


def lasting(resources):
    """The resources, less Google's records of operations."""
    return {name: body for name, body in resources.items() if "/operations/" not in name}


def grants_without_ci(grants):
    """The grants that are neither to one of CI's accounts nor on one."""
    kept = set()
    for resource, role, member, condition in grants:
        if not resource.endswith(CI_ACCOUNT) and not member.endswith(CI_ACCOUNT):
            kept.add((resource, role, member, condition))
    return kept


def marked_collections(p):
    """The kinds of resource, such as `services`, in which one has the stack's mark where the page says."""
    collections = set()
    for name, body in p.cloud.resources.items():
        text = body["documentation"]["content"] if "/alertPolicies/" in name else body.get("description", "")
        if text.endswith(MARK):
            collections.add(name.split("/")[-2])
    return collections


def rotate_the_key_by_hand(p):
    """Add a key, point the bridge at it if it names a version, and have the vendor refuse the old one."""
    secrets = "https://secretmanager.googleapis.com/v1"
    payload = {"data": base64.b64encode(b"set-by-hand").decode()}
    added = p.call("POST", f"{secrets}/{SECRET}:addVersion", {"payload": payload})

    services = "https://run.googleapis.com/v2/projects/acme-support-dev/locations/us-central1/services"
    (bridge,) = p.call("GET", services)["services"]
    variables = bridge["template"]["containers"][0]["env"]
    (version,) = (variable for variable in variables if variable["name"] == "BRIDGE_SECRET_VERSION")
    if not version["value"].endswith("latest"):
        version["value"] = added["name"]
        p.call("PATCH", f"https://run.googleapis.com/v2/{bridge['name']}", bridge)

    p.call("POST", f"{secrets}/{SECRET}/versions/1:disable", {})  # the stand-in accepts only enabled versions
