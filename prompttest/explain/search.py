"""Finds the edit whose undoing repairs a case. Pure: the runs come from a function that it is handed."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from prompttest.gate.statistics import fisher_worse
from prompttest.stats.tally import Tally

RUNS_PER_ROUND = 4
MOST_RUNS = 48
# The chance of naming a harmless edit, shared among the edits.
ALPHA = 0.01
# Log odds of "as good as the baseline" over "as bad as the candidate".
REPAIRED = 3.0
NOT_REPAIRED = -4.0
# In the place of an edit's number: the candidate as it is.
NOTHING_UNDONE = -1


@dataclass(frozen=True)
class Regression:
    """All the runs that the gate made of a regressed case."""

    baseline: Tally
    candidate: Tally
    calls_per_run: int = 1


# Takes (case, edit undone, first run's number) for each batch of RUNS_PER_ROUND runs.
Sampler = Callable[[list[tuple[int, int, int]]], list[Tally]]


class Search:
    def __init__(self, regressions: Sequence[Regression], budget: int, sample: Sampler) -> None:
        self._regressions, self._budget, self._sample = regressions, budget, sample
        # By case and edit undone.
        self.tallies: dict[tuple[int, int], Tally] = defaultdict(Tally)

    def explain(self, edits: Sequence[int], blocks: Sequence[int] = ()) -> dict[int, list[int]]:
        """The cases that each guilty edit explains. `blocks` are tried where no single edit does."""
        rates = [regression.candidate.rate - regression.baseline.rate for regression in self._regressions]
        waiting = sorted(range(len(rates)), key=rates.__getitem__)
        causes: dict[int, list[int]] = defaultdict(list)
        while waiting:
            case = waiting.pop(0)
            edit = self._cause_of(case, edits)
            if edit is None and blocks:
                edit = self._cause_of(case, blocks)
            if edit is not None:
                # One edit often breaks many cases, and trying it alone is far cheaper than a search.
                others = self._also_repaired(edit, waiting)
                causes[edit] += [case, *others]
                waiting = [each for each in waiting if each not in others]
        return dict(causes)

    def _draw(self, arms: list[tuple[int, int]]) -> bool:
        """False once the budget is spent, or the model has stopped answering."""
        cost = RUNS_PER_ROUND * sum(self._regressions[case].calls_per_run for case, _ in arms)
        if cost > self._budget:
            return False
        self._budget -= cost
        for arm, tally in zip(
            arms, self._sample([(*arm, self.tallies[arm].runs) for arm in arms]), strict=True
        ):
            self.tallies[arm] += tally
            if tally.runs < RUNS_PER_ROUND:
                self._budget = 0
        return True

    def _log_odds(self, case: int, edit: int) -> float:
        regression, tally = self._regressions[case], self.tallies[case, edit]
        candidate = regression.candidate + self.tallies[case, NOTHING_UNDONE]
        good = min(0.96, (regression.baseline.passed + 0.5) / (regression.baseline.runs + 1))
        bad = min(good, (candidate.passed + 0.5) / (candidate.runs + 1))
        return tally.passed * math.log(good / bad) + tally.failed * math.log((1 - good) / (1 - bad))

    def _cause_of(self, case: int, edits: Sequence[int]) -> int | None:
        alive = list(edits)
        while alive and self.tallies[case, alive[0]].runs < MOST_RUNS:
            if not self._draw([(case, edit) for edit in (*alive, NOTHING_UNDONE)]):
                break
            alive = [edit for edit in alive if self._log_odds(case, edit) > NOT_REPAIRED]
            leaders = [edit for edit in alive if self._log_odds(case, edit) >= REPAIRED]
            if len(leaders) == 1:
                # Only fresh runs count here: the gate's own picked this case for looking bad.
                rest = sum(
                    (self.tallies[case, e] for e in (*edits, NOTHING_UNDONE) if e != leaders[0]), Tally()
                )
                if fisher_worse(self.tallies[case, leaders[0]], rest) <= ALPHA / len(edits):
                    return leaders[0]
            elif leaders == alive and all(self._log_odds(case, edit) >= 4 * REPAIRED for edit in alive):
                break
        return None

    def _also_repaired(self, edit: int, cases: list[int]) -> list[int]:
        unsure = cases
        while unsure := [
            case
            for case in unsure
            if NOT_REPAIRED < self._log_odds(case, edit) < REPAIRED
            and self.tallies[case, edit].runs < MOST_RUNS / 2
        ]:
            affordable = self._budget // (
                RUNS_PER_ROUND * max(self._regressions[c].calls_per_run for c in unsure)
            )
            if not affordable or not self._draw([(case, edit) for case in unsure[:affordable]]):
                break
        return [case for case in cases if self._log_odds(case, edit) >= REPAIRED]
