"""Gives the sampling policies their runs: for follow-ups, blame and coverage alike."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, wait

from prompttest.gate.runner import Batch, Runner
from prompttest.gate.runs import Run
from prompttest.models.types import Request
from prompttest.stats.sampling import CannotDraw, Checks, Draw
from prompttest.suite.types import Case


class CallBudget:
    """The calls that may still be made. Safe to use from several threads."""

    def __init__(self, calls: int) -> None:
        self.left = calls
        self._lock = threading.Lock()

    def take(self, calls: int) -> bool:
        with self._lock:
            if calls > self.left:
                return False
            self.left -= calls
            return True


class FreshRuns:
    """A sampler that asks a model. Safe to use from several threads."""

    def __init__(
        self,
        runner: Runner,
        cases: Sequence[Case],
        request_of: Callable[[int, Hashable], Request],
        series: str,
        budget: CallBudget,
        can_run_baseline: bool = True,
    ) -> None:
        """Runs of another `series` are other calls, in the cache too."""
        self._runner, self._cases, self._request_of = runner, cases, request_of
        self._series, self._budget, self._can_run_baseline = series, budget, can_run_baseline
        self._lock = threading.Lock()
        # Both by case and version: how many runs were started, and the batches that they were started in.
        self._started: Counter[tuple[int, Hashable]] = Counter()
        self._batches: dict[tuple[int, Hashable], list[Future[list[Run]]]] = defaultdict(list)

    def can_draw(self, version: Hashable) -> bool:
        return self._can_run_baseline or version != "baseline"

    def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        # One wait for all of them: waking this thread for each case would hold the event loop up.
        wait(self.start(draws))
        drawn = [self.runs_of(draw.case, draw.version, draw.runs) for draw in draws]
        if any(run.passed is None for runs in drawn for run in runs):
            raise CannotDraw("incomplete")
        return [failed_checks(runs) for runs in drawn]

    def start(self, draws: Sequence[Draw]) -> list[Future[list[Run]]]:
        """Starts the runs that the draws still lack, without waiting. Raises CannotDraw."""
        with self._lock:
            lacking = [draw for draw in draws if draw.runs > self._started[draw.case, draw.version]]
            batches = [self._batch(draw) for draw in lacking]
            if not self._budget.take(sum(batch.count * batch.case.calls_per_run for batch in batches)):
                raise CannotDraw("unexamined")
            futures = self._runner.start_each(batches)
            for draw, future in zip(lacking, futures, strict=True):
                self._started[draw.case, draw.version] = draw.runs
                self._batches[draw.case, draw.version].append(future)
            return futures

    def runs_of(self, case: int, version: Hashable, count: int | None = None) -> list[Run]:
        """Waits for so many of the runs that were started, or for all of them."""
        runs: list[Run] = []
        for future in self._batches.get((case, version), []):
            if count is None or len(runs) < count:
                runs += future.result()
        return runs[:count]

    def _batch(self, draw: Draw) -> Batch:
        start = self._started[draw.case, draw.version]
        return Batch(
            self._cases[draw.case],
            self._request_of(draw.case, draw.version),
            count=draw.runs - start,
            start=start,
            side="baseline" if draw.version == "baseline" else "candidate",
            series=self._series,
        )


def failed_checks(runs: Sequence[Run]) -> list[Checks]:
    return [frozenset(run.failures) for run in runs]
