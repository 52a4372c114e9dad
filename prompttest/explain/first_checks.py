"""Finds a check for each instruction: one that tells answers with the instruction from answers without it.

The first runs suggest checks and choose among them. Fresh runs must then confirm the choice.
"""

import asyncio
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from prompttest.checks.check import Check
from prompttest.checks.judge import Judge
from prompttest.core import documents
from prompttest.core.errors import InputError, ServiceError, input_error
from prompttest.core.nodes import Fields
from prompttest.explain.changes import traits
from prompttest.explain.changes.answers import ComparedAnswer, Paired
from prompttest.explain.changes.suggestions import (
    JUDGE_OPENING,
    Basis,
    Suggestion,
    differences_in,
    judge_criterion,
    suggest_checks,
)
from prompttest.explain.coverage import Variants, measure
from prompttest.explain.pieces import Piece
from prompttest.gate.estimate import Estimate, estimate
from prompttest.gate.result import CaseResult, CaseSide
from prompttest.gate.runner import Batch
from prompttest.gate.runs import Run
from prompttest.gate.session import Session
from prompttest.prompts.prompt import as_written
from prompttest.repo.files import Files
from prompttest.stats.rule import Tally
from prompttest.stats.significance import mid_p_worse
from prompttest.suite.check_reader import CheckReader
from prompttest.suite.types import AnyRequest, Case

# Of each version, in the first runs and again in the fresh ones.
MIN_ANSWERS = 24
MIN_RUNS = 2
# The first runs only choose, so they may be lenient. Fresh runs share their level among the checks tried.
CHOOSING_LEVEL = 0.05
CONFIRMING_LEVEL = 0.01
MAX_TRIED = 3
NEARLY_EQUAL = 0.8
# By how much the share that passes must fall. The further a check is from the instruction, the more.
MIN_FALL = {
    Basis.STATED: 0.0,
    Basis.MENTIONED: 0.1,
    Basis.OBSERVED: 0.2,
    Basis.JUDGED: 0.0,
    Basis.WORDING: 0.5,
}
# Twice a score's default tolerance: the gate would let a much smaller fall pass.
MIN_SCORE_FALL = 0.1
_FIRST, _FRESH = "", "first checks"

# For each case: how it did with the instruction, and without.
Tallies = tuple[tuple[Tally, Tally], ...]


@dataclass(frozen=True)
class Outcome:
    """What was found for one instruction."""

    piece: Piece
    check: traits.SuggestedCheck | None = None
    # Why the check is only a score. Empty where it is for every case.
    why_score: str = ""
    # How the check did in the fresh runs, with the instruction and without.
    with_it: Tally | None = None
    without_it: Tally | None = None
    # The suite notices its absence already.
    is_covered: bool = False
    # Where there is no check: the first runs differed all the same.
    may_matter: bool = False


@dataclass(frozen=True)
class _Trial:
    suggestion: Suggestion
    check: Check
    tallies: Tallies = ()

    @property
    def totals(self) -> tuple[Tally, Tally]:
        return _total([each[0] for each in self.tallies]), _total([each[1] for each in self.tallies])

    @property
    def fall(self) -> float:
        with_it, without_it = self.totals
        return with_it.rate - without_it.rate if self.tallies else 0.0

    def tells_apart(self, level: float) -> bool:
        return self.fall > MIN_FALL[self.suggestion.basis] and mid_p_worse(self.tallies) <= level


def _total(tallies: list[Tally]) -> Tally:
    return Tally(sum(each.passed for each in tallies), sum(each.runs for each in tallies))


def runs_of_each_case(variants: Variants) -> int:
    """For one version, in the first runs or the fresh ones."""
    return max(MIN_RUNS, math.ceil(MIN_ANSWERS / max(1, len(variants.cases))))


def _runs_with_whole_prompt(variants: Variants) -> int:
    """As many first runs as the gate makes, which then finds them in the cache."""
    return max(variants.suite.rule.runs, runs_of_each_case(variants))


def most_calls(variants: Variants) -> tuple[Estimate, Estimate]:
    """For the model and for the judge, if every instruction needs its fresh runs and the judge."""
    instructions, runs = len(variants.without_each), runs_of_each_case(variants)
    whole_runs = _runs_with_whole_prompt(variants) + runs
    work = [
        (replace(case, checks=(), scores=()), sent)
        for case, sent in zip(variants.cases, variants.whole, strict=True)
    ]
    model, _ = estimate(work, None, whole_runs + 2 * runs * instructions)
    criterion = Check("judge", "", Judge(JUDGE_OPENING), "judge")
    judged = [(replace(case, checks=(criterion,)), sent) for case, sent in work]
    return model, estimate(judged, variants.suite.judge, (whole_runs + runs) * instructions)[1]


def has_own_checks(variants: Variants) -> bool:
    """Then coverage is measured first."""
    return any(case.checks or case.scores for case in variants.cases)


async def find_checks(variants: Variants, session: Session) -> list[Outcome]:
    """Gives an outcome for each instruction. Raises ServiceError if a run is missing."""
    suite = variants.suite
    if not variants.cases:
        raise input_error(
            f"every case of {suite.name} is held out", "add --held-out, or some open cases", suite.path
        )
    has_checks = has_own_checks(variants)
    planned = sum(each.calls for each in most_calls(variants))
    session.prepare([suite], planned + (variants.calls if has_checks else 0))
    if suite.judge:
        session.connect(suite.judge, "candidate")
    covered = [False] * len(variants.without_each)
    if has_checks:
        (measured,) = (await measure([variants], session, None)).suites
        covered = [bool(each.covered) for each in measured.instructions]
    finder = _CheckFinder(variants, session)

    async def outcome_of(index: int) -> Outcome:
        piece, without = variants.without_each[index]
        return Outcome(piece, is_covered=True) if covered[index] else await finder.find(piece, without)

    return await asyncio.gather(*map(outcome_of, range(len(covered))))


class _CheckFinder:
    def __init__(self, variants: Variants, session: Session) -> None:
        self._variants, self._suite = variants, variants.suite
        self._runner = session.runner(variants.suite)
        self._reader = CheckReader(
            Fields(self._suite.path, 1), Files(session.workspace.head_tree), self._suite.path
        )

    async def find(self, piece: Piece, without: list[AnyRequest]) -> Outcome:
        """`without` has each case's request, less this instruction."""
        # An example's words are one answer's wording, and it gives a judge no rule.
        instruction = "" if piece.kind == "example" else piece.text
        answers = _paired(self._variants.cases, *await self._run_both(without, [], _FIRST))
        differences = differences_in(answers)
        suggested = self._readable(suggest_checks(instruction, differences, answers))
        tried = await self._try(suggested, without, _FIRST)

        for basis in Basis:
            chosen = _most_promising([each for each in tried if each.suggestion.basis == basis])
            if basis == Basis.JUDGED and self._suite.judge and instruction:
                chosen = self._readable([judge_criterion(instruction)])
            for fresh in await self._try(chosen, without, _FRESH):
                if not fresh.tells_apart(CONFIRMING_LEVEL / len(chosen)):
                    continue
                why_score = await self._why_only_a_score(fresh)
                if not why_score or fresh.fall >= MIN_SCORE_FALL:
                    return Outcome(piece, fresh.suggestion.check, why_score, *fresh.totals)
        return Outcome(piece, may_matter=bool(differences or _most_promising(tried)))

    def _readable(self, suggestions: list[Suggestion]) -> list[_Trial]:
        """Reads the checks as a suite does, and keeps each that all of the suite's cases can have, once."""
        trials: dict[str, _Trial] = {}
        for suggestion in suggestions:
            with suppress(InputError):
                written = json.dumps(suggestion.check, ensure_ascii=False)
                check = self._reader.read(documents.parse_yaml(written, self._suite.path))
                if not any(check.evaluator.mistakes(case.variables) for case in self._suite.cases):
                    trials.setdefault(check.id, _Trial(suggestion, check))
        return list(trials.values())

    async def _try(self, trials: list[_Trial], without: list[AnyRequest], series: str) -> list[_Trial]:
        """Applies the checks to both versions. A run that was made before is not called again."""
        if not trials:
            return []
        with_it, without_it = await self._run_both(without, [each.check for each in trials], series)
        tried = []
        for trial in trials:
            pairs = zip(with_it, without_it, strict=True)
            tallies = [(_tally(before, trial.check), _tally(after, trial.check)) for before, after in pairs]
            tried.append(
                replace(trial, tallies=tuple(each for each in tallies if each[0].runs and each[1].runs))
            )
        return tried

    async def _run_both(
        self, without: list[AnyRequest], checks: list[Check], series: str
    ) -> tuple[list[list[Run]], list[list[Run]]]:
        """Gives each case's runs with the instruction, and without."""
        count = runs_of_each_case(self._variants)
        return await asyncio.gather(
            self._run(self._variants.whole, checks, series, count), self._run(without, checks, series, count)
        )

    async def _run(
        self, requests: list[AnyRequest], checks: list[Check], series: str, count: int
    ) -> list[list[Run]]:
        batches = [
            Batch(replace(case, checks=tuple(checks), scores=()), request, count, series=series)
            for case, request in zip(self._variants.cases, requests, strict=True)
        ]
        answers = await self._runner.run(batches)
        if error := next((run.error for runs in answers for run in runs if run.error), None):
            raise ServiceError(error)
        return answers

    async def _why_only_a_score(self, fresh: _Trial) -> str:
        """Gives the reason why the check cannot go under `every_case`, or nothing if it can."""
        if fresh.suggestion.basis not in (Basis.STATED, Basis.JUDGED):
            return "the instruction does not spell it out, so a right answer could fail it"
        if len(fresh.tallies) < len(self._suite.cases):
            return "some cases are held out, or had no whole answer"
        # Where the model slips now and then, a harmless edit moves the slips to other cases.
        slips = "some answers fail it even with the instruction"
        if fresh.totals[0].failed:
            return slips
        count = _runs_with_whole_prompt(self._variants)
        answers = await self._run(self._variants.whole, [fresh.check], _FIRST, count)
        return slips if any(_tally(runs, fresh.check).failed for runs in answers) else ""


def _most_promising(tried: list[_Trial]) -> list[_Trial]:
    """The largest falls come first. Among those that differ by little, the suggestions' own order decides."""
    promising = [each for each in tried if each.tells_apart(CHOOSING_LEVEL)]
    largest = max((each.fall for each in promising), default=0)
    return sorted(promising, key=lambda each: each.fall < NEARLY_EQUAL * largest)[:MAX_TRIED]


def _tally(runs: list[Run], check: Check) -> Tally:
    """An answer that was cut off fails every check, but that says something only about its length."""
    counted = [run for run in runs if not run.defect or check.kind in ("max_words", "max_length")]
    return Tally(sum(check.name not in run.failures for run in counted), len(counted))


def _paired(cases: Sequence[Case], with_it: list[list[Run]], without_it: list[list[Run]]) -> list[Paired]:
    """Leaves out held-out cases, since a check may quote what it was made from."""
    paired = []
    for case, before, after in zip(cases, with_it, without_it, strict=True):
        if not case.held_out:
            variables = {name: as_written(value) for name, value in case.variables.items()}
            known = CaseResult(
                case.id, False, "new", None, CaseSide(0, 0), turns=list(case.turns), variables=variables
            )
            paired.append(
                Paired(known, *([ComparedAnswer(run, known) for run in runs] for runs in (before, after)))
            )
    return paired
