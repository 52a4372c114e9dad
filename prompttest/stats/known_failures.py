"""Finds the cases of an application that fail on both versions, and those that no longer need to be listed.

Such a case proves nothing: a copy may lack a file, or the baseline may have loaded the candidate's code.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from prompttest.stats.rule import Rule
from prompttest.stats.sampling import CannotDraw, CaseSample, Checks, Draw, RunAll, Sampler, tally

# Fresh runs of each version at the first look, and at the last.
LOOKS = (10, 30)
# So many cases get fresh runs first. If one of them fails, the verdict is certain and the others need none.
WORST_CASES = 3


@dataclass
class KnownFailuresDecision:
    """Cases are named by their index."""

    # The share of the cases that may fail on both versions. Without one, each must be listed.
    share: float = 0.0
    # Those that fail on both versions, and that the share covers.
    within_share: list[int] = field(default_factory=list)
    # Those that fail on both versions, and are not covered.
    uncovered: list[int] = field(default_factory=list)
    # Those that are listed, and passed all their first and fresh runs.
    recovered: list[int] = field(default_factory=list)


async def decide(
    decision: KnownFailuresDecision,
    cases: Mapping[int, CaseSample],
    rule: Rule,
    sampler: Sampler,
    run_all: RunAll,
) -> None:
    """Fills in the decision."""
    failing = [index for index, case in cases.items() if _fails_on_both(case) and not case.is_listed]
    # A critical case must be named: a share would take it in without anyone deciding so.
    counted = [index for index in failing if decision.share and not cases[index].critical]
    if counted and len(counted) / len(cases) <= decision.share:
        decision.within_share = counted
    if not sampler.can_draw("baseline"):
        # Nothing can leak into a record.
        return
    if counted and not decision.within_share:
        decision.uncovered = failing
        return
    looks = [min(runs, rule.follow_up) for runs in LOOKS]
    to_name = sorted(set(failing) - set(counted))
    decision.uncovered = await _confirmed(to_name, cases, looks, sampler, run_all)
    decision.recovered = await _recovered(cases, looks, sampler, run_all)


def should_be_listed(case: CaseSample, rule: Rule) -> bool:
    """Takes in more than the cases that clearly fail today, so that a team is asked only once."""
    if case.critical:
        # On the list, it would no longer be red for a single failure.
        return _fails_on_both(case)
    if case.baseline_failed and case.candidate_failed:
        return True
    return not all(rule.passes(tally(runs, case.all_checks)) for runs in (case.baseline, case.candidate))


def mostly_fail(runs: Sequence[Checks]) -> bool:
    """Whether two thirds of the runs fail."""
    return 3 * sum(map(bool, runs)) >= 2 * len(runs)


def _fails_on_both(case: CaseSample) -> bool:
    return mostly_fail(case.baseline) and mostly_fail(case.candidate)


async def _confirmed(
    failing: list[int], cases: Mapping[int, CaseSample], looks: list[int], sampler: Sampler, run_all: RunAll
) -> list[int]:
    """The failing cases that fresh runs do not clear."""
    cleared = set()

    async def follow_up(index: int) -> None:
        case = cases[index]
        first_runs = {"candidate": case.candidate}
        if not case.is_shared:
            first_runs["baseline"] = case.baseline
        # Where there can be no fresh runs, the first runs stand.
        with suppress(CannotDraw):
            for runs in looks:
                drawn = await sampler.draw([Draw(index, version, runs) for version in first_runs])
                both = zip(first_runs.values(), drawn, strict=True)
                if not all(mostly_fail([*first, *fresh]) for first, fresh in both):
                    cleared.add(index)
                    return

    def passes(index: int) -> int:
        return sum(not failed for failed in (*cases[index].baseline, *cases[index].candidate))

    ordered = sorted(failing, key=passes)
    worst, others = ordered[:WORST_CASES], ordered[WORST_CASES:]
    await run_all(*map(follow_up, worst))
    if cleared.issuperset(worst):
        await run_all(*map(follow_up, others))
    return [index for index in failing if index not in cleared]


async def _recovered(
    cases: Mapping[int, CaseSample], looks: list[int], sampler: Sampler, run_all: RunAll
) -> list[int]:
    recovered = []

    async def follow_up(index: int) -> None:
        with suppress(CannotDraw):
            for runs in looks:
                (fresh,) = await sampler.draw([Draw(index, "candidate", runs)])
                if any(fresh):
                    return
            recovered.append(index)

    # A critical case may be listed for a failure that is too rare to show in these runs.
    listed = [index for index, case in cases.items() if case.is_listed and not case.critical]
    if looks[-1] == LOOKS[-1]:
        await run_all(*(follow_up(index) for index in listed if not cases[index].candidate_failed))
    return sorted(recovered)
