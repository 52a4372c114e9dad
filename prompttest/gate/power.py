"""What a suite is large enough to see, against a baseline that never fails the check."""

import math
from functools import lru_cache
from itertools import count

from prompttest.gate.statistics import fisher_two_sided
from prompttest.stats.tally import Tally

POWER = 0.8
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


def alpha_for_each(cases_by_check: list[int], runs: int, alpha: float) -> float:
    """Holm's strictest level. A check on too few cases can never be significant, so it takes no share."""
    return alpha / max(
        1, sum(failing_cases_needed(cases, runs, alpha) is not None for cases in cases_by_check)
    )


def chance_of_false_block(critical_cases: int, runs: int) -> float:
    """How often some critical run fails by chance, if each passes STEADY_RATE of the time."""
    return 1 - STEADY_RATE ** (critical_cases * runs)
