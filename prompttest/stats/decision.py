"""Decides what got worse in a whole pull request, with one error budget for all its suites."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field

from prompttest.stats import critical, known_failures, pooled_follow_up, suspects
from prompttest.stats.known_failures import KnownFailuresDecision
from prompttest.stats.pooled import Member, Pool, holm_adjusted, pools_of
from prompttest.stats.pooled_follow_up import PooledEvidence
from prompttest.stats.rises import Rise
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CaseSample, RunAll, Sampler, tally
from prompttest.stats.suspects import Evidence

Task = Awaitable[None]
# With the default `alpha`, the rises that are far over their budgets share a level of 0.006.
FAR_OVER_BUDGET_LEVELS = 2


@dataclass
class PoolDecision:
    pool: Pool
    p_adjusted: float
    worse: bool = False
    evidence: PooledEvidence | None = None


@dataclass
class SuiteDecision:
    """One suite's first runs, and what `decide` makes of them."""

    rule: Rule
    # The cases that have all their first runs on both versions, by index.
    cases: dict[int, CaseSample]
    sampler: Sampler
    rises: list[Rise] = field(default_factory=list)
    # None for a prompt, whose baseline is read from git and needs no list.
    known_failures: KnownFailuresDecision | None = None
    evidence: dict[int, Evidence] = field(default_factory=dict)
    pools: list[PoolDecision] = field(default_factory=list)


# A suite, and its pools that have the very same members.
PooledTest = tuple[SuiteDecision, list[PoolDecision]]


def needs_follow_up(case: CaseSample, rule: Rule) -> bool:
    if not rule.follow_up or case.is_shared or case.shares_failures:
        return False
    if case.critical:
        return case.candidate_failed
    return rule.decide_by != "checks" and bool(suspects.suspected_checks(case, rule))


async def _one_by_one(*tasks: Task) -> None:
    for task in tasks:
        await task


async def decide(suites: Sequence[SuiteDecision], run_all: RunAll = _one_by_one) -> None:
    """Fills in each suite's `evidence`, `pools` and `rises`. `run_all` may overlap the follow-ups."""
    tests = _pooled_tests(suites)
    # A budget is one more test that can turn the pull request red.
    budgets = sum(rise.budget is not None for suite in suites for rise in suite.rises)
    shares = max(1, len(tests) + budgets)
    for suite in suites:
        _decide_rises(suite, shares, budgets)
    await run_all(*_case_tasks(suites), *_pool_tasks(tests, shares))
    await run_all(
        *(
            known_failures.decide(suite.known_failures, suite.cases, suite.rule, suite.sampler, run_all)
            for suite in suites
            if suite.known_failures and suite.cases
        )
    )


def _case_tasks(suites: Sequence[SuiteDecision]) -> list[Task]:
    chosen = [
        (suite, index)
        for suite in suites
        for index, case in suite.cases.items()
        if needs_follow_up(case, suite.rule)
    ]
    # In a drift check the baseline cannot run again, so the same recorded runs pick a suspect and then test
    # it. That favours any case whose record was lucky, so the level is shared among the unsteady ones too.
    recorded = [
        case for suite in suites if not suite.sampler.can_draw("baseline") for case in suite.cases.values()
    ]
    shares = max(len(chosen), sum(map(_has_unsteady_baseline, recorded)))

    async def follow_up(suite: SuiteDecision, index: int) -> None:
        case = suite.cases[index]
        policy = critical.follow_up if case.critical else suspects.follow_up
        # Halved, because a suspect is tested again at every look.
        level = suite.rule.level / shares / 2
        suite.evidence[index] = await policy(index, case, suite.rule, level, suite.sampler)

    def urgency(suspect: tuple[SuiteDecision, int]) -> tuple[bool, int]:
        suite, index = suspect
        case = suite.cases[index]
        return not case.critical, sum(map(bool, case.baseline)) - sum(map(bool, case.candidate))

    # The worst go first, in case `max-calls` leaves no room for all.
    return [follow_up(suite, index) for suite, index in sorted(chosen, key=urgency)]


def _has_unsteady_baseline(case: CaseSample) -> bool:
    tallies = (tally(case.baseline, checks) for checks in suspects.ways_to_fail(case))
    return any(0 < each.passed < each.runs for each in tallies)


def _pooled_tests(suites: Sequence[SuiteDecision]) -> list[PooledTest]:
    """Fills in each suite's `pools`, and gives the distinct tests among them that can be significant."""
    tests: list[PooledTest] = []
    for suite in suites:
        pools = pools_of(suite.cases)
        suite.pools = list(map(PoolDecision, pools, holm_adjusted(pools, suite.rule)))
        # With one check for all cases, that check's pool and the suite's are the same test.
        by_members: dict[tuple[Member, ...], list[PoolDecision]] = {}
        for decision in suite.pools:
            if decision.pool.can_be_significant(suite.rule):
                by_members.setdefault(decision.pool.members, []).append(decision)
        tests += [(suite, same) for same in by_members.values()]
    return tests


def _decide_rises(suite: SuiteDecision, shares: int, budgets: int) -> None:
    for rise in suite.rises:
        rise.is_clear = rise.p_value <= suite.rule.level / shares
        if rise.t_test_p_value is not None:
            # Chance seldom goes far over a budget, so such rises can afford a level of their own.
            level = FAR_OVER_BUDGET_LEVELS * suite.rule.level / budgets
            rise.is_clear = min(rise.p_value, rise.t_test_p_value) <= level


def _pool_tasks(tests: list[PooledTest], shares: int) -> list[Task]:
    """Decides the tests that the first runs settle, and gives a follow-up for each of the others."""

    async def follow_up(suite: SuiteDecision, same: list[PoolDecision], level: float) -> None:
        evidence = await pooled_follow_up.follow_up(same[0].pool, suite.rule, level, suite.sampler)
        for decision in same:
            decision.evidence, decision.worse = evidence, evidence.conclusion in ("proved", "open")

    tasks: list[Task] = []
    for suite, same in tests:
        rule, pool = suite.rule, same[0].pool
        level = rule.level / shares
        if not pool.looks_worse or pool.p_value > rule.alpha:
            continue
        if not rule.follow_up:
            for decision in same:
                decision.worse = decision.p_adjusted <= rule.alpha
        elif pool.p_value <= level:
            for decision in same:
                decision.worse = True
        elif rule.decide_by != "cases" and suite.sampler.can_draw("baseline"):
            tasks.append(follow_up(suite, same, level))
    return tasks
