"""A file as people save and type it gives what a clean one gives."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from cxwire.errors import InputError
from cxwire.stack import load_stack
from cxwire.wiring import wire
from cxwire.wiring.plan import plan_json
from tests.harness import PULUMI_YAML, write_files
from tests.stacks import load, stack_text
from tests.wired import STACK

pytestmark = pytest.mark.slow

CLEAN = stack_text("""
    apps:
      support: {location: us, calls: {weather: {agents: [root-agent]}, research: }}
    remotes:
      weather: {kind: cloud_run, project: agents, region: us-central1, service: weather, card: card.json}
      research: {kind: agent_engine, project: agents, region: us-central1, engine: 42, card: card.json}
    callers:
      ci: {member: "serviceAccount:ci@acme-agents-dev.iam.gserviceaccount.com", calls: [support]}
""")
CARD = json.dumps(
    {"description": "Prévision 天气 \U0001f326", "version": "1"}, indent="\t", ensure_ascii=False
)


def plan(root, stack=CLEAN, card=CARD, name="dev.yaml", encoding="utf-8"):
    write_files(root, {"Pulumi.yaml": PULUMI_YAML, "stacks/card.json": ""})
    (root / "stacks" / name).write_bytes(stack.encode(encoding))
    (root / "stacks/card.json").write_bytes(card.encode(encoding))
    return plan_json(wire(load_stack("dev", root)))


def respelt(*pairs):
    text = CLEAN
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return {"stack": text}


@pytest.mark.parametrize(
    "variant",
    [
        {"encoding": "utf-8-sig"},
        {"encoding": "utf-16"},
        {"name": "dev.yml"},
        {"stack": CLEAN.replace("\n", "\r\n"), "card": CARD.replace("\n", "\r\n")},
        {"stack": f"---\n# é\n{CLEAN}secrets:  # none yet\nwaivers:\n---\n"},
        {"card": json.dumps(json.loads(CARD))},
        respelt(
            ("project: agents, region", "<<: *place, region"),
            ("apps:", "x-place: &place {project: agents, region: europe-west1}\napps:"),
        ),
        respelt(("card.json", ".\\card.json"), ("[root-agent]", "root-agent"), ("[support]", "support")),
        respelt(("serviceAccount:ci@", "CI@"), ("project: agents", "project: acme-agents-dev")),
        respelt(
            ("location: us", "id: projects/481516234200/locations/us/apps/support"),
            ("[root-agent]", "[projects/481516234200/locations/us/apps/support/agents/root-agent]"),
            ("project: agents, region: us-central1, ", ""),
            ("service: weather", "service: projects/acme-agents-dev/locations/us-central1/services/weather"),
            ("engine: 42", "engine: projects/271828182845/locations/us-central1/reasoningEngines/42"),
        ),
    ],
)
def test_a_variant_gives_the_clean_plan(tmp_path, variant):
    assert plan(tmp_path / "my agents é", **variant) == plan(tmp_path / "clean")


@pytest.mark.parametrize("file", ["stack", "card"])
def test_a_legacy_encoding_is_named_as_the_cause(tmp_path, file):
    texts = {"card": '{"description": "a"}', file: {"stack": f"# é\n{CLEAN}", "card": '{"name": "é"}'}[file]}
    with pytest.raises(InputError, match=r":1: .*UTF-8"):
        plan(tmp_path, encoding="cp1252", **texts)


def test_scalars_are_the_text_that_was_typed(tmp_path):
    body = """
        apps: {no: {location: us, id: 012345}}
        remotes:
          on:
            kind: agent_engine
            region: us-central1
            engine: 4611686018427387905
            card: {description: no, version: 1.10, skills: [{id: 007, tags: [1e3, 2026-01-01, ~x]}]}
          filed: {kind: ces_app, location: us, app: a, card: card.json}
    """
    stack = load(tmp_path, body, {"stacks/card.json": '{"description": "d", "version": 1.10}'})
    remote = stack.remotes["on"]
    assert (stack.apps["no"].id, remote.engine) == ("012345", "4611686018427387905")
    assert (remote.card.description, remote.card.version) == ("no", "1.10")
    assert (remote.card.skills[0].id, remote.card.skills[0].tags) == ("007", ("1e3", "2026-01-01", "~x"))
    assert stack.remotes["filed"].card.version == "1.10"


def plan_or_refusal(root, content):
    write_files(root, {"Pulumi.yaml": PULUMI_YAML, "stacks/dev.yaml": ""})
    (root / "stacks/dev.yaml").write_bytes(content)
    try:
        assert json.dumps(plan_json(wire(load_stack("dev", root))), ensure_ascii=False).encode()
    except InputError as refusal:
        assert "Fix:" in str(refusal)


def places(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


KEYS = [
    "kind",
    "enabled",
    "calls",
    "card",
    "deploy",
    "source",
    "extends",
    "id",
    "project",
    "register",
    "create",
]
WORDS = st.sampled_from([*KEYS, "true", "false", "", "\0", "a" * 300, ".", "/", "cloud_run", "projects/a"])
VALUES = st.recursive(
    st.none() | WORDS | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=400)
@given(data=st.data())
def test_no_value_in_any_place_gives_a_traceback(tmp_path, data):
    document = json.loads(json.dumps(yaml.load(STACK, yaml.CSafeLoader)))
    for _ in range(data.draw(st.integers(1, 3))):
        everywhere = list(places(document))
        holder, key = everywhere[data.draw(st.integers(0, len(everywhere) - 1))]
        if isinstance(holder, dict) and data.draw(st.booleans()):
            key = data.draw(WORDS)
        holder[key] = data.draw(VALUES)
    plan_or_refusal(tmp_path, yaml.dump(document, Dumper=yaml.CSafeDumper).encode())


@settings(max_examples=200)
@given(at=st.integers(0, len(STACK)), cut=st.integers(0, 20), noise=st.binary(max_size=4))
def test_no_damaged_file_gives_a_traceback(tmp_path, at, cut, noise):
    plan_or_refusal(tmp_path, STACK.encode()[:at] + noise + STACK.encode()[at + cut :])


def test_a_deployments_full_name_supplies_the_app(tmp_path):
    full = "projects/acme-agents-dev/locations/eu/apps/a1b2/deployments/live"
    app = load(tmp_path, f"apps: {{support: {{deployment: {full}}}}}").apps["support"]
    assert (app.project, app.location, app.id, app.deployment) == ("agents", "eu", "a1b2", "live")


def test_a_workload_in_gke_is_a_member(tmp_path):
    member = "serviceAccount:acme-shop.svc.id.goog[shop/till]"
    body = f'apps: {{support: {{location: us}}}}\ncallers: {{till: {{member: "{member}", calls: support}}}}'
    assert member in {grant.member for grant in wire(load(tmp_path, body)).grants}
