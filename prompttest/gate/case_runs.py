"""All that is run for one case: its first runs, and the fresh ones that the sampling policies draw."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from prompttest.gate.comparison import Pair
from prompttest.gate.runner import Batch, Runner
from prompttest.gate.runs import Run
from prompttest.models.calls import Side
from prompttest.stats.sampling import CannotDraw, CaseSample, Checks, Draw
from prompttest.stats.suspects import Evidence
from prompttest.suite.application import ApplicationRequest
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
        baseline_side: Side = "baseline",
    ) -> None:
        """Runs of another `series` are other calls, in the cache too."""
        self._baseline_side = baseline_side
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
        return [failed_checks(runs) for runs in await self.draw_runs(draws)]

    async def draw_runs(self, draws: Sequence[Draw]) -> list[list[Run]]:
        self.start(draws)
        for draw in draws:
            self._drawn[draw.case, draw.version] = max(draw.runs, self._drawn[draw.case, draw.version])
        drawn = [await self._wait_for(draw) for draw in draws]
        if any(run.passed is None for runs in drawn for run in runs):
            raise CannotDraw("incomplete")
        return drawn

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
        runs = await self._wait_for(Draw(case, version, self._started[case, version]))
        return runs[: self._drawn[case, version]]

    async def _wait_for(self, draw: Draw) -> list[Run]:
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
            side=self._baseline_side if draw.version == "baseline" else "candidate",
            series=self._series,
        )


def failed_checks(runs: Sequence[Run]) -> list[Checks]:
    return [frozenset(run.failures) for run in runs]


@dataclass
class VersionRuns:
    first: list[Run]
    fresh: list[Run] = field(default_factory=list)

    @property
    def all(self) -> list[Run]:
        return [*self.first, *self.fresh]


@dataclass
class CaseRuns:
    pair: Pair
    # None where the baseline cannot run this case.
    baseline: VersionRuns | None
    candidate: VersionRuns
    group: str | None = None
    # What the follow-up showed, if the case had one.
    evidence: Evidence | None = None
    # Its id is under `known_failures`.
    is_listed: bool = False
    # It fails on both versions, and `known_failures` is a share that has room for all such cases.
    is_within_share: bool = False

    @property
    def is_covered(self) -> bool:
        """Whether `known_failures` allows it to fail on both versions."""
        return self.is_listed or self.is_within_share

    @property
    def case(self) -> Case:
        return self.pair.case

    @property
    def first_runs(self) -> list[Run]:
        return [*(self.baseline.first if self.baseline else []), *self.candidate.first]

    @property
    def is_complete(self) -> bool:
        """Whether every first run could be scored."""
        return all(run.passed is not None for run in self.first_runs)

    @property
    def shares_failures(self) -> bool:
        """Whether this is an application that failed only on answers that its baseline got too."""
        if not self.baseline or not isinstance(self.pair.baseline, ApplicationRequest):
            return False
        runs = zip(self.baseline.first, self.candidate.first, strict=True)
        return all(after.passed or _is_same_answer(before, after) for before, after in runs)

    def case_to_follow_up(self) -> Case:
        """The case without its judged checks, where only others failed. That spares the judge's calls."""
        case = self.case
        failed = {name for run in self.first_runs for name in run.failures}
        unjudged = tuple(check for check in case.checks if not check.evaluator.criteria)
        if case.critical or all(run.passed for run in self.candidate.first):
            return case
        return replace(case, checks=unjudged) if failed <= {check.name for check in unjudged} else case

    def sample(self) -> CaseSample | None:
        """The first runs as the statistics take them. None where there is nothing to compare."""
        if not self.baseline or not self.is_complete:
            return None
        checks = {check.name: check.kind for check in self.case.checks}
        baseline = failed_checks(self.baseline.first)
        # A record does not name the checks of a held-out case, and a check may have been renamed since.
        names_failures = all(
            run.passed or (run.failures and run.failures.keys() <= checks.keys())
            for run in self.baseline.first
        )
        if not names_failures:
            baseline = [frozenset(() if run.passed else checks) for run in self.baseline.first]
        return CaseSample(
            checks,
            baseline,
            failed_checks(self.candidate.first),
            request=self.pair.key_of(self.pair.candidate),
            critical=self.case.critical,
            group=self.group,
            names_failures=names_failures,
            is_shared=self.pair.is_shared,
            baseline_request=self.pair.baseline and self.pair.key_of(self.pair.baseline),
            is_listed=self.is_listed,
            shares_failures=self.shares_failures,
        )


def _is_same_answer(before: Run, after: Run) -> bool:
    """An application's versions share the model's answer in a run where they send the same requests."""
    sent = [run.application.sent if run.application else frozenset() for run in (before, after)]
    return (
        sent[0] == sent[1] and before.text == after.text and before.failures.keys() == after.failures.keys()
    )
