"""How far a judge agrees with people, and the file beside a suite that remembers it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from prompttest.checks.judge import judge_id
from prompttest.core.errors import InputError
from prompttest.core.serialize import from_json
from prompttest.gate.result import Calibration
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree
from prompttest.stats.significance import wilson_interval
from prompttest.suite.discovery import without_suffix
from prompttest.suite.types import Suite

FORMAT = 1


@dataclass(frozen=True)
class Share:
    count: int
    of: int
    # 95%, Wilson's.
    interval: tuple[float, float]

    def __str__(self) -> str:
        if not self.of:
            return "none to count"
        low, high = self.interval
        counts = f"{self.count:,} of {self.of:,}"
        return f"{self.count / self.of:.1%} ({counts}; 95% interval {low:.1%} to {high:.1%})"


@dataclass(frozen=True)
class Agreement:
    criterion: str
    # The judge's model, parameters and instruction.
    judge_id: str
    agreement: Share
    # None where both gave one and the same verdict throughout.
    kappa: float | None
    # Of the answers that people failed, those that the judge passed.
    false_passes: Share
    false_fails: Share


@dataclass(frozen=True, kw_only=True)
class CalibrationFile:
    format: int = FORMAT
    criteria: list[Agreement]


def _share(count: int, of: int) -> Share:
    low, high = wilson_interval(count, of)
    return Share(count, of, (round(low, 4), round(high, 4)))


def agreement_of(criterion: str, judge: str, verdicts: Iterable[tuple[bool, bool]]) -> Agreement:
    """`verdicts` are pairs of a person's and the judge's, at least one."""
    counts = Counter(verdicts)
    total, agreed = counts.total(), counts[True, True] + counts[False, False]
    people_pass, judge_pass = (
        counts[True, True] + counts[True, False],
        counts[True, True] + counts[False, True],
    )
    by_chance = (people_pass * judge_pass + (total - people_pass) * (total - judge_pass)) / total**2
    return Agreement(
        criterion,
        judge,
        _share(agreed, total),
        kappa=round((agreed / total - by_chance) / (1 - by_chance), 4) if by_chance < 1 else None,
        false_passes=_share(counts[False, True], total - people_pass),
        false_fails=_share(counts[True, False], people_pass),
    )


def calibration_path(suite_path: str) -> str:
    return f"{without_suffix(suite_path)}.calibration.json"


def stored_agreements(suite_path: str, tree: Tree) -> list[Agreement]:
    """A file that is absent or damaged calibrates nothing."""
    files, path = Files(tree), calibration_path(suite_path)
    try:
        return from_json(CalibrationFile, files.text(path)).criteria if files.exists(path) else []
    except (InputError, ValueError):
        return []


def calibrations_of(suite: Suite, tree: Tree) -> list[Calibration]:
    criteria = dict.fromkeys(
        criterion for case in suite.cases if not case.held_out for criterion in case.criteria
    )
    if not criteria or not suite.judge:
        return []
    known = {
        each.criterion: Calibration(
            each.criterion, each.agreement.of, each.agreement.count / each.agreement.of, each.kappa
        )
        for each in stored_agreements(suite.path, tree)
        if each.judge_id == judge_id(suite.judge) and each.agreement.of
    }
    return [known.get(criterion, Calibration(criterion)) for criterion in criteria]
