"""What a suite is large enough to see: before a run against a steady baseline, after it against its own."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from statistics import NormalDist

from prompttest.stats.rule import Tally
from prompttest.stats.significance import fisher_two_sided

POWER = 0.8
# Higher than POWER, because fresh runs then fail to confirm a few real falls.
FIRST_RUNS_POWER = 0.9
STEADY_RATE = 0.99


@lru_cache(maxsize=4_096)
def failing_cases_needed(cases: int, runs: int, alpha: float) -> int | None:
    """How many cases must fail before the check's test is significant. None where all are too few."""
    if runs > 1:
        needed = math.ceil(1 - math.log2(alpha))
        return needed if needed <= cases else None
    clean = Tally(cases, cases)
    return next(
        (n for n in range(1, cases + 1) if fisher_two_sided(clean, Tally(cases - n, cases)) <= alpha), None
    )


def chance_to_detect(cases: int, runs: int, alpha: float, failure_rate: float) -> float:
    """Assumes that failures fall on answers at random. Where they stick to cases, take `runs` as 1."""
    from scipy.special import bdtrc

    needed = failing_cases_needed(cases, runs, alpha)
    return float(bdtrc(needed - 1, cases, 1 - (1 - failure_rate) ** runs)) if needed else 0.0


def cases_needed(runs: int, alpha: float, failure_rate: float) -> int:
    return next(cases for cases in count(1) if chance_to_detect(cases, runs, alpha, failure_rate) >= POWER)


@lru_cache(maxsize=4_096)
def smallest_detectable(cases: int, runs: int, alpha: float) -> float | None:
    """The failure rate at which `chance_to_detect` reaches POWER."""
    if not (needed := failing_cases_needed(cases, runs, alpha)):
        return None
    from scipy.special import betaincinv

    share_of_cases = float(betaincinv(needed, cases - needed + 1, POWER))
    return float(1 - (1 - share_of_cases) ** (1 / runs))


def visible_fall(
    passes: Sequence[float], differences: Sequence[float], answers: int, alpha: float
) -> float | None:
    """The fall in the pass rate that a pooled test finds at least POWER of the time, given this noise.

    `passes` has the baseline's passing runs of each case, and `differences` how the versions differed on it.
    It is the normal approximation of the sign-flip test. None where even a total collapse would not do.
    """
    passing = sum(passes)
    noise = sum(difference**2 for difference in differences)
    squares = sum(count**2 for count in passes)
    z_alpha = NormalDist().inv_cdf(1 - alpha / 2)
    z_power = NormalDist().inv_cdf(FIRST_RUNS_POWER)

    def is_found(per_mille: int) -> bool:
        lost = per_mille / 1000
        variance = noise + passing * lost * (1 - lost)
        # The extra failure is the continuity correction.
        needed = z_alpha * math.sqrt(variance + squares * lost**2) + 1
        return passing * lost - z_power * math.sqrt(variance) >= needed

    per_mille = bisect_left(range(1001), True, key=is_found)
    return passing * per_mille / 1000 / answers if per_mille <= 1000 else None


def chance_of_critical_failure(critical_cases: int, runs: int) -> float:
    """How often some critical run fails by chance, if each passes STEADY_RATE of the time."""
    return 1 - STEADY_RATE ** (critical_cases * runs)
