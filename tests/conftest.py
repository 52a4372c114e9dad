import os
from pathlib import Path

import pytest

from tests.support.model import FakeModel
from tests.support.project import Project


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def project(tmp_path, model):
    return Project(tmp_path, model.env)


@pytest.fixture
def no_waiting(monkeypatch):
    """Retries come at once. It reaches only commands that run in this process."""
    monkeypatch.setattr("prompttest.models.lane.FIRST_WAIT_SECONDS", 0.0005)


@pytest.fixture(scope="session")
def shared():
    """Other people's data, which is not part of this repository."""
    if not os.environ.get("PROMPTTEST_SHARED"):
        pytest.skip("PROMPTTEST_SHARED is not set")
    return Path(os.environ["PROMPTTEST_SHARED"]).resolve()


def assert_current(path, text):
    """`make golden` rewrites the file instead."""
    if os.environ.get("UPDATE_GOLDEN"):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
    assert path.read_text(encoding="utf-8") == text, f"{path.name} is out of date; run make golden"
