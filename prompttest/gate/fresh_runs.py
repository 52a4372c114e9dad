"""Gives the sampling policies their runs: for follow-ups, blame and coverage alike."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from prompttest.gate.runner import Batch, Runner
from prompttest.gate.runs import Run
from prompttest.stats.sampling import CannotDraw, Checks, Draw
from prompttest.suite.types import AnyRequest, Case


class CallBudget:
    """The calls that may still be made."""

    def __init__(self, calls: int) -> None:
        self.left = calls

    def take(self, calls: int) -> bool:
        if calls > self.left:
            return False
        self.left -= calls
        return True


class FreshRuns:
    """A sampler that asks a model."""

    def __init__(
        self,
        runner: Runner,
        cases: Sequence[Case],
        request_of: Callable[[int, Hashable], AnyRequest],
        series: str,
        budget: CallBudget,
        can_run_baseline: bool = True,
    ) -> None:
        """Runs of another `series` are other calls, in the cache too."""
        self._runner, self._cases, self._request_of = runner, cases, request_of
        self._series, self._budget, self._can_run_baseline = series, budget, can_run_baseline
        # Both by case and version: how many runs were started, and the batches that they were started in.
        self._started: Counter[tuple[int, Hashable]] = Counter()
        self._batches: dict[tuple[int, Hashable], list[asyncio.Future[list[Run]]]] = defaultdict(list)

    def can_draw(self, version: Hashable) -> bool:
        return self._can_run_baseline or version != "baseline"

    async def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        self.start(draws)
        drawn = [await self.runs_of(draw.case, draw.version, draw.runs) for draw in draws]
        if any(run.passed is None for runs in drawn for run in runs):
            raise CannotDraw("incomplete")
        return [failed_checks(runs) for runs in drawn]

    def start(self, draws: Sequence[Draw]) -> None:
        """Starts the runs that the draws still lack, without waiting. Raises CannotDraw."""
        lacking = [draw for draw in draws if draw.runs > self._started[draw.case, draw.version]]
        batches = [self._batch(draw) for draw in lacking]
        if not self._budget.take(sum(batch.count * batch.case.calls_per_run for batch in batches)):
            raise CannotDraw("unexamined")
        for draw, future in zip(lacking, self._runner.start(batches), strict=True):
            self._started[draw.case, draw.version] = draw.runs
            self._batches[draw.case, draw.version].append(future)

    async def runs_of(self, case: int, version: Hashable, count: int | None = None) -> list[Run]:
        """Waits for so many of the runs that were started, or for all of them."""
        runs: list[Run] = []
        for future in self._batches.get((case, version), []):
            if count is None or len(runs) < count:
                runs += await future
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
