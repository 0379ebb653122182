import pytest

from tests.lifecycle.world import world_at


@pytest.fixture
def world(tmp_path):
    with world_at(tmp_path) as opened:
        yield opened
