"""Follows up a critical case that failed. It stays red; the question is whether the change is to blame."""

from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CannotDraw, CaseSample, Draw, Sampler, looks, tally
from prompttest.stats.significance import fisher_worse
from prompttest.stats.suspects import FIRST_LOOK, Evidence, draw_both, gap, p_value, ways_to_fail

# A baseline that passes 99% of the time is seen to fail in this many runs four times in five.
MAX_RUNS = 160
# Tighter than for other cases, because a small fall matters here.
CLOSE_RATES = 0.05


def is_worse_in_first_runs(case: CaseSample, rule: Rule) -> bool:
    return any(
        fisher_worse(tally(case.baseline, checks), tally(case.candidate, checks)) <= rule.alpha
        for checks in ways_to_fail(case)
    )


async def follow_up(index: int, case: CaseSample, rule: Rule, level: float, sampler: Sampler) -> Evidence:
    """Concludes `noise` where the baseline is seen to fail too, and the candidate is not proved worse."""
    evidence = Evidence(case.all_checks)
    ways = ways_to_fail(case)
    baseline_fails, are_close = case.baseline_failed, False
    try:
        for runs in looks(FIRST_LOOK, min(MAX_RUNS, rule.follow_up)):
            if are_close:
                # All that is left to learn is whether the baseline ever fails.
                (baseline,) = await sampler.draw([Draw(index, "baseline", runs)])
                evidence.baseline_runs = runs
            else:
                baseline, candidate = await draw_both(index, runs, sampler, evidence)
                worst = min(ways, key=lambda checks: p_value(case, baseline, candidate, checks))
                evidence.p_value = p_value(case, baseline, candidate, worst)
                if evidence.p_value <= level / len(ways):
                    evidence.checks, evidence.conclusion = worst, "proved"
                    return evidence
                are_close = all(gap(case, baseline, candidate, checks) < CLOSE_RATES for checks in ways)
            baseline_fails = baseline_fails or any(baseline)
            if are_close and (baseline_fails or not sampler.can_draw("baseline")):
                break
        # With a low `follow_up`, the first runs may say more than the fresh ones.
        is_worse = not are_close and is_worse_in_first_runs(case, rule)
        evidence.conclusion = "noise" if baseline_fails and not is_worse else "unproved"
    except CannotDraw as stop:
        evidence.conclusion = stop.conclusion
    return evidence
