"""Cases that did worse and did not regress. No report may say of them that nothing got worse."""

from collections import Counter
from typing import Literal

from prompttest.gate.result import CaseResult
from prompttest.gate.runs import Run
from prompttest.stats.suspects import CLOSE_RATES

Fall = Literal[
    # It got no follow-up, because the rule has none, or because the fall was too small for one.
    "untested",
    # Fresh runs could neither prove it nor clear it.
    "unproved",
    # Fresh runs show a gap, and the candidate meets the pass rule all the same.
    "allowed",
]
_ROUNDING = 1e-9


def fall_of(case: CaseResult) -> Fall | None:
    """None where the counts did not fall, fresh runs closed the gap, or the outcome itself says more."""
    if case.outcome in ("regressed", "undecided", "new"):
        return None
    if case.is_unproved:
        return "unproved"
    gap = max(whole_gap(case), _largest_check_gap(case))
    if not case.follow_up:
        return "untested" if gap > 0 else None
    return "allowed" if gap + _ROUNDING >= CLOSE_RATES and not case.critical else None


def whole_gap(case: CaseResult) -> float:
    """How far the case's pass rate fell, over its first and fresh runs."""
    return case.baseline_total.rate - case.candidate_total.rate


def _largest_check_gap(case: CaseResult) -> float:
    """The same for single checks. It is 0 where the answers are withheld."""
    if not case.baseline or not case.candidate.tally.failed:
        return 0
    before, after = case.baseline.answers, case.candidate.answers
    if case.follow_up:
        before = before + case.follow_up.baseline.answers
        after = after + case.follow_up.candidate.answers
    # A record may say only that a run failed, or give a check's former name.
    if any(run.passed is False and not run.failures.keys() & case.checks for run in before):
        return 0
    failed_before, failed_now = _failure_rates(before), _failure_rates(after)
    return max((rate - failed_before.get(name, 0) for name, rate in failed_now.items()), default=0)


def _failure_rates(runs: list[Run]) -> dict[str, float]:
    counts = Counter(name for run in runs for name in run.failures)
    return {name: count / len(runs) for name, count in counts.items()}
