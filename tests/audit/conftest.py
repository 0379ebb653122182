import pytest

from tests.wired import wired


@pytest.fixture
def google(tmp_path):
    with wired(tmp_path) as google:
        yield google
