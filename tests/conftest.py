import asyncio
import os
from dataclasses import replace
from pathlib import Path

import pytest

from prompttest.core.retries import system_clock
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
def set_clock(monkeypatch):
    """Replaces parts of the clock that `Settings` gets by default, for commands that run in this process."""

    def set_parts(**parts):
        async def sleep_at_once(seconds):
            parts["sleep"](seconds)
            await asyncio.sleep(0)

        if "sleep" in parts:
            parts["async_sleep"] = sleep_at_once
        clock = replace(system_clock(), **parts)
        monkeypatch.setattr("prompttest.core.retries.system_clock", lambda: clock)

    return set_parts


@pytest.fixture
def no_waiting(set_clock):
    """Calls to a model are retried almost at once."""
    set_clock(async_sleep=lambda seconds: asyncio.sleep(seconds / 500))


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
