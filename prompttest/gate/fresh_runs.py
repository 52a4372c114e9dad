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
        self._runner, self._request_of = runner, request_of
        # The caller may narrow a case's checks before its first draw.
        self.cases = list(cases)
        self._series, self._budget, self._can_run_baseline = series, budget, can_run_baseline
        # All by case and version: how many runs were started and drawn, and the batches that hold them.
        self._started: Counter[tuple[int, Hashable]] = Counter()
        self._drawn: Counter[tuple[int, Hashable]] = Counter()
        self._batches: dict[tuple[int, Hashable], list[asyncio.Future[list[Run]]]] = defaultdict(list)

    def can_draw(self, version: Hashable) -> bool:
        return self._can_run_baseline or version != "baseline"

    async def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        self.start(draws)
        for draw in draws:
            self._drawn[draw.case, draw.version] = max(draw.runs, self._drawn[draw.case, draw.version])
        drawn = [await self._first_runs(draw) for draw in draws]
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

    async def runs_of(self, case: int, version: Hashable) -> list[Run]:
        """Gives the runs that were drawn. It waits for all that were started, since those are paid for."""
        runs = await self._first_runs(Draw(case, version, self._started[case, version]))
        return runs[: self._drawn[case, version]]

    async def _first_runs(self, draw: Draw) -> list[Run]:
        runs: list[Run] = []
        for future in self._batches.get((draw.case, draw.version), []):
            if len(runs) < draw.runs:
                runs += await future
        return runs[: draw.runs]

    def _batch(self, draw: Draw) -> Batch:
        start = self._started[draw.case, draw.version]
        return Batch(
            self.cases[draw.case],
            self._request_of(draw.case, draw.version),
            count=draw.runs - start,
            start=start,
            side="baseline" if draw.version == "baseline" else "candidate",
            series=self._series,
        )


def failed_checks(runs: Sequence[Run]) -> list[Checks]:
    return [frozenset(run.failures) for run in runs]
