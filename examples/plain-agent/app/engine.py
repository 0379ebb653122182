"""The Agent Engine entry point: ADK's own A2A executor in Vertex's template."""

from pathlib import Path

from a2a.types import AgentCard
from google.adk.a2a.executor.a2a_agent_executor import A2aAgentExecutor
from google.adk.runners import InMemoryRunner
from google.protobuf import json_format
from vertexai.agent_engines.templates.a2a import A2aAgent

from app.agent import root_agent

# The template fills in the engine's own URL when it starts.
agent = A2aAgent(
    agent_card=json_format.Parse(Path(__file__).with_name("card.json").read_text("utf-8"), AgentCard()),
    agent_executor_builder=lambda: A2aAgentExecutor(runner=InMemoryRunner(root_agent)),
)
