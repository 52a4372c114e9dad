"""Gives the sampling policies their runs: for follow-ups, blame and coverage alike."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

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
        # Both by case and version.
        self._paid_for: Counter[tuple[int, Hashable]] = Counter()
        self._runs: dict[tuple[int, Hashable], list[Run]] = {}

    def can_draw(self, version: Hashable) -> bool:
        return self._can_run_baseline or version != "baseline"

    def runs_of(self, case: int, version: Hashable) -> list[Run]:
        return self._runs.get((case, version), [])

    def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        batches = self._batches(draws)
        for draw, batch, runs in zip(draws, batches, self._runner.run(batches), strict=True):
            with self._lock:
                # Another policy may have drawn some of the same runs meanwhile.
                known = self._runs.setdefault((draw.case, draw.version), [])
                known += runs[len(known) - batch.start :]
        drawn = [self.runs_of(draw.case, draw.version)[: draw.runs] for draw in draws]
        if any(run.passed is None for runs in drawn for run in runs):
            raise CannotDraw("incomplete")
        return [failed_checks(runs) for runs in drawn]

    def _batches(self, draws: Sequence[Draw]) -> list[Batch]:
        """What the draws still lack. Takes their calls out of the budget."""
        with self._lock:
            calls = sum(
                max(0, draw.runs - self._paid_for[draw.case, draw.version])
                * self._cases[draw.case].calls_per_run
                for draw in draws
            )
            if not self._budget.take(calls):
                raise CannotDraw("unexamined")
            self._paid_for |= Counter({(draw.case, draw.version): draw.runs for draw in draws})
            return [self._batch(draw) for draw in draws]

    def _batch(self, draw: Draw) -> Batch:
        start = len(self.runs_of(draw.case, draw.version))
        return Batch(
            self._cases[draw.case],
            self._request_of(draw.case, draw.version),
            count=max(0, draw.runs - start),
            start=start,
            side="baseline" if draw.version == "baseline" else "candidate",
            series=self._series,
        )


def failed_checks(runs: Sequence[Run]) -> list[Checks]:
    return [frozenset(run.failures) for run in runs]
