"""Whether the candidate's runs cost more, or take longer, than noise can explain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, median
from typing import Literal

Measure = Literal["cost", "latency"]
# One case's values: the baseline's runs, and the candidate's.
Values = tuple[Sequence[float], Sequence[float]]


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
    if measure == "latency":
        # A few very slow answers would otherwise drown all the others.
        cases = [(_logarithms(baseline), _logarithms(candidate)) for baseline, candidate in cases]
    return Rise(measure, after / before, _p_value(cases), budget)


def _logarithms(seconds: Sequence[float]) -> list[float]:
    return [math.log(max(value, 0.001)) for value in seconds]


def _p_value(cases: Sequence[Values]) -> float:
    """One-sided: the permutation test that swaps runs within each case, in its normal approximation."""
    excess = variance = 0.0
    for baseline, candidate in cases:
        both = [*baseline, *candidate]
        mean = fmean(both)
        excess += sum(value - mean for value in candidate)
        spread = sum((value - mean) ** 2 for value in both) / (len(both) - 1)
        variance += spread * len(baseline) * len(candidate) / len(both)
    # Rounding leaves a trace of variance even where all the values are equal.
    if variance < 1e-24:
        return 1.0
    return NormalDist().cdf(-excess / math.sqrt(variance))
