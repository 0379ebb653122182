import pytest

from tests.console import revoke_default_editor
from tests.wired import wired


@pytest.fixture
def google(tmp_path):
    with wired(tmp_path) as google:
        revoke_default_editor(google)
        yield google
