import os
from pathlib import Path

import pytest

from tests.support.fake_github import FakeGitHub
from tests.support.hub import Hub
from tests.support.model import FakeModel, by_rates
from tests.support.project import OLD_PROMPT, SUITE, Project, cases, suite_text


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server


@pytest.fixture
def project(tmp_path, model):
    return Project(tmp_path, model.env)


@pytest.fixture
def github(project, monkeypatch):
    with FakeGitHub(project.root) as server:
        server.waits = []
        monkeypatch.setattr("prompttest.github.http.sleep", server.waits.append)
        yield server


@pytest.fixture
def hub(project, github, model):
    """Main holds a suite of the cases a and b. NEW_PROMPT breaks case a."""
    model.script = by_rates({"a": (5, 0)})
    project.commit({"prompt.md": OLD_PROMPT, SUITE: suite_text(cases("a", "b"))})
    return Hub(project, github, model)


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
