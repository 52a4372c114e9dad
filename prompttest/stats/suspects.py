"""Follows up a case that looks worse, until fresh runs prove a fall or clear it.

The first runs picked the suspect for looking bad, so only fresh runs may prove a fall.
Clearing counts all runs, so that one lucky round does not clear a case that started badly.
"""

from dataclasses import dataclass

from prompttest.stats.rule import Rule, Tally
from prompttest.stats.sampling import CannotDraw, CaseSample, Checks, Conclusion, Draw, Sampler, looks, tally
from prompttest.stats.significance import fisher_worse, mid_p_worse

FIRST_LOOK = 10
# The fall in the first runs that makes a suspect, where the baseline passes and where it does not.
FALL_FROM_PASSING = 0.1
FALL_FROM_FAILING = 0.3
# Pass rates that are closer than this count as equal.
CLOSE_RATES = 0.15
# With this many fresh runs, a candidate that just meets the pass rule is believed.
RUNS_TO_TRUST = 40
# A gap that is smaller than this may soon close, so it gets an extra look halfway to the next.
WIDE_GAP = 0.4
# A critical case gets no more runs than this. A small fall matters there, so its rates must be closer.
MAX_CRITICAL_RUNS = 160
CLOSE_CRITICAL_RATES = 0.05
# A record cannot grow, so runs past this number would add little.
MAX_RUNS_AGAINST_RECORD = 80
_ROUNDING = 1e-9


@dataclass
class Evidence:
    """What the fresh runs of one case have shown."""

    # The checks that the conclusion is about: one of them, or all.
    checks: Checks
    conclusion: Conclusion = "unexamined"
    baseline_runs: int = 0
    candidate_runs: int = 0
    p_value: float | None = None


def ways_to_fail(case: CaseSample) -> list[Checks]:
    """All the checks together, then each alone: a case that fails one check can still lose another."""
    singles = [frozenset([name]) for name in case.checks] if len(case.checks) > 1 else []
    return [case.all_checks, *singles]


def broken_by_rule(case: CaseSample, rule: Rule) -> Checks | None:
    """The checks that met the pass rule on the baseline and no longer do, going by the first runs alone."""
    for checks in ways_to_fail(case):
        if rule.passes(tally(case.baseline, checks)) and not rule.passes(tally(case.candidate, checks)):
            return checks
    return None


def suspected_checks(case: CaseSample, rule: Rule) -> list[Checks]:
    """The ways to fail that look worse in the first runs. A case with any is a suspect."""
    if not case.candidate_failed:
        return []
    return [
        checks
        for checks in ways_to_fail(case)
        if _looks_worse(tally(case.baseline, checks), tally(case.candidate, checks), rule)
    ]


def first_fall(case: CaseSample) -> float:
    """The most that a pass rate fell in the first runs: that of the case, or of one of its checks."""
    return max(
        tally(case.baseline, each).rate - tally(case.candidate, each).rate for each in ways_to_fail(case)
    )


def _looks_worse(baseline: Tally, candidate: Tally, rule: Rule) -> bool:
    fall = baseline.rate - candidate.rate + _ROUNDING
    if rule.passes(baseline):
        return fall >= FALL_FROM_PASSING or not rule.passes(candidate)
    return fall >= FALL_FROM_FAILING


def needs_follow_up(case: CaseSample, rule: Rule) -> bool:
    if not rule.follow_up or case.is_shared or case.shares_failures:
        return False
    if case.critical:
        return case.candidate_failed
    return rule.decide_by != "checks" and bool(suspected_checks(case, rule))


def first_draws(index: int, case: CaseSample, rule: Rule, sampler: Sampler) -> list[Draw]:
    """What a follow-up starts with. One slip is mostly cleared without the baseline, which then waits."""
    runs = min(FIRST_LOOK, rule.follow_up)
    draws = [Draw(index, "candidate", runs)]
    slipped_once = all(tally(case.candidate, checks).failed == 1 for checks in suspected_checks(case, rule))
    if sampler.can_draw("baseline") and (case.critical or not slipped_once):
        draws.append(Draw(index, "baseline", runs))
    return draws


async def follow_up(
    index: int, case: CaseSample, rule: Rule, level: float, sampler: Sampler, max_runs: int | None = None
) -> Evidence:
    """Draws until each suspected check is cleared, or one is proved worse at its share of `level`.

    `max_runs` stops it early. A later call takes the same runs again, and goes on from there.
    """
    test = _SequentialTest(index, case, rule, level, sampler)
    try:
        test.evidence.conclusion = await test.run(min(max_runs or rule.follow_up, rule.follow_up))
    except CannotDraw as stop:
        test.evidence.conclusion = stop.conclusion
    return test.evidence


def is_critical_case_worse(case: CaseSample, evidence: Evidence | None, rule: Rule) -> bool:
    """Whether the change is shown to be the reason why a critical case fails."""
    if evidence and evidence.conclusion in ("proved", "noise", "unproved"):
        return evidence.conclusion == "proved"
    # The fresh runs were too few to settle it, so the first runs may say more.
    for checks in ways_to_fail(case):
        if fisher_worse(tally(case.baseline, checks), tally(case.candidate, checks)) <= rule.alpha:
            return True
    if evidence:
        return False
    # Without fresh runs the pass rule decides, and it allows a critical case no failure.
    is_first_failure = case.candidate_failed and not case.baseline_failed and not case.is_listed
    return is_first_failure or bool(broken_by_rule(case, rule))


class _SequentialTest:
    """One case's follow-up."""

    def __init__(self, index: int, case: CaseSample, rule: Rule, level: float, sampler: Sampler) -> None:
        self._index, self._case, self._rule, self._sampler = index, case, rule, sampler
        self._is_recorded = not sampler.can_draw("baseline")
        # The ways to fail that are not cleared yet.
        self._suspected = ways_to_fail(case) if case.critical else suspected_checks(case, rule)
        self._suspected = self._suspected or [case.all_checks]
        self._level = level / len(self._suspected)
        # The fresh runs.
        self._baseline: list[Checks] = []
        self._candidate: list[Checks] = []
        self.evidence = Evidence(self._suspected[0])

    async def run(self, max_runs: int) -> Conclusion:
        if self._case.critical:
            max_runs = min(max_runs, MAX_CRITICAL_RUNS)
        elif self._is_recorded:
            max_runs = min(max_runs, MAX_RUNS_AGAINST_RECORD)

        opening = first_draws(self._index, self._case, self._rule, self._sampler)
        if len(opening) == 1:
            (self._candidate,) = await self._sampler.draw(opening)
            self.evidence.candidate_runs = len(self._candidate)
            if all(map(self._is_healthy, self._suspected)):
                return "noise"

        for runs in looks(FIRST_LOOK, max_runs):
            halfway = len(self._candidate) * 3 // 2
            if FIRST_LOOK < halfway < runs and self._gap(self.evidence.checks) < WIDE_GAP:
                # This look can only clear the case, so it adds no false alarms.
                await self._look(halfway)
            if self._suspected:
                await self._look(runs)
            if not self._suspected:
                return "noise"
            checks = self.evidence.checks
            breaks_rule = not self._rule.passes(self._overall(checks), self._case.critical)
            if breaks_rule and self._p_value(checks) <= self._level:
                return "proved"
        if self._is_recorded or self._gap(self.evidence.checks) < CLOSE_RATES:
            return "unproved"
        return "open"

    async def _look(self, runs: int) -> None:
        """Draws up to so many fresh runs of each version, and takes the cleared checks off the list."""
        candidate = Draw(self._index, "candidate", runs)
        if self._is_recorded:
            (self._candidate,) = await self._sampler.draw([candidate])
        else:
            baseline = Draw(self._index, "baseline", runs)
            self._baseline, self._candidate = await self._sampler.draw([baseline, candidate])
        evidence = self.evidence
        evidence.baseline_runs, evidence.candidate_runs = len(self._baseline), len(self._candidate)

        self._suspected = [checks for checks in self._suspected if not self._is_cleared(checks)]
        evidence.checks = min(self._suspected, key=self._p_value, default=evidence.checks)
        evidence.p_value = self._p_value(evidence.checks)

    def _is_cleared(self, checks: Checks) -> bool:
        if self._case.critical:
            # All its checks stay suspected while any is, because the first failure may be the only sign.
            return all(self._gap(each) < CLOSE_CRITICAL_RATES for each in self._suspected)
        return self._is_healthy(checks) or self._gap(checks) < CLOSE_RATES

    def _is_healthy(self, checks: Checks) -> bool:
        """Whether the candidate meets the pass rule. On few runs it must be well clear: 87% under 4 of 5."""
        rule, overall = self._rule, self._overall(checks)
        if self._case.critical:
            return False
        if len(self._candidate) >= min(RUNS_TO_TRUST, rule.follow_up):
            return rule.passes(overall)
        required = rule.required / rule.runs
        return overall.rate + _ROUNDING >= required + (1 - required) / 3

    def _overall(self, checks: Checks) -> Tally:
        """The candidate's first and fresh runs."""
        return tally([*self._case.candidate, *self._candidate], checks)

    def _gap(self, checks: Checks) -> float:
        """How far the candidate's pass rate is under the baseline's, over the first and the fresh runs."""
        before = tally([*self._case.baseline, *self._baseline], checks)
        return before.rate - self._overall(checks).rate + _ROUNDING

    def _p_value(self, checks: Checks) -> float:
        """Of the fresh runs. Where the baseline has none, its recorded runs stand in."""
        baseline = self._baseline or self._case.baseline
        return mid_p_worse(((tally(baseline, checks), tally(self._candidate, checks)),))
