"""What the two ways of running an application share: as a command, and as a function."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from prompttest.models.calls import MissingAnswerError
from prompttest.models.types import Model
from prompttest.models.user_code import UserCode
from prompttest.targets.recorder.addresses import Upstream
from prompttest.targets.recorder.recording import Recording
from prompttest.targets.recorder.server import Channel, Handler, RecorderServer
from prompttest.targets.target import Resources


class DisturbedError(Exception):
    """The attempt says nothing, because of other runs in the same process."""


@dataclass(frozen=True)
class Outcome:
    value: Any
    seconds: float
    # The files that the application has read. None where we cannot see that.
    opened_files: frozenset[str] | None = None


@dataclass(frozen=True)
class Launch:
    """All that it takes to start one version of an application."""

    model: Model
    code: UserCode
    resources: Resources
    server: RecorderServer
    upstreams: Mapping[str, Upstream]

    def open_channel(self, handler: Handler) -> tuple[Channel | None, dict[str, str]]:
        """Gives a process's way to the recorder, and the variables that lead there."""
        if not self.model.record:
            return None, {}
        channel = self.server.open(self.upstreams, handler)
        return channel, channel.variables(self.resources.settings.env)


async def finishes_in_time(work: "asyncio.Future[Any]", recording: Recording, seconds: float) -> bool:
    """Waits for the work. Time in recorded calls does not count. Raises MissingAnswerError."""
    # Whoever stops waiting has another error to report.
    work.add_done_callback(lambda done: done.cancelled() or done.exception())
    recording.start_clock()
    while not work.done():
        if recording.missing.done():
            raise MissingAnswerError(recording.missing.result())
        seconds_left = seconds - recording.own_seconds - recording.other_route_seconds
        if seconds_left <= 0:
            return False
        await asyncio.wait(
            [work, recording.missing], timeout=max(seconds_left, 0.01), return_when="FIRST_COMPLETED"
        )
    return True
