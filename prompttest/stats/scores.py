"""Whether a score's mean has fallen: by more than its tolerance, and by more than chance explains.

Runs are only ever compared within their case, so a few cases can show a clear fall.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist, fmean, variance

from prompttest.stats import pooled, power
from prompttest.stats.rises import permutation_test
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CannotDraw, Conclusion, Draw, looks

_ROUNDING = 1e-9
# Makes the draws together, and gives the score of each run. Raises CannotDraw.
DrawScores = Callable[[Sequence[Draw]], Awaitable[list[list[float]]]]


@dataclass(frozen=True)
class ScoredCase:
    """The score of each run of one case."""

    case: int
    # The same for cases that share answers.
    cluster: int
    baseline: Sequence[float]
    candidate: Sequence[float]
    # Both versions send the same request, so they have the very same runs.
    is_shared: bool = False


@dataclass(frozen=True)
class ScoreSample:
    """Each case counts the same in a mean, however many runs it has."""

    cases: Sequence[ScoredCase]

    @cached_property
    def baseline(self) -> float:
        return fmean(fmean(case.baseline) for case in self.cases)

    @cached_property
    def candidate(self) -> float:
        return fmean(fmean(case.candidate) for case in self.cases)

    def has_fallen_by(self, tolerance: float) -> bool:
        return self.baseline - self.candidate > tolerance + _ROUNDING

    @cached_property
    def changed(self) -> list[ScoredCase]:
        return [case for case in self.cases if not case.is_shared]

    @cached_property
    def p_value(self) -> float:
        """One-sided. Cases that share their answers count as one, with the sum of their scores."""
        clusters = defaultdict(list)
        for case in self.changed:
            clusters[case.cluster].append(case)
        pairs = [
            (_sums([case.candidate for case in cases]), _sums([case.baseline for case in cases]))
            for cases in clusters.values()
        ]
        # The test looks for a rise, so the versions have changed places.
        return permutation_test(pairs)

    @property
    def spread(self) -> float | None:
        """The standard deviation of one case's runs. None without repeats."""
        repeats = [runs for case in self.cases for runs in (case.baseline, case.candidate) if len(runs) > 1]
        return math.sqrt(fmean(map(variance, repeats))) if repeats else None


def _sums(runs_by_case: list[Sequence[float]]) -> list[float]:
    return [sum(scores) for scores in zip(*runs_by_case, strict=False)]


@dataclass
class ScoreEvidence:
    """The fresh runs alone."""

    conclusion: Conclusion = "unexamined"
    # Of each case, on each version.
    runs: int = 0
    baseline: float | None = None
    candidate: float | None = None
    p_value: float | None = None


@dataclass
class ScoreDecision:
    """One score's first runs, and what `decide` makes of them."""

    name: str
    sample: ScoreSample
    tolerance: float
    draw: DrawScores
    worse: bool = False
    evidence: ScoreEvidence | None = None


def _looks(cases: int, rule: Rule) -> list[int]:
    first = max(rule.runs, math.ceil(pooled.FIRST_LOOK / cases))
    last = max(first, pooled.MIN_LAST_LOOK_PER_CASE, math.ceil(pooled.LAST_LOOK / cases))
    return looks(first, min(last, rule.follow_up))


async def follow_up(score: ScoreDecision, rule: Rule, level: float) -> None:
    """Settles a hint: draws until the fall is proved at `level`, or is back within the tolerance.

    The first runs picked the score for looking bad, so only fresh runs may prove a fall.
    Its size is taken from all runs.
    """
    changed = score.sample.changed
    shared = [case for case in score.sample.cases if case.is_shared]
    evidence = score.evidence = ScoreEvidence()
    for runs in _looks(len(changed), rule):
        draws = [Draw(case.case, version, runs) for case in changed for version in ("baseline", "candidate")]
        try:
            drawn = await score.draw(draws)
        except CannotDraw as stop:
            evidence.conclusion = stop.conclusion
            return
        fresh, overall = list(shared), list(shared)
        for case, before, after in zip(changed, drawn[::2], drawn[1::2], strict=True):
            if before and after:
                fresh.append(replace(case, baseline=before, candidate=after))
            before, after = [*case.baseline, *before], [*case.candidate, *after]
            overall.append(replace(case, baseline=before, candidate=after))
        if not fresh:
            break
        sample = ScoreSample(fresh)
        evidence.runs, evidence.p_value = runs, sample.p_value
        evidence.baseline, evidence.candidate = sample.baseline, sample.candidate
        if not ScoreSample(overall).has_fallen_by(score.tolerance):
            evidence.conclusion = "noise"
            return
        if sample.p_value <= level:
            evidence.conclusion, score.worse = "proved", True
            return
    evidence.conclusion = "unproved"


def visible_fall(cases: int, spread: float, tolerance: float, rule: Rule) -> float:
    """About the least fall that is found POWER of the time, where a case's runs have this `spread`."""

    def error(runs: int) -> float:
        return spread * math.sqrt(2 / (cases * runs))

    quantile = NormalDist().inv_cdf
    margin = quantile(power.FIRST_RUNS_POWER)
    if rule.follow_up:
        # One score beside one pooled test has a quarter of the level.
        significant = (quantile(1 - rule.level / 4) + margin) * error(_looks(cases, rule)[-1])
    else:
        significant = (quantile(1 - rule.alpha) + margin) * error(rule.runs)
    return max(significant, tolerance + margin * error(rule.runs))
