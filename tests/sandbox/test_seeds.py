"""The sandbox seeds what a stack expects, and nothing that the stack should create."""

import pytest

from cxwire.estate import Estate, ask
from cxwire.sandbox.box import seed
from cxwire.sandbox.emulator.access import account_exists
from cxwire.sandbox.emulator.cloud import Cloud
from cxwire.sandbox.services.copies import copy_into
from cxwire.stack import load_stack
from tests.console import revoke_default_editor
from tests.harness import emulated, write_files

STACK = """
projects:
  default: {id: acme-support-dev, number: 481516234200}
  agents: {id: acme-agents-dev}
apps:
  support: {location: us, create: true, calls: [weather, hosted, research, crm]}
remotes:
  weather:
    kind: cloud_run
    project: agents
    region: us-central1
    service: weather
    card: &card {description: A., version: 1.0.0, skills: [{id: a, description: A., tags: [a]}]}
  hosted: {kind: cloud_run, region: us-central1, service: hosted, deploy: {image: a.io/a:1}, card: *card}
  research: {kind: agent_engine, project: agents, region: us-central1, engine: 46116860184, card: *card}
  crm:
    kind: external
    url: https://crm.example.com
    auth: {kind: service_account, email: crm-caller@acme-agents-dev.iam.gserviceaccount.com}
    card: *card
secrets:
  theirs: {source: existing, project: agents, version: 2}
  typed: {source: manual}
  stored: {source: pulumi}
callers:
  contact-center: {calls: [support]}
  same: {member: "serviceAccount:contact-center@acme-support-dev.iam.gserviceaccount.com", calls: [weather]}
  partner: {member: "serviceAccount:robot1@partner-project.iam.gserviceaccount.com", calls: [support]}
"""
AGENTS = "googleapis.com/projects/acme-agents-dev"
COMPUTE = "-compute@developer.gserviceaccount.com"


def editors(project, number):
    on = f"//cloudresourcemanager.googleapis.com/projects/{project}"
    endings = (COMPUTE, "@cloudservices.gserviceaccount.com")
    return {(on, "roles/editor", f"serviceAccount:{number}{each}", None) for each in endings}


@pytest.fixture
def stack(tmp_path):
    write_files(tmp_path, {"stacks/dev.yaml": STACK})
    return load_stack("dev", tmp_path)


def test_only_what_exists_already_is_seeded(stack):
    with emulated(stack) as google:
        numbers = {
            each: google.cloud.project_number(each) for each in ("acme-support-dev", "acme-agents-dev")
        }
        assert set(google.cloud.resources) == {
            "//cloudresourcemanager.googleapis.com/projects/acme-support-dev",
            f"//cloudresourcemanager.{AGENTS}",
            *(
                f"//iam.googleapis.com/projects/{project}/serviceAccounts/{number}{COMPUTE}"
                for project, number in numbers.items()
            ),
            f"//run.{AGENTS}/locations/us-central1/services/weather",
            f"//aiplatform.{AGENTS}/locations/us-central1/reasoningEngines/46116860184",
            f"//iam.{AGENTS}/serviceAccounts/crm-caller@acme-agents-dev.iam.gserviceaccount.com",
            *(f"//secretmanager.{AGENTS}/secrets/theirs{end}" for end in ("", "/versions/1", "/versions/2")),
            *(
                f"//serviceusage.{AGENTS}/services/{api}.googleapis.com"
                for api in ("run", "aiplatform", "secretmanager")
            ),
        }
        assert google.cloud.grants() == {
            grant for project, number in numbers.items() for grant in editors(project, number)
        }
        assert account_exists(google.cloud, "robot1@partner-project.iam.gserviceaccount.com")
        assert not account_exists(google.cloud, "service-481516234200@gcp-sa-ces.iam.gserviceaccount.com")


def test_a_project_has_its_stated_number_or_a_stable_one(stack):
    with emulated(stack) as first, emulated(stack) as second:
        assert first.cloud.project_number("acme-support-dev") == "481516234200"
        assert first.cloud.project_number("acme-agents-dev") == second.cloud.project_number("acme-agents-dev")


def test_what_was_deleted_stays_deleted(stack):
    url = "run.googleapis.com/v2/projects/acme-agents-dev/locations/us-central1/services/weather"
    with emulated(stack) as google:
        google.call("DELETE", url)
        revoke_default_editor(google)
        seed(google.cloud, stack)
        assert not [grant for grant in google.cloud.grants() if grant[2].endswith(COMPUTE)]
        assert google.send("GET", url).status_code == 404


def test_each_project_of_a_cloud_saved_without_the_default_accounts_gains_them(stack):
    earlier = Cloud()
    earlier.add_project("of-another-stack", "555")
    with emulated(stack, snapshot=earlier.snapshot()) as google:
        assert editors("of-another-stack", 555) <= google.cloud.grants()
        account = google.call("GET", f"iam.googleapis.com/v1/projects/-/serviceAccounts/555{COMPUTE}")
        assert account["projectId"] == "of-another-stack"


def test_a_copy_of_real_projects_gains_no_default_account(stack):
    cloud, body = Cloud(), {"projectId": "acme-support-dev", "name": "projects/481516234200"}
    copy_into(cloud, Estate({ask.project("acme-support-dev"): body}))
    seed(cloud, stack)
    assert cloud.grants() == set()
    assert not account_exists(cloud, f"481516234200{COMPUTE}")
