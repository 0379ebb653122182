import json
from pathlib import Path

import pytest
from a2a.types import AgentCard as A2aCard
from google.cloud import ces_v1
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

from cxwire.cards import CardError, ces_card, parse_card, read_card
from cxwire.errors import FileError
from cxwire.stack import load_stack
from cxwire.wiring import wire
from tests.harness import REPOSITORY
from tests.stacks import load, only_problem
from tests.wired import STACK

SKILL = {"id": "tides", "name": "Tides", "description": "Gives tide times.", "tags": ["sea"]}
COMMON = {"name": "Harbour", "description": "Knows the harbour.", "version": "2.1", "skills": [SKILL]}
THEIRS = "http://localhost:9000/"


def current(*bindings, version="1.0"):
    listed = [{"url": THEIRS, "protocolBinding": each, "protocolVersion": version} for each in bindings]
    return {"supportedInterfaces": listed}


@pytest.mark.parametrize(
    ("shape", "version", "warning"),
    [
        ({}, "1.0", None),
        (current("JSONRPC", "GRPC", "HTTP+JSON"), "1.0", None),
        *((current(spelling), "1.0", None) for spelling in ("http+json", "HTTP_JSON", "REST", "http-json")),
        (
            {"supported_interfaces": [{"protocol_binding": "HTTP+JSON", "protocol_version": "1.0"}]},
            "1.0",
            None,
        ),
        ({"protocolVersion": "0.3.0", "supportedInterfaces": [{"transport": "REST"}]}, "0.3.0", "A2A 0.3"),
        ({"protocolVersion": "0.3.0"} | current("HTTP+JSON"), "1.0", None),
        ({"supportedInterfaces": [{"transport": "HTTP+JSON"}]}, "1.0", None),
        ({"url": None}, "0.3", "A2A 0.3"),
        ({"url": "", "supportedInterfaces": []}, "0.3", "A2A 0.3"),
        ({"capabilities": {"state_transition_history": False}}, "0.3", "A2A 0.3"),
        ({"defaultInputModes": ["application/json", "image/png"]}, "1.0", "only text is sent"),
        ({"defaultInputModes": ["text"], "skills": [SKILL | {"inputModes": ["data"]}]}, "1.0", "only text"),
        ({"defaultInputModes": ["data"], "skills": [SKILL | {"inputModes": ["text/*"]}]}, "1.0", None),
        ({"defaultInputModes": ["application/json", "Text/Plain; charset=utf-8"]}, "1.0", None),
        ({"url": THEIRS, "preferredTransport": "HTTP+JSON"} | current("HTTP+JSON"), "1.0", None),
        (current("HTTP+JSON", version="0.3"), "0.3", "A2A 0.3"),
        (current("HTTP+JSON", version="0.0"), "0.0", "unknown protocol version 0.0"),
        ({"url": THEIRS, "preferredTransport": "HTTP+JSON", "protocolVersion": "1.0"}, "0.3", "A2A 0.3"),
        (
            {"url": THEIRS, "protocolVersion": "0.2.9", "additionalInterfaces": [{"transport": "HTTP+JSON"}]},
            "0.2.9",
            "A2A 0.3",
        ),
        (
            {"capabilities": {"extensions": [{"uri": "urn:pay", "required": True}]}},
            "1.0",
            "extension urn:pay",
        ),
    ],
)
def test_the_shape_decides_the_version_and_the_stack_decides_the_url(shape, version, warning):
    card = read_card(COMMON | shape)
    interface = {"url": "https://a.example.com", "protocolBinding": "HTTP+JSON", "protocolVersion": version}
    assert ces_card(card, "harbour", "https://a.example.com")["supportedInterfaces"] == [interface]
    assert [warning in each for each in card.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("shape", "offered"),
    [
        ({"url": THEIRS}, "JSONRPC"),
        ({"url": THEIRS, "preferredTransport": "GRPC"}, "GRPC"),
        (current("JSONRPC", "jsonrpc", "GRPC"), "JSONRPC and GRPC"),
    ],
)
def test_a_transport_is_never_relabelled(tmp_path, shape, offered):
    body = "remotes: {w: {kind: ces_app, location: us, app: a, card: harbour.json}}"
    problem = only_problem(tmp_path, body, {"stacks/harbour.json": json.dumps(COMMON | shape)})
    assert f"harbour.json: The card offers only {offered}; CX Agent Studio needs HTTP+JSON" in problem.cause
    assert "create_rest_routes" in problem.fix
    assert ("`via: bridge`" in problem.fix) == ("`via: direct`" in problem.fix) == ("JSONRPC" in offered)


@pytest.mark.parametrize(
    ("shape", "binding", "version"),
    [
        ({"url": THEIRS}, "JSONRPC", "0.3"),
        ({"url": THEIRS, "protocolVersion": "0.3.0", "preferredTransport": "json-rpc"}, "JSONRPC", "0.3.0"),
        ({"url": THEIRS, "preferredTransport": "HTTP+JSON"} | current("GRPC", "JSONRPC"), "JSONRPC", "1.0"),
        ({"supportedInterfaces": [{"protocolBinding": "JSONRPC"}]}, "JSONRPC", "1.0"),
        (current("JSONRPC", "HTTP+JSON"), "HTTP+JSON", "1.0"),
        (current("HTTP+JSON", version="0.3"), "HTTP+JSON", "0.3"),
    ],
)
def test_a_caller_of_any_binding_gets_the_true_binding_and_version(shape, binding, version):
    card = read_card(COMMON | shape, any_binding=True)
    [written] = ces_card(card, "harbour", "https://a.example.com")["supportedInterfaces"]
    assert (written["protocolBinding"], written["protocolVersion"], card.warnings) == (binding, version, ())


@pytest.mark.parametrize(
    "shape",
    [
        current("GRPC"),
        current("JSONRPC", version="0.1.0"),
        {"url": THEIRS, "authentication": {"schemes": []}},
    ],
)
def test_no_caller_speaks_grpc_or_the_first_a2a(shape):
    with pytest.raises(CardError, match="offers only") as refusal:
        read_card(COMMON | shape, any_binding=True)
    assert "via" not in refusal.value.fix


def test_the_stacks_url_picks_among_the_interfaces_and_the_tenant_follows():
    listed = [
        {"url": "https://a.example.com/rest", "protocolBinding": "HTTP+JSON", "tenant": "east"},
        {"url": "https://a.example.com/rpc/", "protocolBinding": "JSONRPC", "tenant": "west"},
    ]
    card = read_card(COMMON | {"supportedInterfaces": listed}, any_binding=True)

    def written(card):
        [interface] = ces_v1.AgentCard.from_json(json.dumps(ces_card(card, "a", "u"))).supported_interfaces
        return interface.protocol_binding, interface.tenant

    assert written(card.at("https://a.example.com/rpc")) == ("JSONRPC", "west")
    assert written(card.at("https://elsewhere.example.com")) == ("HTTP+JSON", "east")
    assert written(card.at("https://a.example.com/rpc").bridged()) == ("HTTP+JSON", "")


def test_what_is_filled_in_is_said():
    card = read_card({"description": "d", "skills": [{"name": "Tide Times"}]})
    assert (card.skills[0].id, card.skills[0].tags, card.version) == ("tide_times", ("tide_times",), "0.0.0")
    assert [note.split(";")[0] for note in card.notes] == [
        "The card has no version",
        "The skill `tide_times` has no id or description or tags",
    ]


def test_an_inline_card_is_held_to_known_keys_on_their_own_lines(tmp_path):
    body = """
        remotes:
          w:
            kind: ces_app
            location: us
            app: a
            card:
              description: d
              skills:
                - {id: a, description: Explains invoices, refunds}
    """
    problem = only_problem(tmp_path, body)
    assert (problem.location.line, "contains a comma" in problem.fix) == (12, True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{\n"a": 1,\n// note\n}', r":3: This is not valid JSON"),
        ('{"version": 1, "version": 2}', "Duplicate key `version`"),
        ("[" * 100_000, "Nesting"),
        ('{"a": "NaN",\n"version": NaN}', ":2: This is not valid JSON: `NaN`"),
        ("[-Infinity]", "`-Infinity` is no JSON value"),
        ("", "the file is empty"),
        ("{\u201cname\u201d: 1}", "U\\+201C"),
    ],
    ids=["comment", "duplicate", "deep", "nan", "infinity", "empty", "quotes"],
)
def test_a_broken_file_names_its_cause(text, said):
    with pytest.raises(FileError, match=said):
        parse_card(text.encode(), Path("card.json"))


def test_the_ces_form_has_five_fields_and_spells_out_empty_lists(tmp_path):
    body = """
        remotes:
          harbour_agent:
            kind: ces_app
            location: us
            app: harbour
            card:
              description: Knows the harbour.
              version: 0.1.0
              skills: [{id: get_tides, description: Gives tide times., tags: [sea, tides]}]
    """
    url = "https://ces.googleapis.com/v1/projects/acme-support-dev/locations/us/apps/harbour"
    skill = {
        "id": "get_tides",
        "name": "get_tides",
        "description": "Gives tide times.",
        "tags": ["sea", "tides"],
    }
    assert wire(load(tmp_path, body)).targets["harbour_agent"].ces_card() == {
        "name": "harbour_agent",
        "description": "Knows the harbour.",
        "version": "0.1.0",
        "supportedInterfaces": [{"url": url, "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"}],
        "skills": [skill | {"examples": [], "inputModes": [], "outputModes": []}],
    }


def test_googles_client_and_the_a2a_sdk_parse_our_cards_strictly(tmp_path):
    every_auth = load(tmp_path, "", {"stacks/dev.yaml": STACK})
    stacks = [every_auth, *(load_stack(name, REPOSITORY) for name in ("dev", "staging", "prod"))]
    targets = [target for stack in stacks for target in wire(stack).remotes_with_cards]
    assert len(targets) > 20
    for target in targets:
        assert ces_v1.AgentCard.from_json(json.dumps(target.ces_card())).name == target.name
        full = json_format.ParseDict(target.a2a_card(), A2aCard())
        assert full.security_schemes["default"].WhichOneof("scheme")


KEYS = st.sampled_from(
    [*COMMON, *SKILL, "url", "supportedInterfaces", "capabilities", "extensions", "transport"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.text(st.characters(), max_size=5) | st.just("REST"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@given(st.dictionaries(KEYS, JSON, max_size=3))
def test_any_card_is_refused_or_becomes_a_valid_one(oddities):
    try:
        card = read_card(COMMON | oddities)
    except CardError as refusal:
        assert "Fix:" in str(refusal)
    else:
        parsed = ces_v1.AgentCard.from_json(json.dumps(ces_card(card, "a", "https://a.example.com")))
        assert all([parsed.description, parsed.version, parsed.skills])
        assert all(skill.id and skill.name and skill.description and skill.tags for skill in parsed.skills)
