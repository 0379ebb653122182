import asyncio
import json
import re
from pathlib import Path

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_message_text, new_text_message
from a2a.types import Role, SendMessageRequest
from starlette.applications import Starlette

from cxwire.cloud.a2a import Client, Destination
from tests.servers import serving
from tests.wired import cxwire, wired

EXAMPLE = Path(__file__).parents[2] / "examples" / "weather-agent"


@pytest.fixture(scope="module", autouse=True)
def scripted_example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        patch.setenv("WEATHER_MODEL", "scripted")
        yield


@pytest.fixture(scope="module")
def url(scripted_example):
    from weather_agent.server import build_app

    with serving(build_app("https://weather-1.us-central1.run.app")) as url:
        yield url


@pytest.fixture
def client(url):
    return Client(Destination(url=url))


def test_the_card_advertises_the_public_url_and_the_two_skills(client):
    card = client.card()
    assert card["supportedInterfaces"] == [
        {
            "url": "https://weather-1.us-central1.run.app",
            "protocolBinding": "HTTP+JSON",
            "protocolVersion": "1.0",
        }
    ]
    assert [skill["id"] for skill in card["skills"]] == ["get_weather", "get_current_time"]


def test_the_city_variable_comes_in_and_the_forecast_goes_out(client):
    reply = client.send("How is the weather?", variables={"city": "madrid"})
    assert reply.text == "The sample forecast for Madrid is sunny, 27 °C. (Scripted model.)"
    assert (reply.variables, reply.closed) == ({"forecast": "sunny, 27 °C"}, False)


def test_a_city_in_the_question_wins_over_the_variable(client):
    reply = client.send("What time is it in Tokyo?", variables={"city": "Paris"})
    assert re.match(r"It is \d\d:\d\d JST in Tokyo", reply.text)
    assert reply.variables == {}


def test_a_context_remembers_the_city_until_goodbye_closes_it(client):
    context = client.send("Weather?", variables={"city": "Paris"}).context_id
    assert "Paris" in client.send("And the time?", context_id=context).text
    assert client.send("Goodbye", context_id=context).closed
    assert client.send("Weather?", context_id=context).text.startswith("Which city?")


def test_other_variables_do_not_reach_the_session(client):
    reply = client.send("Weather in Paris?", variables={"closed": True, "forecast": "frogs"})
    assert (reply.variables, reply.closed) == ({"forecast": "cloudy, 18 °C"}, False)


def test_an_app_delegates_to_it_with_its_mapped_variable(url, tmp_path):
    with wired(tmp_path, served={"weather": url}):
        result = cxwire("call", "support", "Ask weather", "-s", "dev", "--var", "user_city=Paris")
    assert "weather answered: The sample forecast for Paris" in result.stdout


def test_a_malformed_context_is_a_bad_request(url):
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
    body = {"message": message | {"metadata": {"gecx_a2a_agent_context": json.dumps([1])}}}
    assert httpx.post(f"{url}/message:send", json=body, headers={"A2A-Version": "1.0"}).status_code == 400


def test_the_sdks_own_client_is_answered_under_the_public_urls_path():
    from weather_agent.card import build_card
    from weather_agent.server import build_app

    async def ask(url):
        config = ClientConfig(streaming=False, supported_protocol_bindings=["HTTP+JSON"])
        request = SendMessageRequest(message=new_text_message("Weather in London?", role=Role.ROLE_USER))
        async with await create_client(build_card(url), config) as client:
            return [get_message_text(event.message) async for event in client.send_message(request)]

    with serving(build_app("https://example.com/agents/weather")) as url:
        assert "light rain" in asyncio.run(ask(f"{url}/agents/weather"))[0]


def test_gemini_is_asked_on_vertex_ai_where_it_is_served_whatever_the_hosts_region(monkeypatch, hosted):
    from weather_agent.agent import build_agent

    monkeypatch.delenv("WEATHER_MODEL")
    assert hosted(build_agent().model) == ("gemini-3.5-flash", "https://aiplatform.googleapis.com/")
    monkeypatch.setenv("WEATHER_MODEL_LOCATION", "europe-west4")
    assert hosted(build_agent().model)[1] == "https://europe-west4-aiplatform.googleapis.com/"


def test_googles_agent_engine_template_serves_it(hosted):
    from weather_agent.agent_engine import agent

    agent.set_up()
    with serving(Starlette(routes=agent.rest_routes)) as url:
        assert "windy" in Client(Destination(url=f"{url}/a2a")).send("Weather in New York?").text
    assert agent.agent_card.supported_interfaces[0].url.startswith("https://us-central1-aiplatform.")
