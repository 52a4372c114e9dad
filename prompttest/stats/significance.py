"""The tests behind the verdict. numpy and scipy are slow to import, so each waits until it is needed."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from prompttest.stats.rule import Tally

_Z_95 = 1.959963984540054


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _chances(log_ways: list[float]) -> list[float]:
    """Each outcome's share of all ways, from the logarithms of their numbers, which are too large to add."""
    most = max(log_ways)
    weights = [math.exp(each - most) for each in log_ways]
    total = math.fsum(weights)
    return [weight / total for weight in weights]


@lru_cache(maxsize=65_536)
def _candidate_failure_odds(baseline: Tally, candidate: Tally) -> tuple[list[float], int]:
    """The chance of each number of candidate failures if the versions are equal, and which was seen."""
    failed = baseline.failed + candidate.failed
    fewest = max(0, failed - baseline.runs)
    log_ways = [
        _log_choose(candidate.runs, own) + _log_choose(baseline.runs, failed - own)
        for own in range(fewest, min(failed, candidate.runs) + 1)
    ]
    return _chances(log_ways), candidate.failed - fewest


@lru_cache(maxsize=65_536)
def fisher_worse(baseline: Tally, candidate: Tally) -> float:
    """Fisher's exact test, one-sided: does the candidate fail more often?"""
    odds, seen = _candidate_failure_odds(baseline, candidate)
    return min(1.0, math.fsum(odds[seen:]))


@lru_cache(maxsize=65_536)
def mid_p_worse(cases: tuple[tuple[Tally, Tally], ...]) -> float:
    """Fisher's test, one-sided and stratified by case: does the candidate fail more often than the baseline?

    Mid-p counts the observed result by half. On few runs the plain test is far too cautious.
    """
    import numpy as np

    odds, seen = np.ones(1), 0
    for baseline, candidate in cases:
        own_odds, own_seen = _candidate_failure_odds(baseline, candidate)
        odds = np.convolve(odds, own_odds)
        seen += own_seen
    return float(odds[seen] / 2 + odds[seen + 1 :].sum())


@lru_cache(maxsize=4_096)
def fisher_two_sided(baseline: Tally, candidate: Tally) -> float:
    odds, seen = _candidate_failure_odds(baseline, candidate)
    return min(1.0, math.fsum(chance for chance in odds if chance <= odds[seen] * (1 + 1e-7)))


def sign_flip(differences: Sequence[int]) -> float:
    """The exact paired test, two-sided: how often random signs give a sum at least as far from 0."""
    observed = abs(sum(differences))
    if not observed:
        return 1.0
    import numpy as np

    # The distribution of the sum of the positive ones; equal sizes together are binomial.
    odds = np.ones(1)
    for size, count in Counter(abs(difference) for difference in differences if difference).items():
        binomial = _chances([_log_choose(count, positive) for positive in range(count + 1)])
        grown = np.zeros(len(odds) + size * count)
        for how_many, chance in enumerate(binomial):
            if chance > 0:
                grown[how_many * size : how_many * size + len(odds)] += chance * odds
        odds = grown
    return min(1.0, 2 * float(odds[(len(odds) - 1 + observed) // 2 :].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[index] * (len(p_values) - rank)))
        adjusted[index] = highest
    return adjusted


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    if not total:
        return 0.0, 1.0
    centre = count + _Z_95**2 / 2
    half = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4)
    return max(0.0, (centre - half) / (total + _Z_95**2)), min(1.0, (centre + half) / (total + _Z_95**2))


def rise_interval(baseline: Tally, candidate: Tally, rises_by_case: Sequence[float]) -> tuple[float, float]:
    """The 95% interval of the rise in the failure rate.

    Newcombe's interval over answers, widened to the t interval over cases where that is wider:
    the first ignores that a case's repeats agree, and the second is empty when all cases moved alike.
    """
    before, after = 1 - baseline.rate, 1 - candidate.rate
    before_low, before_high = wilson_interval(baseline.failed, baseline.runs)
    after_low, after_high = wilson_interval(candidate.failed, candidate.runs)
    rise = after - before
    below = math.hypot(after - after_low, before_high - before)
    above = math.hypot(after_high - after, before - before_low)
    if len(set(rises_by_case)) > 1:
        from scipy.special import stdtrit

        cases = len(rises_by_case)
        error = math.sqrt(sum((each - rise) ** 2 for each in rises_by_case) / (cases - 1) / cases)
        half = float(stdtrit(cases - 1, 0.975)) * error
        below, above = max(below, half), max(above, half)
    return max(-1.0, rise - below), min(1.0, rise + above)
