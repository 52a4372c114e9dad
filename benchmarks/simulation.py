"""Simulated suites, put through the product's own decision code."""

import json
import math
import os
import random
import sys
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from prompttest.stats import suspects
from prompttest.stats.decision import SuiteDecision, decide
from prompttest.stats.known_failures import KnownFailuresDecision
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CannotDraw, CaseSample

# By name: how many cases passed 0, 1, ... of their samples.
Histograms = dict[str, list[int]]
# The pass rate of each of a case's checks, by the check's name.
Rates = dict[str, float]
RULE = Rule()


def read_histograms(path: Path | None) -> Histograms:
    if path is None and "PROMPTTEST_SHARED" not in os.environ:
        sys.exit("Name a file of pass rates with --rates, or set PROMPTTEST_SHARED.")
    return json.loads(
        (path or Path(os.environ["PROMPTTEST_SHARED"], "data/pass-rates/gpt-4.json")).read_bytes()
    )


def finish(work):
    """Runs a coroutine that never waits. An event loop would take longer than the trial."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("a simulation must not wait")


def draw_rates(histogram: list[int], cases: int, chance: random.Random) -> list[float]:
    return chance.choices(
        [passes / (len(histogram) - 1) for passes in range(len(histogram))], histogram, k=cases
    )


def simulate_runs(rates: Rates, runs: int, chance: random.Random) -> list[frozenset[str]]:
    outcomes, weights = _outcomes(tuple(rates.items()))
    return outcomes * runs if len(outcomes) == 1 else chance.choices(outcomes, cum_weights=weights, k=runs)


@lru_cache(maxsize=10_000)
def _outcomes(rates: tuple[tuple[str, float], ...]) -> tuple[list[frozenset[str]], list[float]]:
    """Each set of checks that a run can fail, and the running total of their chances."""
    chances = {frozenset(): 1.0}
    for name, rate in rates:
        passing = {failed: chance * rate for failed, chance in chances.items() if rate > 0}
        failing = {failed | {name}: chance * (1 - rate) for failed, chance in chances.items() if rate < 1}
        chances = passing | failing
    return list(chances), list(accumulate(chances.values()))


class SimulatedSampler:
    """`rates_of(case, version)` gives the rates that runs are drawn at."""

    def __init__(self, rates_of, chance, has_baseline=True, budget=math.inf):
        self._rates_of, self._chance, self._has_baseline = rates_of, chance, has_baseline
        self._budget, self.calls = budget, 0
        self.runs = defaultdict(list)

    def can_draw(self, version):
        return self._has_baseline or version != "baseline"

    async def draw(self, draws):
        new = [max(0, draw.runs - len(self.runs[draw.case, draw.version])) for draw in draws]
        if self.calls + sum(new) > self._budget:
            raise CannotDraw("unexamined")
        self.calls += sum(new)
        for draw, count in zip(draws, new, strict=True):
            rates = self._rates_of(draw.case, draw.version)
            self.runs[draw.case, draw.version] += simulate_runs(rates, count, self._chance)
        return [self.runs[draw.case, draw.version][: draw.runs] for draw in draws]


@dataclass
class SimulatedSuite:
    before: list[Rates]
    after: list[Rates]
    groups: int = 0
    critical: range = range(0)
    # The runs of each case in the record that a drift check compares with.
    recorded_runs: int = 0
    rule: Rule = field(default_factory=Rule)
    # The cases under `known_failures`.
    listed: Container[int] = ()
    is_application: bool = False
    shares_answers: bool = False

    def first_runs(self, chance: random.Random) -> SuiteDecision:
        cases = {}
        for index, (old, new) in enumerate(zip(self.before, self.after, strict=True)):
            baseline = simulate_runs(old, self.recorded_runs or self.rule.runs, chance)
            cases[index] = CaseSample(
                checks={name: name.partition(":")[0] for name in new},
                baseline=baseline,
                candidate=baseline if self.shares_answers else simulate_runs(new, self.rule.runs, chance),
                request=index,
                critical=index in self.critical,
                group=str(index % self.groups) if self.groups else None,
                is_shared=self.shares_answers,
                is_listed=index in self.listed,
            )
        versions = {"baseline": self.before, "candidate": self.after}
        sampler = SimulatedSampler(
            lambda case, version: versions[version][case], chance, not self.recorded_runs
        )
        known_failures = KnownFailuresDecision() if self.is_application else None
        return SuiteDecision(self.rule, cases, sampler, known_failures=known_failures)


@dataclass
class Trial:
    suites: list[SuiteDecision]

    def regressed(self, number: int = 0) -> list[int]:
        suite = self.suites[number]
        found = [index for index, each in suite.evidence.items() if each.conclusion in ("proved", "open")]
        return found + [
            index
            for index in suite.not_followed_up
            if suspects.broken_by_rule(suite.cases[index], suite.rule)
        ]

    @property
    def is_red(self) -> bool:
        cases = [case for suite in self.suites for case in suite.cases.values()]
        if self.is_blocked or any(
            case.critical and case.candidate_failed and not case.is_listed for case in cases
        ):
            return True
        return self.asks_for_list or any(
            self.regressed(number) or any(pool.worse for pool in suite.pools)
            for number, suite in enumerate(self.suites)
        )

    @property
    def is_blocked(self) -> bool:
        return any(
            suite.cases[index].critical
            and suspects.is_critical_case_worse(suite.cases[index], each, suite.rule)
            for suite in self.suites
            for index, each in suite.evidence.items()
        )

    @property
    def asks_for_list(self) -> bool:
        return any(suite.known_failures and suite.known_failures.uncovered for suite in self.suites)

    @property
    def breaks_bare_rule(self) -> bool:
        """Whether the pass rule alone would call some case regressed, on the same first runs."""
        return any(
            suspects.broken_by_rule(case, suite.rule)
            for suite in self.suites
            for case in suite.cases.values()
        )

    @property
    def extra_calls(self) -> float:
        cases = [case for suite in self.suites for case in suite.cases.values()]
        planned = sum(len(case.baseline) + len(case.candidate) for case in cases)
        return sum(suite.sampler.calls for suite in self.suites) / planned


def compare(suites: list[SimulatedSuite], chance: random.Random) -> Trial:
    """One pull request."""
    decisions = [suite.first_runs(chance) for suite in suites]
    finish(decide(decisions))
    return Trial(decisions)


def span(values: list[float]) -> str:
    low, high = (f"{value:.1%}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
