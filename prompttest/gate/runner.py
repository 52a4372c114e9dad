"""Starts batches of runs and collects them. The gate, blame and coverage all run through here."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from prompttest.gate.one_run import Batch, CaseRunner
from prompttest.gate.progress import Progress
from prompttest.gate.runs import Run

if TYPE_CHECKING:
    from prompttest.gate.team_tests import TeamTestRunner

__all__ = ["Batch", "Runner"]

# Only so many runs are begun ahead, which keeps every server busy and the memory small.
RUNS_PER_CALL_IN_FLIGHT = 4
MIN_RUNS_UNDER_WAY = 256


@dataclass(slots=True)
class _Started:
    batch: Batch
    is_timed: bool
    # Filled in as the runs end.
    runs: list[Any]
    runs_left: int
    done: asyncio.Future[list[Run]]


class Runner:
    """A run that is asked for twice is called and judged once."""

    def __init__(
        self,
        cases: "CaseRunner | TeamTestRunner",
        start_task: Callable[..., object],
        concurrency: int,
        progress: Progress,
    ) -> None:
        self._cases, self._start_task, self._progress = cases, start_task, progress
        self._max_under_way = max(MIN_RUNS_UNDER_WAY, RUNS_PER_CALL_IN_FLIGHT * concurrency)
        # A waiting run is a batch, and an offset in it.
        self._waiting: deque[tuple[_Started, int]] = deque()
        self._under_way = 0

    async def run(self, batches: Sequence[Batch]) -> list[list[Run]]:
        """Gives the runs of each batch."""
        return [await runs for runs in self.start(batches)]

    def start(self, batches: Sequence[Batch]) -> list[asyncio.Future[list[Run]]]:
        """Starts the batches, and gives a future for each."""
        self._progress.add(sum(batch.count for batch in batches))
        timed = _timed_requests(batches)
        started = []
        for batch in batches:
            done = asyncio.get_running_loop().create_future()
            if not batch.count:
                done.set_result([])
            is_timed = batch.request.key in timed
            started.append(_Started(batch, is_timed, [None] * batch.count, batch.count, done))

        # Run by run, so that both versions and all cases meet the same minutes of the provider's day.
        for offset in range(max((batch.count for batch in batches), default=0)):
            self._waiting.extend((each, offset) for each in started if offset < each.batch.count)
        for _ in range(min(len(self._waiting), self._max_under_way - self._under_way)):
            self._under_way += 1
            self._start_task(self._run_waiting())
        return [each.done for each in started]

    async def _run_waiting(self) -> None:
        """Does one run after another, until none is waiting."""
        while self._waiting:
            started, offset = self._waiting.popleft()
            started.runs[offset] = await self._cases.run(started.batch, offset, started.is_timed)
            self._progress.advance()
            started.runs_left -= 1
            if not started.runs_left and not started.done.cancelled():
                started.done.set_result(started.runs)
        self._under_way -= 1


def _timed_requests(batches: Sequence[Batch]) -> set[str]:
    """By request and not by case, because cases that send the same one share its answers."""
    return {
        batch.request.key
        for batch in batches
        if any(check.evaluator.is_timed for check in batch.case.checks_and_scores)
    }
