import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cxwire.sandbox.emulator.discovery import document
from cxwire.stack import load_stack_file
from cxwire.wiring import EngineId, ProjectNumber, wire
from cxwire.wiring.iam import account_email
from cxwire.wiring.plan import plan_json
from cxwire.wiring.studio import routing_instructions
from tests.harness import REPOSITORY
from tests.stacks import AGENT, load, only_problem
from tests.wired import STACK

RUN = "kind: cloud_run, project: agents, region: us-central1, service: weather"
ENGINE = "kind: agent_engine, project: agents, region: us-central1, engine: 42"
STUDIO = "kind: ces_app, location: eu, app: billing"
ENGINE_URL = (
    "https://us-central1-aiplatform.googleapis.com/v1beta1/projects/acme-agents-dev/locations/us-central1"
)
STUDIO_URL = "https://ces.googleapis.com/v1/projects/acme-support-dev/locations/eu/apps/billing"


def calling(root, remote, more=""):
    return wire(
        load(
            root,
            f"apps: {{front: {{location: us, calls: [r]}}}}\n"
            f"remotes: {{r: {{{remote}, card: CARD}}}}\n{more}",
        )
    )


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        (RUN, "https://weather-271828182845.us-central1.run.app"),
        (RUN + ", path: a2a/", "https://weather-271828182845.us-central1.run.app/a2a"),
        (RUN + ", url: 'https://Weather-x.a.run.app:443/', path: /", "https://weather-x.a.run.app"),
        (ENGINE, f"{ENGINE_URL}/reasoningEngines/42/a2a"),
        (ENGINE + ", path: /a2a/v1", f"{ENGINE_URL}/reasoningEngines/42/a2a/v1"),
        (STUDIO, STUDIO_URL),
        (STUDIO + ", deployment: phone", f"{STUDIO_URL}/deployments/phone"),
        (STUDIO + ", version: march", f"{STUDIO_URL}/versions/march"),
        (
            "kind: external, auth: {kind: id_token}, url: 'https://a.example.com/x/'",
            "https://a.example.com/x",
        ),
    ],
)
def test_each_kind_has_its_base_url(tmp_path, remote, url):
    wiring = calling(tmp_path, remote)
    assert (wiring.targets["r"].url, wiring.targets["r"].send_url) == (url, f"{url}/message:send")
    assert wiring.warnings == ()


def test_a_custom_domain_warns_of_the_audience_unless_we_host_it(tmp_path):
    remote = RUN + ", url: 'https://weather.example.com/a2a'"
    (warning,) = calling(tmp_path, remote).warnings
    assert "https://weather.example.com is a custom audience" in warning
    assert calling(tmp_path, remote + ", deploy: {image: a}").warnings == ()


@pytest.mark.parametrize(
    ("remote", "stateful", "sessions", "grants"),
    [(STUDIO, True, 1, 0), (STUDIO + ", project: agents", True, 2, 1), (RUN, False, 2, 1)],
)
def test_only_an_app_in_the_same_project_bills_one_session_and_needs_no_grant(
    tmp_path, remote, stateful, sessions, grants
):
    (connection,) = calling(tmp_path, remote).connections
    assert (connection.stateful, connection.sessions, len(connection.grants)) == (stateful, sessions, grants)


def test_a_shared_grant_is_one_grant_with_all_its_reasons(tmp_path):
    body = f"""
        apps: {{a: {{location: us, calls: [x, y]}}, b: {{location: eu, calls: [x]}}}}
        remotes: {{x: {{{ENGINE}, card: CARD}}, y: {{{ENGINE}7, grant: manual, card: CARD}}}}
    """
    (grant,) = (each for each in wire(load(tmp_path, body)).grants if each.role == "roles/aiplatform.user")
    assert (grant.member, grant.because, grant.manual) == (
        AGENT,
        ("a calls x", "a calls y", "b calls x"),
        False,
    )


def test_a_manual_grant_is_handed_over_as_a_command(tmp_path):
    plan = plan_json(calling(tmp_path, RUN + ", grant: manual"))
    assert [grant["role"] for grant in plan["grants"]] == ["roles/ces.serviceAgent"]
    assert [grant["command"] for grant in plan["manual_grants"]] == [
        "gcloud run services add-iam-policy-binding weather --region=us-central1 --project=acme-agents-dev "
        f"--member={AGENT} --role=roles/run.invoker --condition=None"
    ]


@pytest.mark.parametrize("remote", [RUN, ENGINE, STUDIO + ", project: agents"])
def test_no_api_is_enabled_where_the_stack_only_grants(tmp_path, remote):
    apis = calling(tmp_path, remote, "secrets: {theirs: {source: existing, project: agents}}").apis
    assert [(api.project, api.service) for api in apis] == [("acme-support-dev", "ces.googleapis.com")]


@pytest.mark.parametrize(
    ("name", "admitted"),
    [("support", True), ("support/sessions/1", True), ("support-2", False), ("support-2/sessions/1", False)],
)
def test_a_narrow_grant_admits_one_app_by_an_outside_evaluator(tmp_path, name, admitted):
    import cel

    body = "apps: {support: {location: us, access: narrow}}\ncallers: {front-desk: {calls: support}}"
    (grant,) = wire(load(tmp_path, body)).connections[0].grants
    resource = {"name": f"projects/acme-support-dev/locations/us/apps/{name}"}
    assert cel.evaluate(grant.condition.expression, {"resource": resource}) is admitted


def test_more_conditions_than_iam_allows_are_refused(tmp_path):
    apps = [f"a{index}" for index in range(21)]
    body = f"apps: {{{', '.join(f'{app}: {{location: us}}' for app in apps)}}}\n"
    problem = only_problem(tmp_path, body + f"callers: {{front-desk: {{access: narrow, calls: {apps}}}}}")
    assert "under 21 conditions; IAM allows 20" in problem.cause


def test_a_card_too_large_for_the_registry_is_refused(tmp_path):
    body = f"remotes: {{r: {{{STUDIO}, register: true, card: {{description: {'é' * 3000}}}}}}}"
    assert "Agent Registry allows 10,000" in only_problem(tmp_path, body).cause


def test_what_is_unknown_is_a_placeholder_until_it_is_given():
    stack = load_stack_file(REPOSITORY / "stacks/staging.yaml")
    engine = EngineId("acme-agents-staging", "us-central1", "research_agent")
    assert wire(stack).targets["research_agent"].pending == (engine,)
    assert wire(stack).targets["research_agent"].url.endswith("/<engine-id:research_agent>/a2a")
    known = wire(stack, {engine: "77", ProjectNumber("acme-agents-staging"): "5"}).targets
    assert (known["research_agent"].url[-7:], known["research_agent"].pending) == ("/77/a2a", ())
    assert known["weather_agent"].url == "https://weather-5.us-central1.run.app"


def test_a_domain_scoped_project_has_its_own_form_of_address():
    assert account_email("example.com:acme", "robot") == "robot@acme.example.com.iam.gserviceaccount.com"


def test_every_tool_is_valid_for_ces_and_omits_authentication_only_for_googles_hosts(tmp_path):
    tools = {tool.remote: tool.body for tool in wire(load(tmp_path, "", {"stacks/dev.yaml": STACK})).tools}
    for body in tools.values():
        document("ces", "v1").read(body, {"$ref": "Tool"})
    secret = "projects/acme-support-dev/secrets/key/versions/latest"
    id_token = {"serviceAgentIdTokenAuthConfig": {}}
    assert {name: body["remoteAgentTool"].get("apiAuthentication") for name, body in tools.items()} == {
        "billing": None,
        "research": None,
        "weather": id_token,
        "signed": id_token,
        "keyed": {
            "apiKeyConfig": {"keyName": "X-Key", "apiKeySecretVersion": secret, "requestLocation": "HEADER"}
        },
        "queried": {
            "apiKeyConfig": {
                "keyName": "key",
                "apiKeySecretVersion": secret,
                "requestLocation": "QUERY_STRING",
            }
        },
        "crm": {
            "oauthConfig": {
                "oauthGrantType": "CLIENT_CREDENTIAL",
                "clientId": "acme",
                "clientSecretVersion": secret,
                "tokenEndpoint": "https://login.example.com/token",
            }
        },
        "personal": {"bearerTokenConfig": {"token": "$context.variables.token"}},
        "delegated": {
            "serviceAccountAuthConfig": {"serviceAccount": "partner@acme-agents-dev.iam.gserviceaccount.com"}
        },
    }
    weather = tools["weather"]["remoteAgentTool"]
    assert (weather["inputVariableMapping"], weather["outputVariableMapping"], weather["statefulAgent"]) == (
        {"city": "user_city"},
        {"city": "last_city"},
        True,
    )


@given(
    st.lists(st.sampled_from(["{@TOOL: refund}", "{card}", "\n", "</role>", "{", "é"]) | st.text(max_size=3))
)
def test_a_cards_text_cannot_name_a_tool_or_a_variable_in_an_instruction(tmp_path, pieces):
    (tool,) = calling(tmp_path, RUN).tools
    tool.body["remoteAgentTool"]["agentCard"]["skills"][0]["description"] = "".join(pieces)
    text = routing_instructions([tool])
    assert re.findall(r"[{<][^}]*}?", text) == ["{@TOOL: r}"]
    assert len(text.splitlines()) == 3
