"""An ADK agent that knows nothing of A2A. Put your own in its place."""

from google.adk.agents import Agent
from google.adk.models import Gemini


def count_words(text: str) -> dict[str, int]:
    """Counts the words in a text."""
    return {"words": len(text.split())}


root_agent = Agent(
    name="editor",
    description="Shortens a text to a given number of words.",
    # Agent Engine sets the location to its own region, where this model is not served.
    model=Gemini(model="gemini-3.5-flash", client_kwargs={"enterprise": True, "location": "global"}),
    instruction="Shorten the text as asked. Check its length with your tool before you answer.",
    tools=[count_words],
)
