"""Tests that pool many cases. A rule that is dropped now and then may flip no single case."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from prompttest.stats import power, significance
from prompttest.stats.rule import Rule, Tally, total
from prompttest.stats.sampling import CannotDraw, CaseSample, Checks, Conclusion, Draw, Sampler, looks, tally

# What is pooled: one check, the cases' own checks of one kind, all checks of one group, or everything.
PoolScope = Literal["check", "kind", "group", "suite"]
TestName = Literal["fisher", "sign_flip", "stratified_fisher"]

# Runs of each version at the first look and at the last, over all the chosen cases together.
FIRST_LOOK = 20
LAST_LOOK = 640
# However many cases differed, each gets this many runs before the gap counts as open.
MIN_LAST_LOOK_PER_CASE = 8
# The cases were chosen because they differed, so a real fall shows again at only a part of its first size.
SHARE_THAT_RETURNS = 1 / 3
# Log odds of "that fall is there" over "nothing changed" at which the pool is cleared.
CLEARED = -3.5


@dataclass(frozen=True, slots=True)
class Member:
    """One case's part in a pool."""

    case: int
    checks: Checks
    # The same for cases that share answers.
    cluster: int
    baseline: Tally
    candidate: Tally

    @property
    def difference(self) -> int:
        """How many more runs the candidate failed."""
        return self.candidate.failed - self.baseline.failed


@dataclass(frozen=True)
class Pool:
    scope: PoolScope
    name: str
    members: tuple[Member, ...]

    @cached_property
    def baseline(self) -> Tally:
        return total(member.baseline for member in self.members)

    @cached_property
    def candidate(self) -> Tally:
        return total(member.candidate for member in self.members)

    @cached_property
    def clusters(self) -> list[list[Member]]:
        """Cases that share their answers count as one."""
        by_cluster = defaultdict(list)
        for member in self.members:
            by_cluster[member.cluster].append(member)
        return list(by_cluster.values())

    @property
    def differences(self) -> list[int]:
        return [sum(member.difference for member in cluster) for cluster in self.clusters]

    @property
    def looks_worse(self) -> bool:
        return self.candidate.rate < self.baseline.rate

    @property
    def test(self) -> TestName:
        if self.baseline.runs != self.candidate.runs:
            # Only a record has more runs than the candidate.
            return "stratified_fisher"
        is_run_once = self.candidate.runs == len(self.members)
        return "fisher" if is_run_once and not self.baseline.failed else "sign_flip"

    @cached_property
    def p_value(self) -> float:
        """Of the first runs, two-sided. The sign-flip test on single runs is McNemar's exact test."""
        if self.test == "sign_flip":
            return significance.sign_flip(self.differences)
        if self.test == "fisher":
            cases = len(self.clusters)
            passed = sum(not difference for difference in self.differences)
            return significance.fisher_two_sided(Tally(cases, cases), Tally(passed, cases))
        pairs = tuple((cluster[0].baseline, cluster[0].candidate) for cluster in self.clusters)
        return min(1.0, 2 * significance.mid_p_worse(pairs))

    def can_be_significant(self, rule: Rule) -> bool:
        """A pool of too few cases never is, so it takes no share of the error budget."""
        return power.failing_cases_needed(len(self.clusters), rule.runs, rule.alpha) is not None

    def visible_fall(self, rule: Rule) -> float | None:
        if self.test == "stratified_fisher":
            # The noise of as many runs as the candidate has, which understates what a record can show.
            scale = self.candidate.runs / self.baseline.runs
        else:
            scale = 1
        passes = [scale * sum(member.baseline.passed for member in cluster) for cluster in self.clusters]
        now = [sum(member.candidate.passed for member in cluster) for cluster in self.clusters]
        differences = [before - after for before, after in zip(passes, now, strict=True)]
        return power.visible_fall(passes, differences, self.candidate.runs, rule.alpha)


def pools_of(cases: dict[int, CaseSample]) -> list[Pool]:
    """Every pool of a suite. `cases` are those that have all their runs on both versions, by index."""
    members: dict[tuple[PoolScope, str], list[Member]] = defaultdict(list)
    uses = Counter(name for case in cases.values() for name in case.checks)
    shared = {name for name, count in uses.items() if count == len(cases)}
    clusters = clusters_of(cases)
    for index, case in cases.items():
        whole = _member(index, case, case.all_checks, clusters[index])
        members["suite", ""].append(whole)
        if case.group is not None:
            members["group", case.group].append(whole)
        if not case.names_failures:
            continue
        # Forty cases that each look for their own order number must show what one templated check would.
        # So each case's first `contains` is pooled with the others' first, its second with their second.
        positions: Counter[str] = Counter()
        for name, kind in case.checks.items():
            member = (
                whole if len(case.checks) == 1 else _member(index, case, frozenset([name]), whole.cluster)
            )
            members["check", name].append(member)
            if name not in shared:
                positions[kind] += 1
                place = "" if positions[kind] == 1 else f" no. {positions[kind]}"
                members["kind", f"{kind} (each case's own{place})"].append(member)
    pools = [Pool(scope, name, tuple(found)) for (scope, name), found in members.items()]
    return [pool for pool in pools if pool.scope != "kind" or len({m.checks for m in pool.members}) > 1]


def clusters_of(cases: dict[int, CaseSample]) -> dict[int, int]:
    """Gives cases one number where they share a request on either version, also by way of other cases."""
    by_request: dict[Hashable, list[int]] = defaultdict(list)
    for index, case in cases.items():
        for request in {case.request, case.baseline_request} - {None}:
            by_request[request].append(index)
    clusters: dict[int, int] = {}
    for first in cases:
        waiting = [first]
        while waiting:
            index = waiting.pop()
            if index not in clusters:
                clusters[index] = first
                waiting += by_request.pop(cases[index].request, [])
                waiting += by_request.pop(cases[index].baseline_request, [])
    return clusters


def _member(index: int, case: CaseSample, checks: Checks, cluster: int) -> Member:
    return Member(index, checks, cluster, tally(case.baseline, checks), tally(case.candidate, checks))


def holm_adjusted(pools: Sequence[Pool], rule: Rule) -> list[float]:
    """Each pool's p-value, corrected among the suite's pools of the same scope."""
    adjusted = [1.0] * len(pools)
    for scope in {pool.scope for pool in pools}:
        family = [n for n, pool in enumerate(pools) if pool.scope == scope and pool.can_be_significant(rule)]
        for number, p_value in zip(
            family, significance.holm([pools[n].p_value for n in family]), strict=True
        ):
            adjusted[number] = p_value
    return adjusted


@dataclass
class PooledEvidence:
    """The fresh runs alone."""

    cases: int
    conclusion: Conclusion = "unexamined"
    baseline: Tally = field(default_factory=Tally)
    candidate: Tally = field(default_factory=Tally)
    p_value: float | None = None


async def follow_up(pool: Pool, rule: Rule, level: float, sampler: Sampler) -> PooledEvidence:
    """Settles a hint in the first runs: draws until the fall is proved at `level`, or shown to be absent."""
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
            evidence.baseline = total(baseline for baseline, _ in pairs)
            evidence.candidate = total(candidate for _, candidate in pairs)
            evidence.p_value = significance.mid_p_worse(pairs)
            if evidence.p_value <= level:
                evidence.conclusion = "proved"
                return evidence
            if _log_odds(pairs, expected_gap) <= CLEARED:
                evidence.conclusion = "noise"
                return evidence
        gap = evidence.baseline.rate - evidence.candidate.rate
        is_open = gap > expected_gap and significance.mid_p_worse(pairs) <= rule.alpha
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
