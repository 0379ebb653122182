import json
import re
import shutil

import pytest
from google.adk.models import BaseLlm, LlmResponse
from google.genai.types import Content, Part
from starlette.applications import Starlette

from cxwire.cloud.a2a import Client, Destination
from tests.harness import REPOSITORY, lay_out
from tests.servers import serving
from tests.wired import cxwire

EXAMPLE = REPOSITORY / "examples" / "plain-agent"


class Counting(BaseLlm):
    """Has the agent's tool count the question, and says the result."""

    model: str = "counting"

    async def generate_content_async(self, llm_request, stream=False):
        latest = llm_request.contents[-1].parts[0]
        if latest.function_response:
            part = Part(text=f"{latest.function_response.response['words']} words")
        else:
            part = Part.from_function_call(name="count_words", args={"text": latest.text})
        yield LlmResponse(content=Content(role="model", parts=[part]))


@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
def test_adks_own_executor_answers_through_googles_template(hosted, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    from app.engine import agent, root_agent

    assert hosted(root_agent.model) == ("gemini-3.5-flash", "https://aiplatform.googleapis.com/")
    monkeypatch.setattr(root_agent, "model", Counting())
    agent.set_up()
    with serving(Starlette(routes=agent.rest_routes)) as url:
        assert Client(Destination(url=f"{url}/a2a")).send("One two three").text == "3 words"


def test_the_readmes_stack_hosts_it_and_passes_the_policy(tmp_path, monkeypatch):
    stack = re.search(r"```yaml\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL)[1]
    lay_out(tmp_path, {"stacks/dev.yaml": stack})
    shutil.copytree(EXAMPLE, tmp_path / "examples/plain-agent")
    monkeypatch.chdir(tmp_path)
    card = json.loads(cxwire("plan", "-s", "dev", "--format", "json").stdout)["cards"]["editor"]
    assert "/reasoningEngines/" in card["supportedInterfaces"][0]["url"]
    cxwire("check")
