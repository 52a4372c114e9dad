"""Simulated suites, put through the product's own decision code."""

import json
import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path

from prompttest.gate import follow_up
from prompttest.gate.across_cases import Failures, compare_checks
from prompttest.gate.decide import outcome_of
from prompttest.gate.follow_up import Suspect
from prompttest.stats.rule import Rule
from prompttest.stats.tally import Tally

# By name: how many cases passed 0, 1, ... of their samples.
Histograms = dict[str, list[int]]


def read_histograms(path: Path | None) -> Histograms:
    if path is None and "PROMPTTEST_SHARED" not in os.environ:
        sys.exit("Name a file of pass rates with --rates, or set PROMPTTEST_SHARED.")
    return json.loads(
        (path or Path(os.environ["PROMPTTEST_SHARED"], "data/pass-rates/gpt-4.json")).read_bytes()
    )


def draw_rates(histogram: list[int], cases: int, chance: random.Random) -> list[float]:
    return chance.choices(
        [passes / (len(histogram) - 1) for passes in range(len(histogram))], histogram, k=cases
    )


def sample(rate: float, runs: int, chance: random.Random) -> Tally:
    if rate in (0, 1):
        return Tally(int(rate) * runs, runs)
    return Tally(sum(chance.random() < rate for _ in range(runs)), runs)


@dataclass
class Trial:
    # All runs of the baseline and of the candidate, by the index of each case that was called regressed.
    regressed: dict[int, tuple[Tally, Tally]]
    check_worse: bool
    # What the pass rule alone calls regressed, on the same first runs.
    bare_regressed: set[int]
    extra_calls: float

    @property
    def is_red(self) -> bool:
        return bool(self.regressed) or self.check_worse


def compare(
    before: list[float],
    after: list[float],
    chance: random.Random,
    dropped: float | None = None,
    recorded: bool = False,
) -> Trial:
    """One comparison under the default rule.

    With `dropped`, each case has a second check that only the candidate fails, in that share of its answers.
    With `recorded`, the baseline cannot be run again, as in a drift check.
    """
    rule, kept = Rule(), 1 - (dropped or 0)
    first, failures = [], {"own": [], "dropped": []}
    for index, (old, new) in enumerate(zip(before, after, strict=True)):
        baseline, own = sample(old, rule.runs, chance), sample(new, rule.runs, chance)
        both, among_failed = sample(kept, own.passed, chance), sample(kept, own.failed, chance)
        first.append((baseline, Tally(both.passed, rule.runs)))
        failures["own"].append(Failures(index, baseline.failed, own.failed))
        failures["dropped"].append(Failures(index, 0, both.failed + among_failed.failed))
    if dropped is None:
        del failures["dropped"]

    def fresh(draws: list[follow_up.Draw]) -> list[Tally]:
        rates = (before[d.index] if d.side == "baseline" else after[d.index] * kept for d in draws)
        return [sample(rate, draw.count, chance) for rate, draw in zip(rates, draws, strict=True)]

    planned = 2 * len(first) * rule.runs
    suspects = [
        Suspect(index, *pair) for index, pair in enumerate(first) if follow_up.is_suspect(*pair, rule)
    ]
    spent = follow_up.investigate(
        suspects, rule, follow_up.budget_for(planned), fresh, [old for old, _ in first if recorded]
    )
    return Trial(
        regressed={
            each.index: (each.first_baseline + each.baseline, each.first_candidate + each.candidate)
            for each in suspects
            if outcome_of(*first[each.index], rule, False, each.conclusion) == "regressed"
        },
        check_worse=any(check.worse for check in compare_checks(failures, set(), rule)),
        bare_regressed={
            each.index for each in suspects if outcome_of(*first[each.index], rule, False) == "regressed"
        },
        extra_calls=spent / planned,
    )


def span(values: list[float]) -> str:
    low, high = (f"{value:.1%}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
