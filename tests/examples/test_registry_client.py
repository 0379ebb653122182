"""examples/registry-client, with the real ADK, against the sandbox's registry and Cloud Run."""

import asyncio
import runpy

import httpx
import pytest
from google.adk.integrations.agent_registry import agent_registry
from google.oauth2.credentials import Credentials

from cxwire.sandbox.services.tokens import id_token
from tests.harness import REPOSITORY
from tests.wired import wired

DESK = "front-desk@acme-support-dev.iam.gserviceaccount.com"
ask = runpy.run_path(str(REPOSITORY / "examples/registry-client/client.py"))["ask"]


@pytest.mark.filterwarnings("ignore::UserWarning")  # ADK calls its A2A support experimental
def test_adk_finds_the_registered_card_and_only_a_declared_caller_gets_an_answer(tmp_path, monkeypatch):
    with wired(tmp_path) as google:

        class IntoTheSandbox(httpx.AsyncHTTPTransport):
            async def handle_async_request(self, request):
                request.url = httpx.URL(f"{google.endpoint}/{request.url.host}{request.url.path}")
                return await super().handle_async_request(request)

        google.cloud.enable("acme-support-dev", "agentregistry.googleapis.com")
        spec = {"type": "A2A_AGENT_CARD", "content": google.wiring.targets["weather"].a2a_card()}
        services = "agentregistry.googleapis.com/v1/projects/acme-support-dev/locations/global/services"
        google.call("POST", services, {"displayName": "weather", "agentSpec": spec}, serviceId="weather")
        monkeypatch.setattr("google.auth.default", lambda **_: (Credentials("owner"), None))
        monkeypatch.setattr(
            agent_registry, "AGENT_REGISTRY_BASE_URL", f"{google.endpoint}/agentregistry.googleapis.com/v1"
        )
        registry = agent_registry.AgentRegistry(project_id="acme-support-dev", location="global")

        def asked_by(account):
            return asyncio.run(
                ask(registry, "weather", "Rain?", lambda url: id_token(account, url), IntoTheSandbox())
            )

        assert "[Stand-in for weather" in asked_by(DESK)
        with pytest.raises(RuntimeError, match="403"):
            asked_by(DESK.replace("front-desk", "outsider"))
