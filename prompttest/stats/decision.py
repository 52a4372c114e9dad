"""Decides what got worse in a whole pull request, with one error budget for all its suites."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field

from prompttest.stats import known_failures, pooled, scores, suspects
from prompttest.stats.known_failures import KnownFailuresDecision
from prompttest.stats.pooled import Member, Pool, PooledEvidence, holm_adjusted, pools_of
from prompttest.stats.rises import Rise
from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CaseSample, RunAll, Sampler, looks, tally
from prompttest.stats.scores import ScoreDecision
from prompttest.stats.suspects import Evidence

# With the default `alpha`, the rises that are far over their budgets share a level of 0.006.
FAR_OVER_BUDGET_LEVELS = 2
# Once a fall is proved in a suite, only so many of its suspects get fresh runs, and only for the report.
SUSPECTS_FOR_REPORT = 3
RUNS_FOR_REPORT = 40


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
    scores: list[ScoreDecision] = field(default_factory=list)
    evidence: dict[int, Evidence] = field(default_factory=dict)
    pools: list[PoolDecision] = field(default_factory=list)
    # The suspects that are left to the pass rule, because the verdict was certain without them.
    not_followed_up: list[int] = field(default_factory=list)

    @property
    def has_proved_fall(self) -> bool:
        if any(each.conclusion == "proved" for each in self.evidence.values()):
            return True
        if any(score.worse for score in self.scores):
            return True
        return self.rule.decide_by != "cases" and any(each.worse for each in self.pools)


# A suite's pools that have the very same members.
PooledTest = list[PoolDecision]


async def _one_by_one(*tasks: Awaitable[None]) -> None:
    for task in tasks:
        await task


async def decide(suites: Sequence[SuiteDecision], run_all: RunAll = _one_by_one) -> None:
    """Fills in what each suite's runs show. `run_all` may overlap the follow-ups."""
    tests = list(map(_pooled_tests, suites))
    # A budget is one more test that can turn the pull request red.
    budgets = sum(rise.budget is not None for suite in suites for rise in suite.rises)
    # Each score that changed is one more too.
    scored = sum(bool(score.sample.changed) for suite in suites for score in suite.scores)
    pool_shares = max(1, sum(map(len, tests)) + budgets + scored)

    found = list(map(_suspects, suites))
    # In a drift check the baseline cannot run again, so the same recorded runs pick a suspect and then test
    # it. That favours any case whose record was lucky, so the level is shared among the unsteady ones too.
    recorded = [
        case for suite in suites if not suite.sampler.can_draw("baseline") for case in suite.cases.values()
    ]
    case_shares = max(1, sum(map(len, found)), sum(map(_has_unsteady_baseline, recorded)))

    async def decide_suite(
        suite: SuiteDecision, own_tests: list[PooledTest], own_suspects: list[int]
    ) -> None:
        _decide_rises(suite, pool_shares, budgets)
        pool_level = suite.rule.level / pool_shares
        # Halved, because a suspect is tested again at every look.
        case_level = suite.rule.level / case_shares / 2
        # Halved, because a score is tested on its first runs and again on fresh ones.
        score_level = pool_level / 2
        score_hints = _decide_scores_by_first_runs(suite, score_level)
        # A hint is a fall that the first runs suggest, and do not prove.
        hints = _decide_by_first_runs(suite, own_tests, pool_level)
        await _FollowUps(suite, case_level, pool_level, run_all).settle(own_suspects, hints)
        await _settle_scores(suite, score_hints, score_level, run_all)
        if suite.known_failures and suite.cases:
            await known_failures.decide(suite.known_failures, suite.cases, suite.rule, suite.sampler, run_all)

    await run_all(*map(decide_suite, suites, tests, found))


def _suspects(suite: SuiteDecision) -> list[int]:
    """The worst come first, in case `max-calls` leaves no room for all."""
    cases = suite.cases
    found = [index for index, case in cases.items() if suspects.needs_follow_up(case, suite.rule)]
    return sorted(found, key=lambda index: (not cases[index].critical, -suspects.first_fall(cases[index])))


def _has_unsteady_baseline(case: CaseSample) -> bool:
    tallies = (tally(case.baseline, checks) for checks in suspects.ways_to_fail(case))
    return any(0 < each.passed < each.runs for each in tallies)


def _pooled_tests(suite: SuiteDecision) -> list[PooledTest]:
    """Fills in the suite's `pools`, and gives the distinct tests among them that can be significant."""
    pools = pools_of(suite.cases)
    suite.pools = list(map(PoolDecision, pools, holm_adjusted(pools, suite.rule)))
    # With one check for all cases, that check's pool and the suite's are the same test.
    by_members: dict[tuple[Member, ...], PooledTest] = {}
    for decision in suite.pools:
        if decision.pool.can_be_significant(suite.rule):
            by_members.setdefault(decision.pool.members, []).append(decision)
    return list(by_members.values())


def _decide_rises(suite: SuiteDecision, shares: int, budgets: int) -> None:
    for rise in suite.rises:
        rise.is_clear = rise.p_value <= suite.rule.level / shares
        if rise.t_test_p_value is not None:
            # Chance seldom goes far over a budget, so such rises can afford a level of their own.
            level = FAR_OVER_BUDGET_LEVELS * suite.rule.level / budgets
            rise.is_clear = min(rise.p_value, rise.t_test_p_value) <= level


def _decide_by_first_runs(suite: SuiteDecision, tests: list[PooledTest], level: float) -> list[PooledTest]:
    """Decides the pooled tests that need no fresh runs, and gives the others."""
    rule, hints = suite.rule, []
    for test in tests:
        pool = test[0].pool
        if not pool.looks_worse or pool.p_value > rule.alpha:
            continue
        if rule.follow_up and pool.p_value <= level:
            for decision in test:
                decision.worse = True
        else:
            hints.append(test)

    if not rule.follow_up or suite.has_proved_fall:
        for test in hints:
            for decision in test:
                decision.worse = decision.p_adjusted <= rule.alpha
        return []
    return hints if rule.decide_by != "cases" and suite.sampler.can_draw("baseline") else []


def _decide_scores_by_first_runs(suite: SuiteDecision, level: float) -> list[ScoreDecision]:
    """Decides the scores whose fall is clear, and gives the others that fell by more than their tolerance."""
    fallen = [score for score in suite.scores if score.sample.has_fallen_by(score.tolerance)]
    for score in fallen:
        score.worse = score.sample.p_value <= level
    return [score for score in fallen if not score.worse]


async def _settle_scores(
    suite: SuiteDecision, hints: list[ScoreDecision], level: float, run_all: RunAll
) -> None:
    rule = suite.rule
    if not rule.follow_up or suite.has_proved_fall:
        for score in hints:
            score.worse = score.sample.p_value <= rule.alpha / len(suite.scores)
    elif suite.sampler.can_draw("baseline"):
        await run_all(*(scores.follow_up(score, rule, level) for score in hints))


@dataclass
class _FollowUps:
    """Gives one suite its fresh runs, until all is settled or the verdict is certain."""

    suite: SuiteDecision
    case_level: float
    pool_level: float
    run_all: RunAll

    async def settle(self, all_suspects: list[int], hints: list[PooledTest]) -> None:
        """The suspects go in step, so that what is followed up does not depend on which answer came first."""
        suite, unsettled = self.suite, all_suspects
        for runs in looks(suspects.FIRST_LOOK, suite.rule.follow_up):
            if suite.has_proved_fall:
                break
            await self.run_all(
                *(self._of_case(index, runs) for index in unsettled), *map(self._of_pool, hints)
            )
            hints = []
            unsettled = [
                index for index in unsettled if suite.evidence[index].conclusion in ("open", "unproved")
            ]
        if suite.has_proved_fall:
            await self._wind_up(all_suspects, unsettled)

    async def _wind_up(self, all_suspects: list[int], unsettled: list[int]) -> None:
        """Follows up the critical cases and the worst suspects, and leaves the others to the pass rule."""
        suite = self.suite
        enough = min(RUNS_FOR_REPORT, suite.rule.follow_up)
        critical = [index for index in unsettled if suite.cases[index].critical]
        others = [index for index in unsettled if index not in critical and self._runs_of(index) < enough]
        await self.run_all(
            *(self._of_case(index, suite.rule.follow_up) for index in critical),
            *(self._of_case(index, enough) for index in others[:SUSPECTS_FOR_REPORT]),
        )
        left_out = set(others[SUSPECTS_FOR_REPORT:])
        for index in all_suspects:
            # The verdict needs no more runs, so `max-calls` cannot make it undecided.
            is_cut_off = index not in left_out and suite.evidence[index].conclusion == "unexamined"
            if index in left_out or (is_cut_off and not suite.cases[index].critical):
                suite.evidence.pop(index, None)
                suite.not_followed_up.append(index)

    def _runs_of(self, index: int) -> int:
        evidence = self.suite.evidence.get(index)
        return evidence.candidate_runs if evidence else 0

    async def _of_case(self, index: int, max_runs: int) -> None:
        suite = self.suite
        suite.evidence[index] = await suspects.follow_up(
            index, suite.cases[index], suite.rule, self.case_level, suite.sampler, max_runs
        )

    async def _of_pool(self, test: PooledTest) -> None:
        evidence = await pooled.follow_up(test[0].pool, self.suite.rule, self.pool_level, self.suite.sampler)
        for decision in test:
            decision.evidence, decision.worse = evidence, evidence.conclusion in ("proved", "open")
