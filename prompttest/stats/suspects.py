"""Follows up a case that looks worse, until fresh runs prove a fall or clear it.

The first runs picked the suspect for looking bad, so only fresh runs may prove a fall.
Clearing counts all runs, so that one lucky round does not clear a case that started badly.
"""

from dataclasses import dataclass

from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CannotDraw, CaseSample, Checks, Conclusion, Draw, Sampler, looks, tally
from prompttest.stats.significance import mid_p_worse
from prompttest.stats.tally import Tally

FIRST_LOOK = 10
# The fall in the first runs that makes a suspect, where the baseline passes and where it does not.
FALL_FROM_PASSING = 0.1
FALL_FROM_FAILING = 0.3
# Pass rates that are closer than this count as equal.
CLOSE_RATES = 0.15
# With this many fresh runs, a candidate that just meets the pass rule is believed.
RUNS_TO_TRUST = 40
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


def _looks_worse(baseline: Tally, candidate: Tally, rule: Rule) -> bool:
    fall = baseline.rate - candidate.rate + _ROUNDING
    if rule.passes(baseline):
        return fall >= FALL_FROM_PASSING or not rule.passes(candidate)
    return fall >= FALL_FROM_FAILING


def first_draws(index: int, case: CaseSample, rule: Rule, sampler: Sampler) -> list[Draw]:
    """What a follow-up starts with. One slip is mostly cleared without the baseline, which then waits."""
    runs = min(FIRST_LOOK, rule.follow_up)
    draws = [Draw(index, "candidate", runs)]
    slipped_once = all(tally(case.candidate, checks).failed == 1 for checks in suspected_checks(case, rule))
    if sampler.can_draw("baseline") and (case.critical or not slipped_once):
        draws.append(Draw(index, "baseline", runs))
    return draws


async def follow_up(index: int, case: CaseSample, rule: Rule, level: float, sampler: Sampler) -> Evidence:
    """Draws until each suspected check is cleared, or one is proved worse at its share of `level`."""
    suspected = suspected_checks(case, rule) or [case.all_checks]
    level /= len(suspected)
    evidence = Evidence(suspected[0])
    is_recorded = not sampler.can_draw("baseline")
    last_look = min(rule.follow_up, MAX_RUNS_AGAINST_RECORD) if is_recorded else rule.follow_up
    try:
        opening = first_draws(index, case, rule, sampler)
        if len(opening) == 1:
            (fresh,) = await sampler.draw(opening)
            evidence.candidate_runs = len(fresh)
            if all(_is_healthy(case, fresh, checks, rule) for checks in suspected):
                evidence.conclusion = "noise"
                return evidence

        for runs in looks(FIRST_LOOK, last_look):
            baseline, candidate = await draw_both(index, runs, sampler, evidence)
            suspected = [
                checks
                for checks in suspected
                if not _is_healthy(case, candidate, checks, rule)
                and gap(case, baseline, candidate, checks) >= CLOSE_RATES
            ]
            if not suspected:
                evidence.conclusion, evidence.p_value = (
                    "noise",
                    p_value(case, baseline, candidate, evidence.checks),
                )
                return evidence
            evidence.checks = min(suspected, key=lambda checks: p_value(case, baseline, candidate, checks))
            evidence.p_value = p_value(case, baseline, candidate, evidence.checks)
            breaks_rule = not rule.passes(tally([*case.candidate, *candidate], evidence.checks))
            if evidence.p_value <= level and breaks_rule:
                evidence.conclusion = "proved"
                return evidence
        evidence.conclusion = "unproved" if is_recorded else "open"
    except CannotDraw as stop:
        evidence.conclusion = stop.conclusion
    return evidence


async def draw_both(
    index: int, runs: int, sampler: Sampler, evidence: Evidence
) -> tuple[list[Checks], list[Checks]]:
    """The fresh runs of the baseline and of the candidate. A record has none."""
    if sampler.can_draw("baseline"):
        baseline, candidate = await sampler.draw(
            [Draw(index, "baseline", runs), Draw(index, "candidate", runs)]
        )
    else:
        baseline, (candidate,) = [], await sampler.draw([Draw(index, "candidate", runs)])
    evidence.baseline_runs, evidence.candidate_runs = len(baseline), len(candidate)
    return baseline, candidate


def gap(case: CaseSample, baseline: list[Checks], candidate: list[Checks], checks: Checks) -> float:
    """How far the candidate's pass rate is under the baseline's, over the first and the fresh runs."""
    before = tally([*case.baseline, *baseline], checks)
    after = tally([*case.candidate, *candidate], checks)
    return before.rate - after.rate + _ROUNDING


def p_value(case: CaseSample, baseline: list[Checks], candidate: list[Checks], checks: Checks) -> float:
    """Of the fresh runs. Where the baseline has none, its recorded runs stand in."""
    return mid_p_worse(((tally(baseline or case.baseline, checks), tally(candidate, checks)),))


def _is_healthy(case: CaseSample, fresh: list[Checks], checks: Checks, rule: Rule) -> bool:
    """Whether the candidate meets the pass rule. On few runs it must be well clear: 85% under 4 of 5."""
    overall = tally([*case.candidate, *fresh], checks)
    if len(fresh) >= min(RUNS_TO_TRUST, rule.follow_up):
        return rule.passes(overall)
    required = rule.required / rule.runs
    return overall.rate + _ROUNDING >= required + (1 - required) / 4
