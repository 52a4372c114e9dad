"""Simulated suites, put through the product's own decision code."""

import json
import math
import os
import random
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from prompttest.stats import suspects
from prompttest.stats.decision import SuiteDecision, decide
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
    if all(rate in (0, 1) for rate in rates.values()):
        return [frozenset(name for name, rate in rates.items() if not rate)] * runs
    return [frozenset(name for name, rate in rates.items() if chance.random() >= rate) for _ in range(runs)]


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

    def first_runs(self, chance: random.Random) -> SuiteDecision:
        cases = {}
        for index, (old, new) in enumerate(zip(self.before, self.after, strict=True)):
            cases[index] = CaseSample(
                checks={name: name.partition(":")[0] for name in new},
                baseline=simulate_runs(old, self.recorded_runs or self.rule.runs, chance),
                candidate=simulate_runs(new, self.rule.runs, chance),
                request=index,
                critical=index in self.critical,
                group=str(index % self.groups) if self.groups else None,
            )
        versions = {"baseline": self.before, "candidate": self.after}
        sampler = SimulatedSampler(
            lambda case, version: versions[version][case], chance, not self.recorded_runs
        )
        return SuiteDecision(self.rule, cases, sampler)


@dataclass
class Trial:
    suites: list[SuiteDecision]

    def regressed(self, suite: int = 0) -> list[int]:
        evidence = self.suites[suite].evidence
        return [index for index, each in evidence.items() if each.conclusion in ("proved", "open")]

    @property
    def is_red(self) -> bool:
        """Because something got worse. Critical cases aside."""
        return any(
            self.regressed(number) or any(pool.worse for pool in suite.pools)
            for number, suite in enumerate(self.suites)
        )

    @property
    def is_blocked(self) -> bool:
        return any(
            suite.cases[index].critical and each.conclusion != "noise"
            for suite in self.suites
            for index, each in suite.evidence.items()
        )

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
