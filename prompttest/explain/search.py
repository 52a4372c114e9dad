"""Finds the edit whose undoing repairs a case. Pure: the runs come from a sampler."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from prompttest.stats.rule import Tally
from prompttest.stats.sampling import CannotDraw, Checks, Draw, Sampler
from prompttest.stats.significance import fisher_worse

RUNS_PER_ROUND = 4
MAX_ROUNDS = 12
# A few runs take as long as many, so a round of no more runs than this is drawn together with the next.
SMALL_ROUND = 20
# Log odds of "as good as the baseline" over "as bad as the candidate".
REPAIRED = 3.0
NOT_REPAIRED = -4.0
# In the place of an edit's number: the candidate as it is.
NOTHING_UNDONE = -1
# For a fall across cases, where many cases that slip are treated as one that falls.
POOL_RUNS_PER_ROUND = 20
MAX_POOL_CASES = 20


@dataclass(frozen=True)
class Regression:
    """All the runs that the gate made of a regressed case."""

    baseline: Tally
    candidate: Tally
    runs_per_round: int = RUNS_PER_ROUND


def smoothed_rate(tally: Tally) -> float:
    """The pass rate, kept away from 0 and 1."""
    return (tally.passed + 0.5) / (tally.runs + 1)


class Search:
    """A draw's version is the number of the edit that is undone."""

    # The level at which an edit is named, shared among the edits. Each round tests at it anew.
    ALPHA = 0.01

    def __init__(self, regressions: Sequence[Regression], sampler: Sampler) -> None:
        self._regressions, self._sampler = regressions, sampler
        # By case and edit undone.
        self.tallies: dict[tuple[int, int], Tally] = defaultdict(Tally)

    async def explain(self, edits: Sequence[int], blocks: Sequence[int] = ()) -> dict[int, list[int]]:
        """The cases that each guilty edit explains. `blocks` are tried where no single edit does."""
        rates = [regression.candidate.rate - regression.baseline.rate for regression in self._regressions]
        waiting = sorted(range(len(rates)), key=rates.__getitem__)
        causes: dict[int, list[int]] = defaultdict(list)
        while waiting:
            case = waiting.pop(0)
            edit = await self._cause_of(case, edits)
            if edit is None and blocks:
                edit = await self._cause_of(case, blocks)
            if edit is not None:
                # One edit often breaks many cases, and trying it alone is far cheaper than a search.
                others = await self._also_repaired(edit, waiting)
                causes[edit] += [case, *others]
                waiting = [each for each in waiting if each not in others]
        return dict(causes)

    async def _draw(self, arms: list[tuple[int, int]]) -> bool:
        """Gives each case and edit another round. False where the budget is too small, or calls fail."""
        sizes = [self._regressions[case].runs_per_round for case, _ in arms]
        # One round is enough for a case that never passes now.
        is_partial_fall = any(self._regressions[case].candidate.passed for case, _ in arms)
        rounds = 2 if is_partial_fall and sum(sizes) <= SMALL_ROUND else 1
        draws = [
            Draw(case, edit, self.tallies[case, edit].runs + rounds * size)
            for (case, edit), size in zip(arms, sizes, strict=True)
        ]
        try:
            drawn = await self._sampler.draw(draws)
        except CannotDraw:
            return False
        for arm, runs in zip(arms, drawn, strict=True):
            self.tallies[arm] = Tally(sum(not failed for failed in runs), len(runs))
        return True

    def _rounds(self, case: int, edit: int) -> int:
        return self.tallies[case, edit].runs // self._regressions[case].runs_per_round

    def _expected_rates(self, case: int, edit: int) -> tuple[float, float]:
        """The pass rate to expect if undoing the edit repairs the case, and the one if it does not."""
        regression = self._regressions[case]
        candidate = regression.candidate + self.tallies[case, NOTHING_UNDONE]
        return smoothed_rate(regression.baseline), smoothed_rate(candidate)

    def _log_odds(self, case: int, edit: int) -> float:
        good, bad = self._expected_rates(case, edit)
        # Even a baseline that never failed is allowed a slip about once in six rounds.
        good = min(good, 1 - 0.16 / self._regressions[case].runs_per_round)
        bad = min(bad, good)
        tally = self.tallies[case, edit]
        return tally.passed * math.log(good / bad) + tally.failed * math.log((1 - good) / (1 - bad))

    async def _cause_of(self, case: int, edits: Sequence[int]) -> int | None:
        alive = list(edits)
        while alive and self._rounds(case, alive[0]) < MAX_ROUNDS:
            if not await self._draw([(case, edit) for edit in (*alive, NOTHING_UNDONE)]):
                break
            alive = [edit for edit in alive if self._log_odds(case, edit) > NOT_REPAIRED]
            leaders = [edit for edit in alive if self._log_odds(case, edit) >= REPAIRED]
            if len(leaders) == 1:
                # Only fresh runs count here: the gate's own picked this case for looking bad.
                others = [self.tallies[case, edit] for edit in (*edits, NOTHING_UNDONE) if edit != leaders[0]]
                level = self.ALPHA / len(edits)
                if fisher_worse(self.tallies[case, leaders[0]], sum(others, Tally())) <= level:
                    return leaders[0]
            elif leaders == alive and all(self._log_odds(case, edit) >= 4 * REPAIRED for edit in alive):
                # Undoing any one of several edits repairs the case, so none of them is the cause alone.
                break
        return None

    async def _also_repaired(self, edit: int, cases: list[int]) -> list[int]:
        at_once = len(cases)
        while at_once:
            unsure = [case for case in cases if self._is_unsure(case, edit)]
            if not unsure:
                break
            if not await self._draw([(case, edit) for case in unsure[:at_once]]):
                # What is left of the budget may still do for fewer cases.
                at_once //= 2
        return [case for case in cases if self._log_odds(case, edit) >= REPAIRED]

    def _is_unsure(self, case: int, edit: int) -> bool:
        is_open = NOT_REPAIRED < self._log_odds(case, edit) < REPAIRED
        return is_open and self._rounds(case, edit) < MAX_ROUNDS / 2


def most_fallen(falls: Mapping[int, int]) -> list[int]:
    """The cases to run again. `falls` has, by case, how many more first runs the candidate failed."""
    fallen = [case for case, fall in falls.items() if fall > 0]
    return sorted(fallen, key=lambda case: -falls[case])[:MAX_POOL_CASES]


class PoolSearch(Search):
    """Searches for the cause of a fall across cases. Its only case, number 0, stands for them all."""

    # Lower than for one case, because a small fall takes many rounds.
    ALPHA = 0.003

    def __init__(self, baseline: Tally, candidate: Tally, sampler: Sampler, cases: int) -> None:
        """The tallies are the whole pool's. The sampler has only the cases that fell most."""
        super().__init__([Regression(baseline, candidate, POOL_RUNS_PER_ROUND)], PoolSampler(sampler, cases))
        self._share_kept = smoothed_rate(candidate) / smoothed_rate(baseline)

    def _expected_rates(self, case: int, edit: int) -> tuple[float, float]:
        # The chosen cases pass more or less often than the pool, so it gives only the size of the fall.
        others = [tally for (_, undone), tally in self.tallies.items() if undone != edit]
        bad = smoothed_rate(sum(others, Tally()))
        return bad / self._share_kept, bad


class PoolSampler:
    """Shares the runs of a draw out among the cases, in turn."""

    def __init__(self, sampler: Sampler, cases: int) -> None:
        self._sampler, self._cases = sampler, cases

    def can_draw(self, version: Hashable) -> bool:
        return self._sampler.can_draw(version)

    async def draw(self, draws: Sequence[Draw]) -> list[list[Checks]]:
        shares = [
            Draw(case, draw.version, len(range(case, draw.runs, self._cases)))
            for draw in draws
            for case in range(self._cases)
        ]
        drawn = iter(await self._sampler.draw(shares))
        return [[run for _ in range(self._cases) for run in next(drawn)] for _ in draws]
