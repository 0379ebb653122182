import contextlib

import pytest
from starlette.applications import Starlette
from starlette.routing import Route

from tests.bridge.running import AGENTS, agent, python_with
from tests.bridge.world import World
from tests.servers import serving


@pytest.fixture(scope="session")
def agents(tmp_path_factory):
    """The URL of each real server."""
    old = python_with(AGENTS / "requirements-0.3.txt", tmp_path_factory.mktemp("a2a-sdk-0.3"))
    with contextlib.ExitStack() as running:
        yield {
            "sdk_1": running.enter_context(agent("sdk_1")),
            "sdk_0_3": running.enter_context(agent("sdk_0_3", old)),
            "adk": running.enter_context(agent("adk")),
        }


@pytest.fixture
def world():
    world = World()
    routes = [Route("/{path:path}", world.answer, methods=["GET", "POST"])]
    with serving(Starlette(routes=routes)) as world.endpoint:
        yield world
