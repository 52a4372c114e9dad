"""Settles a pooled test whose first runs only hint at a fall, with fresh runs of the cases that differed."""

import math
from dataclasses import dataclass, field

from prompttest.stats.pooled import Member, Pool
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CannotDraw, Conclusion, Draw, Sampler, looks, tally
from prompttest.stats.significance import mid_p_worse
from prompttest.stats.tally import Tally

# Runs of each version at the first look and at the last, over all the chosen cases together.
FIRST_LOOK = 20
LAST_LOOK = 640
# However many cases differed, each gets this many runs before the gap counts as open.
MIN_LAST_LOOK_PER_CASE = 8
# The cases were chosen because they differed, so a real fall shows again at only a part of its first size.
SHARE_THAT_RETURNS = 1 / 3
# Log odds of "that fall is there" over "nothing changed" at which the pool is cleared.
CLEARED = -3.5


@dataclass
class PooledEvidence:
    """The fresh runs alone."""

    cases: int
    conclusion: Conclusion = "unexamined"
    baseline: Tally = field(default_factory=Tally)
    candidate: Tally = field(default_factory=Tally)
    p_value: float | None = None


async def follow_up(pool: Pool, rule: Rule, level: float, sampler: Sampler) -> PooledEvidence:
    """Draws until the fall is proved at `level`, or shown to be absent."""
    # Cases that got better run too: the question is whether the pool fell as a whole.
    strongest = (max(cluster, key=lambda member: abs(member.difference)) for cluster in pool.clusters)
    chosen = [member for member in strongest if member.difference]
    first_gap = sum(member.difference for member in chosen) / (len(chosen) * rule.runs)
    expected_gap = abs(first_gap) * SHARE_THAT_RETURNS
    last_look = max(MIN_LAST_LOOK_PER_CASE, math.ceil(LAST_LOOK / len(chosen)))

    evidence = PooledEvidence(len(chosen))
    try:
        for runs in looks(math.ceil(FIRST_LOOK / len(chosen)), min(last_look, rule.follow_up)):
            pairs = await _draw(chosen, runs, sampler)
            evidence.baseline = sum((baseline for baseline, _ in pairs), Tally())
            evidence.candidate = sum((candidate for _, candidate in pairs), Tally())
            evidence.p_value = mid_p_worse(pairs)
            if evidence.p_value <= level:
                evidence.conclusion = "proved"
                return evidence
            if _log_odds(pairs, expected_gap) <= CLEARED:
                evidence.conclusion = "noise"
                return evidence
        gap = evidence.baseline.rate - evidence.candidate.rate
        is_open = gap > expected_gap and mid_p_worse(pairs) <= rule.alpha
        evidence.conclusion = "open" if is_open else "noise"
    except CannotDraw as stop:
        evidence.conclusion = stop.conclusion
    return evidence


async def _draw(members: list[Member], runs: int, sampler: Sampler) -> tuple[tuple[Tally, Tally], ...]:
    draws = [Draw(member.case, version, runs) for member in members for version in ("baseline", "candidate")]
    drawn = await sampler.draw(draws)
    return tuple(
        (tally(baseline, member.checks), tally(candidate, member.checks))
        for member, baseline, candidate in zip(members, drawn[::2], drawn[1::2], strict=True)
    )


def _log_odds(pairs: tuple[tuple[Tally, Tally], ...], expected_gap: float) -> float:
    """Wald's sequential test, with the candidate's extra failures taken as normally distributed."""
    extra = sum(candidate.failed - baseline.failed for baseline, candidate in pairs)
    expected = expected_gap * sum(candidate.runs for _, candidate in pairs)
    both = [baseline + candidate for baseline, candidate in pairs]
    variance = sum(each.failed * each.passed / (each.runs - 1) for each in both)
    # With no failure at all the variance is 0. This floor then gives the chance of seeing none.
    return expected * (extra - expected / 2) / max(variance, expected / 2, 1e-9)
