"""What a stack gets where it states nothing."""

import pytest

from cxwire.wiring import load_wiring, wire
from tests.harness import PULUMI_YAML, write_files
from tests.stacks import PROJECTS, load

STACK = """
apps:
  support: {location: us, calls: [research], SUPPORT}
  APPS
remotes:
  research: {kind: agent_engine, project: agents, region: us-central1, engine: 7, card: CARD, RESEARCH}
  host: {kind: cloud_run, region: us-central1, service: host, card: CARD, deploy: {image: a/b, calls: CALLS}}
  REMOTES
callers:
  robot-one: {calls: CALLS, ROBOT}
"""
WIDE, ONE_APP = ("roles/ces.client", False), ("roles/ces.client", True)
QUERY, VERTEX = ("projects/acme-agents-dev/roles/cxwireEngineQuery", False), ("roles/aiplatform.user", False)
HR = "hr-desk: {location: eu}"


def roles(tmp_path, **parts):
    """Each party's roles, with whether they have a condition."""
    text = STACK
    for key in ("SUPPORT", "APPS", "RESEARCH", "REMOTES", "CALLS", "ROBOT"):
        text = text.replace(key, parts.get(key.lower(), ""))
    found = {}
    for call in wire(load(tmp_path, text)).connections:
        found.setdefault(call.source, set()).update((g.role, bool(g.condition)) for g in call.grants)
    return found


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"calls": "support"}, WIDE),
        ({"calls": "support", "apps": HR}, ONE_APP),
        ({"calls": "[support, hr-desk]", "apps": HR}, WIDE),
        ({"calls": "support", "apps": "hr-desk: {project: agents, location: eu}"}, WIDE),
        (
            {"calls": "support", "remotes": "hr: {kind: ces_app, location: us, app: other, card: CARD}"},
            ONE_APP,
        ),
        ({"calls": "support", "apps": HR, "support": "access: documented"}, WIDE),
        ({"calls": "support", "support": "access: narrow"}, ONE_APP),
        ({"calls": "research"}, QUERY),
        ({"calls": "research", "research": "access: documented"}, VERTEX),
    ],
)
def test_a_caller_or_a_hosted_agent_reaches_only_what_it_calls_and_an_app_keeps_the_guides_role(
    tmp_path, parts, expected
):
    assert roles(tmp_path, **parts) == {"robot-one": {expected}, "host": {expected}, "support": {VERTEX}}


def test_a_caller_may_ask_for_the_guides_roles_unless_the_target_is_narrow(tmp_path):
    asking = {"calls": "[support, research]", "apps": HR, "robot": "access: documented"}
    assert roles(tmp_path, **asking)["robot-one"] == {WIDE, VERTEX}
    assert roles(tmp_path, **asking, research="access: narrow")["robot-one"] == {WIDE, QUERY}


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        *(
            (name, "", True)
            for name in ("prod", "production", "prod-eu", "eu_prod", "Prod2", "prodEu", "prd")
        ),
        *((name, "", False) for name in ("pre-prod", "preprod", "non-prod", "prod-test", "products", "dev")),
        ("prod", "production: false", False),
        ("main", "production: true", True),
    ],
)
def test_a_stack_named_like_production_is_production_unless_it_says_otherwise(tmp_path, name, line, expected):
    write_files(tmp_path, {"Pulumi.yaml": PULUMI_YAML, f"stacks/{name}.yaml": PROJECTS + line})
    assert load_wiring(name, tmp_path).production is expected
