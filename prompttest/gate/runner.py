"""Starts batches of runs and collects them. The gate, blame and coverage all run through here."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from prompttest.gate.progress import Progress
from prompttest.gate.runs import Run
from prompttest.models.calls import Call, Side
from prompttest.models.types import Request
from prompttest.suite.types import Case

# These load asyncio, which a command that makes no call can do without.
if TYPE_CHECKING:
    from prompttest.core.event_loop import EventLoop
    from prompttest.gate.one_run import CaseRunner

# Only so many runs are begun ahead, which keeps every server busy and the memory small.
RUNS_PER_CALL_IN_FLIGHT = 4
MIN_RUNS_UNDER_WAY = 256


@dataclass(frozen=True, slots=True)
class Batch:
    """Several runs of one request."""

    case: Case
    request: Request
    count: int
    start: int = 0
    side: Side = "candidate"
    # First runs have none, so they serve every comparison. Any other series is fresh for its own purpose.
    series: str = ""
    # False asks for answers that are measured in this run. They are still written to the cache.
    read_cache: bool = True

    def first_call(self, offset: int, latency_limit_seconds: float | None) -> Call:
        return Call(
            self.request,
            f"{self.series}#{self.start + offset}",
            self.side,
            latency_limit_seconds=latency_limit_seconds,
            read_cache=self.read_cache,
        )


@dataclass(slots=True)
class _Promise:
    """A future that gets `value` once so many more runs are in."""

    future: Future[Any]
    value: Any
    runs_left: int


@dataclass(slots=True)
class _Started:
    batch: Batch
    # Filled in as the runs end.
    runs: list[Any]
    promise: _Promise
    latency_limit_seconds: float | None = None


class Runner:
    """Safe to use from several threads. A run that is asked for twice is called and judged once.

    The futures' callbacks run on the event loop: they may start more runs, but must not wait for any.
    """

    def __init__(self, cases: "CaseRunner", loop: "EventLoop", concurrency: int, progress: Progress) -> None:
        self._cases, self._loop, self._progress = cases, loop, progress
        self._max_under_way = max(MIN_RUNS_UNDER_WAY, RUNS_PER_CALL_IN_FLIGHT * concurrency)
        # Only the event loop touches these two. A waiting run is a batch, and an offset in it.
        self._waiting: deque[tuple[_Started, int]] = deque()
        self._under_way = 0

    def run(self, batches: Sequence[Batch]) -> list[list[Run]]:
        """Waits for the runs of each batch."""
        return self.start(batches).result()

    def start(self, batches: Sequence[Batch]) -> Future[list[list[Run]]]:
        """Starts the batches, and gives one future for the runs of them all."""
        rows = [[None] * batch.count for batch in batches]
        promise = self._promise(rows, sum(batch.count for batch in batches))
        self._submit([_Started(batch, row, promise) for batch, row in zip(batches, rows, strict=True)])
        return promise.future

    def start_each(self, batches: Sequence[Batch]) -> list[Future[list[Run]]]:
        """Starts the batches in the same order as `start`, and gives a future for each."""
        started = []
        for batch in batches:
            row = [None] * batch.count
            started.append(_Started(batch, row, self._promise(row, batch.count)))
        self._submit(started)
        return [each.promise.future for each in started]

    def take_outdated(self) -> bool:
        """Whether a cached answer that was used has since turned out to be another served model's.

        It says so once. The same batches then give fresh answers in the place of those.
        """
        return self._cases.take_outdated()

    def _promise(self, value: Any, runs: int) -> _Promise:
        promise = _Promise(self._loop.new_future(), value, runs)
        if not runs:
            self._loop.resolve(promise.future, value)
        return promise

    def _submit(self, started: list[_Started]) -> None:
        self._progress.add(sum(each.batch.count for each in started))
        limits = _latency_limits([each.batch for each in started])
        for each in started:
            each.latency_limit_seconds = limits.get(each.batch.request.key)
        self._loop.call_soon(self._enqueue, started)

    def _enqueue(self, started: list[_Started]) -> None:
        # Run by run, so that both versions and all cases meet the same minutes of the provider's day.
        for offset in range(max((each.batch.count for each in started), default=0)):
            self._waiting.extend((each, offset) for each in started if offset < each.batch.count)
        for _ in range(min(len(self._waiting), self._max_under_way - self._under_way)):
            self._under_way += 1
            self._loop.spawn(self._run_waiting())

    async def _run_waiting(self) -> None:
        """Does one run after another, until none is waiting."""
        while self._waiting:
            started, offset = self._waiting.popleft()
            batch, promise = started.batch, started.promise
            first_call = batch.first_call(offset, started.latency_limit_seconds)
            started.runs[offset] = await self._cases.run(batch.case, first_call)
            self._progress.advance()
            promise.runs_left -= 1
            if not promise.runs_left:
                self._loop.resolve(promise.future, promise.value)
        self._under_way -= 1


def _latency_limits(batches: Sequence[Batch]) -> dict[str, float]:
    """The strictest limit for each request, because cases that send the same one share its answers."""
    limits: dict[str, float] = {}
    for batch in batches:
        for check in batch.case.checks:
            limit = check.evaluator.latency_limit_seconds
            if limit:
                limits[batch.request.key] = min(limit, limits.get(batch.request.key, limit))
    return limits
