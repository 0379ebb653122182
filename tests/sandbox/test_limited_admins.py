"""Limits on granting roles, as Google's page "Set limits on granting roles" describes them."""

import pytest

from tests.harness import emulated

PROJECT = "https://cloudresourcemanager.googleapis.com/v1/projects/acme-shop"
RESOURCE = "//cloudresourcemanager.googleapis.com/projects/acme-shop"
FINN, ANA = "user:finn@example.com", "user:ana@example.com"
ADMIN, VIEWER, INVOKER = "roles/resourcemanager.projectIamAdmin", "roles/run.viewer", "roles/run.invoker"


def only(*roles):
    return f"api.getAttribute('iam.googleapis.com/modifiedGrantsByRole', []).hasOnly({list(roles)})"


def binding(role, member=ANA, expression=None):
    condition = {"condition": {"title": "rival", "expression": expression}} if expression else {}
    return {"role": role, "members": [member], **condition}


@pytest.fixture
def google():
    with emulated() as google:
        google.cloud.add_project("acme-shop")
        google.grant(RESOURCE, "roles/editor", ANA)
        yield google


def status(google, *added, without=None, member=FINN):
    options = {"options": {"requestedPolicyVersion": 3}}
    policy = google.call("POST", f"{PROJECT}:getIamPolicy", options, member=member)
    policy |= {"version": 3, "bindings": [*(b for b in policy["bindings"] if b["role"] != without), *added]}
    return google.send("POST", f"{PROJECT}:setIamPolicy", {"policy": policy}, member=member).status_code


def test_only_the_listed_roles_are_granted_revoked_or_given_a_condition(google):
    google.grant(RESOURCE, ADMIN, FINN, only(VIEWER, INVOKER))
    before = google.grants()
    assert status(google, binding("roles/owner", FINN)) == 403
    assert status(google, binding(VIEWER), binding("roles/owner")) == 403
    assert status(google, without="roles/editor") == 403
    assert status(google, binding("roles/editor", ANA, "true"), without="roles/editor") == 403
    assert status(google, binding(ADMIN, FINN), without=ADMIN) == 403
    assert status(google) == 200 and google.grants() == before
    assert status(google, binding(VIEWER), binding(INVOKER)) == 200
    assert status(google, without=VIEWER) == 200


def test_one_limit_must_cover_the_whole_request(google):
    google.grant(RESOURCE, ADMIN, FINN, f"{only(VIEWER)} || {only(INVOKER)}")
    assert status(google, binding(VIEWER), binding(INVOKER)) == 403
    assert status(google, binding(VIEWER)) == status(google, binding(INVOKER)) == 200


def test_a_limit_lists_at_most_ten_roles(google):
    roles = [f"roles/r{number}" for number in range(11)]
    assert status(google, binding(ADMIN, FINN, only(*roles)), member="owner") == 400
    assert status(google, binding(ADMIN, FINN, only(*roles[:10])), member="owner") == 200


def test_a_service_that_does_not_know_the_limit_refuses_and_no_resource_accepts_one(google):
    google.cloud.enable("acme-shop", "aiplatform.googleapis.com")
    name = "projects/acme-shop/locations/us-east1/reasoningEngines/1"
    google.cloud.add(f"//aiplatform.googleapis.com/{name}", {})
    url = f"https://us-east1-aiplatform.googleapis.com/v1/{name}:setIamPolicy"
    google.grant(RESOURCE, "roles/aiplatform.admin", FINN, only(VIEWER))
    assert (
        google.send("POST", url, {"policy": {"bindings": [binding(VIEWER)]}}, member=FINN).status_code == 403
    )
    limited = {"version": 3, "bindings": [binding(VIEWER, FINN, only(VIEWER))]}
    assert "accepts a limit" in google.send("POST", url, {"policy": limited}).text
