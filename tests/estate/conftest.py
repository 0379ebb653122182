import pytest

from tests.wired import wired


@pytest.fixture
def google(tmp_path):
    """A healthy stack with every kind of remote."""
    with wired(tmp_path) as emulated:
        yield emulated
