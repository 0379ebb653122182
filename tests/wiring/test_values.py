"""Resource names, members and grants as values."""

import pytest

from cxwire.wiring import Condition, Grant, ProjectNumber, Resource, SecretVersion
from cxwire.wiring.iam import service_agent_member
from cxwire.wiring.unknowns import filled, joined, references
from cxwire.wiring.values import Member, ResourceName

APP = "projects/acme/locations/us/apps/support"


def test_a_name_knows_its_parts():
    tool = ResourceName(f"{APP}/tools/weather")
    assert (tool.project, tool.location, tool.collection, tool.id) == ("acme", "us", "tools", "weather")
    assert (tool.app, tool.parent, tool.in_app) == (APP, APP, "tools/weather")
    listing = ResourceName(f"{APP}/tools")
    assert (listing.collection, listing.parent) == ("tools", APP)
    folder = ResourceName("folders/7")
    assert (folder.project, folder.location, folder.app, folder.parent) == ("", "", "", "")


@pytest.mark.parametrize(
    ("written", "compared"),
    [
        ("user:Ana@Example.com", "user:ana@example.com"),
        ("principal://iam.googleapis.com/subject/Ana", "principal://iam.googleapis.com/subject/Ana"),
        ("allUsers", "allUsers"),
    ],
)
def test_only_an_address_loses_its_case(written, compared):
    assert Member(written).folded == compared


def test_a_member_or_a_name_keeps_what_it_waits_for():
    number, version = ProjectNumber("acme"), SecretVersion("acme", "key")
    grant = Grant(resource=Resource("project", "acme"), role="r", member=service_agent_member(joined(number)))
    name = Resource("secret", "acme", "key").name.child("versions", joined(version))
    assert references(grant.member, name) == (number, version)

    member, name = filled([grant.member, name], {number: "12", version: "3"})
    assert (member.address, name.id) == ("service-12@gcp-sa-ces.iam.gserviceaccount.com", "3")
    assert references(member, name, Member("user:<ana>@example.com")) == ()


@pytest.mark.parametrize(
    ("name", "resource"),
    [
        ("organizations/9", Resource("organization", "", "9")),
        ("folders/7", Resource("folder", "", "7")),
        ("projects/acme", Resource("project", "acme")),
        ("projects/acme/locations/us-east1/services/a", Resource("run_service", "acme", "a", "us-east1")),
    ],
)
def test_a_resource_is_read_from_its_name(name, resource):
    assert (Resource.named(name), resource.name) == (resource, name)


def test_a_description_neither_tells_conditions_apart_nor_is_written():
    live = Condition(title="t", expression="true", description="Added by hand")
    assert live == Condition(title="t", expression="true")
    assert live.body == {"title": "t", "expression": "true"}
