import re
from pathlib import Path

import pulumi_gcp
import pytest

from cxwire.policy.registered import Registered, kind_of
from cxwire.policy.rules.repository import pins_repository
from cxwire.policy.rules.resources import authoritative_iam
from cxwire.policy.subjects import grants_of


def test_every_iam_type_of_pulumi_gcp_is_recognised_and_nothing_else():
    tokens = re.findall(r'"(gcp:\w+/\w+:\w+)": "', Path(pulumi_gcp.__file__).read_text("utf-8"))
    policy = '{"bindings": [{"role": "r", "members": ["allUsers"]}]}'
    inputs = {"role": "r", "member": "allUsers", "members": ["allUsers"], "policyData": policy, "x": "a/b"}
    seen = 0
    for token in tokens:
        resource = Registered(kind=kind_of(token), name="n", inputs=inputs)
        grants = token.lower().endswith(("iammember", "iambinding", "iampolicy"))
        seen += grants
        assert [each.member for each in grants_of(resource, {})] == ["allUsers"] * grants, token
        if grants:
            assert bool(authoritative_iam.check(resource, None)) != token.endswith("Member"), token
    assert seen > 400


@pytest.mark.parametrize(
    ("pinned", "condition"),
    [
        (True, "assertion.repository == 'acme/agents'"),
        (True, '"acme/agents"==assertion.repository'),
        (True, "assertion.repository_id == '42' && assertion.ref == 'refs/heads/main'"),
        (True, "attribute.repo in ['acme/a', 'acme/b']"),
        (True, "(assertion.repository == 'a/b' || assertion.repository == 'a/c') && (x || y)"),
        (True, "assertion.sub.startsWith('repo:acme/agents:')"),
        (True, "google.subject == 'repo:acme/agents:environment:prod'"),
        (False, "true"),
        (False, "assertion.repository_owner == 'acme'"),
        (False, "assertion.repository != 'acme/agents'"),
        (False, "!(assertion.repository == 'acme/agents')"),
        (False, "(assertion.repository == 'acme/agents') == false"),
        (False, "assertion.repository == 'acme/agents' || assertion.ref == 'refs/heads/main'"),
        (False, "(assertion.repository == 'acme/agents' && x) || (y)"),
        (False, "assertion.repository == 'acme/agents' && x ? true : true"),
        (False, "assertion.repository.startsWith('acme/agents')"),
        (False, "assertion.sub.startsWith('repo:acme/agents')"),
        (False, "assertion.workflow == \"x && assertion.repository == 'a/b'\""),
        (False, "true // && assertion.repository == 'acme/agents'"),
        (False, "attribute.repository == 'acme'"),
    ],
)
def test_a_github_provider_must_admit_only_named_repositories(pinned, condition):
    mapping = {
        "google.subject": "assertion.sub",
        "attribute.repo": "assertion.repository",
        "attribute.repository": "assertion.repository_owner",
    }
    assert pins_repository(condition, mapping) == pinned
