"""Reaches an agent that a stack has registered, through ADK and Agent Registry."""

import asyncio
import sys
from collections.abc import Callable

import google.auth.transport.requests
import google.oauth2.id_token
import httpx
from google.adk.integrations.agent_registry import AgentRegistry
from google.adk.runners import InMemoryRunner
from google.genai import types


def id_token(audience: str) -> str:
    """A private Cloud Run service admits the caller's ID token. ADK sends none by itself."""
    return str(google.oauth2.id_token.fetch_id_token(google.auth.transport.requests.Request(), audience))


async def ask(
    registry: AgentRegistry,
    name: str,
    text: str,
    token_for: Callable[[str], str] = id_token,
    transport: httpx.AsyncBaseTransport | None = None,
) -> str:
    """`name` is the remote's key in the stack, which is its display name in the registry."""
    pages = [registry.list_agents()]
    while token := pages[-1].get("nextPageToken"):
        pages.append(registry.list_agents(page_token=token))
    (entry,) = (each for page in pages for each in page.get("agents", ()) if each["displayName"] == name)

    def sign(request: httpx.Request) -> httpx.Request:
        request.headers["Authorization"] = f"Bearer {token_for(f'https://{request.url.host}')}"
        return request

    async with httpx.AsyncClient(auth=sign, timeout=60, transport=transport) as http:
        runner = InMemoryRunner(registry.get_remote_a2a_agent(entry["name"], httpx_client=http))
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="me")
        message = types.Content(role="user", parts=[types.Part(text=text)])
        said = []
        async for event in runner.run_async(user_id="me", session_id=session.id, new_message=message):
            if event.error_message:
                raise RuntimeError(event.error_message)
            said += [part.text or "" for part in (event.content and event.content.parts) or ()]
    return "".join(said)


if __name__ == "__main__":
    project, agent, question = sys.argv[1:]
    print(asyncio.run(ask(AgentRegistry(project_id=project, location="global"), agent, question)))
