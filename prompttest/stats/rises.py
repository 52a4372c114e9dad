"""Whether the candidate's runs cost more, or take longer, than noise can explain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, median
from typing import Literal

Measure = Literal["cost", "latency"]
# One case's values: the baseline's runs, and the candidate's.
Values = tuple[Sequence[float], Sequence[float]]
# Zero has no logarithm, so smaller values count as these.
_MIN_SECONDS = 0.001
_MIN_SHARE_OF_COST = 0.001
# Rounding leaves a trace of variance even where all the values are equal.
_NO_VARIANCE = 1e-24


@dataclass
class Rise:
    measure: Measure
    # The candidate's mean cost, or median time, over the baseline's.
    ratio: float
    p_value: float
    # The rise that the suite allows, as a share: 0.2 for +20%.
    budget: float | None = None
    # Whether it is significant at its share of the pull request's error budget.
    is_clear: bool = False
    # Only for a rise that is far over the budget.
    t_test_p_value: float | None = None

    @property
    def is_over_budget(self) -> bool:
        return self.budget is not None and self.is_clear and self.ratio > 1 + self.budget

    @property
    def is_far_over_budget(self) -> bool:
        return self.budget is not None and self.ratio > 2 * (1 + self.budget)


def measure_rise(measure: Measure, cases: Sequence[Values], budget: float | None) -> Rise | None:
    """None where the baseline's values are all zero, so that there is no ratio."""
    typical = fmean if measure == "cost" else median
    before = typical([value for baseline, _ in cases for value in baseline])
    after = typical([value for _, candidate in cases for value in candidate])
    if not before:
        return None
    floor = _MIN_SECONDS if measure == "latency" else before * _MIN_SHARE_OF_COST
    logarithms = [
        (_logarithms(baseline, floor), _logarithms(candidate, floor)) for baseline, candidate in cases
    ]
    # On plain times, a few very slow answers would drown all the others.
    p_value = permutation_test(logarithms if measure == "latency" else cases)
    rise = Rise(measure, after / before, p_value, budget)
    if rise.is_far_over_budget:
        # Few runs can be swapped in too few ways to show even a huge rise. A t-test goes by its size.
        rise.t_test_p_value = _t_test(logarithms)
    return rise


def _logarithms(values: Sequence[float], floor: float) -> list[float]:
    return [math.log(max(value, floor)) for value in values]


def _t_test(cases: Sequence[Values]) -> float:
    """One-sided, of the mean rise over the cases.

    The noise is measured among each version's repeats of a case or, without repeats, among the cases' rises.
    """
    from scipy.special import stdtr

    rises = [fmean(candidate) - fmean(baseline) for baseline, candidate in cases]
    repeats = [values for case in cases for values in case]
    degrees_of_freedom = sum(len(values) - 1 for values in repeats)
    if degrees_of_freedom:
        run_variance = sum(map(_sum_of_squares, repeats)) / degrees_of_freedom
        rise_variance = run_variance * sum(1 / len(values) for values in repeats) / len(cases)
    elif len(cases) > 1:
        degrees_of_freedom = len(cases) - 1
        rise_variance = _sum_of_squares(rises) / degrees_of_freedom
    else:
        return 1.0
    error = math.sqrt(max(rise_variance, _NO_VARIANCE) / len(cases))
    return float(stdtr(degrees_of_freedom, -fmean(rises) / error))


def _sum_of_squares(values: Sequence[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values)


def permutation_test(cases: Sequence[Values]) -> float:
    """One-sided: the permutation test that swaps runs within each case, in its normal approximation."""
    excess = variance = 0.0
    for baseline, candidate in cases:
        both = [*baseline, *candidate]
        mean = fmean(both)
        excess += sum(value - mean for value in candidate)
        spread = _sum_of_squares(both) / (len(both) - 1)
        variance += spread * len(baseline) * len(candidate) / len(both)
    if variance < _NO_VARIANCE:
        return 1.0
    return NormalDist().cdf(-excess / math.sqrt(variance))
