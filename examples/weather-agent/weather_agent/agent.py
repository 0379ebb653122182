"""The ADK agent."""

import os

from google.adk.agents import Agent
from google.adk.models import BaseLlm, Gemini

from weather_agent.scripted import ScriptedModel
from weather_agent.tools import end_conversation, get_current_time, get_weather

DESCRIPTION = "Tells the weather and the local time in a city."

# ADK fills {city?} from the session's state, where the executor puts the caller's variable.
_INSTRUCTION = """\
Answer questions about the weather and the local time with your tools.
If the question names no city, use the caller's. If there is none, ask.
Caller's city: {city?}
"""


def _model() -> BaseLlm:
    name = os.environ.get("WEATHER_MODEL", "gemini-3.5-flash")
    if name == "scripted":
        return ScriptedModel()
    # Not GOOGLE_CLOUD_LOCATION: Agent Engine sets that to its own region, which may not serve the model.
    location = os.environ.get("WEATHER_MODEL_LOCATION", "global")
    return Gemini(model=name, client_kwargs={"enterprise": True, "location": location})


def build_agent() -> Agent:
    return Agent(
        name="weather_agent",
        description=DESCRIPTION,
        model=_model(),
        instruction=_INSTRUCTION,
        tools=[get_weather, get_current_time, end_conversation],
    )
