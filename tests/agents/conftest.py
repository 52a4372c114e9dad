import pytest

from tests.support.project import Project
from tests.support.providers_fake import FakeProviders


@pytest.fixture
def fake():
    with FakeProviders() as server:
        yield server
        assert not server.refusals


@pytest.fixture
def shop(tmp_path, fake):
    return Project(tmp_path, fake.env)
