"""How far a judge agrees with people, and the file beside a suite that remembers it."""

import csv
import io
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from itertools import chain, zip_longest
from statistics import fmean, pvariance

from prompttest.checks.judge import Scale, judge_id
from prompttest.core.errors import InputError, Problems, input_error
from prompttest.core.nodes import BOOLEANS, Fields, Text, as_fields, as_flag, error_at, show
from prompttest.core.serialize import from_json
from prompttest.gate.result import Calibration, SuiteResult
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree
from prompttest.stats.significance import wilson_interval
from prompttest.suite.discovery import without_suffix
from prompttest.suite.tables import parse_table
from prompttest.suite.types import Suite

# A spreadsheet shows what follows this as text, whatever it starts with.
TEXT_MARK = "'"
_VERDICTS = {"pass": True, "passed": True, "p": True, "fail": False, "failed": False, "f": False}
FORMAT = 1
# How a criterion with a scale ends.
_SCALE = re.compile(r"\(from (-?[\d.]+) to (-?[\d.]+)\)$")
# Two scores agree within this share of the scale: exactly on one from 1 to 5, within 1 on one from 1 to 10.
CLOSE_SCORES = 1 / 8


@dataclass(frozen=True)
class Row:
    """The judge's columns come last, so that they are easy to hide from whoever labels."""

    case: str
    criterion: str
    input: str
    answer: str
    human: str
    judge: str
    judge_reason: str
    suite: str
    judge_id: str


COLUMNS = tuple(field.name for field in fields(Row))


@dataclass(frozen=True)
class Label:
    row: Row
    line: int
    # A verdict, or with a scale a score.
    human: float
    judge: float
    scale: Scale | None = None

    @property
    def judge_is_higher(self) -> bool:
        return self.judge - self.human > self._close

    @property
    def judge_is_lower(self) -> bool:
        return self.human - self.judge > self._close

    @property
    def _close(self) -> float:
        low, high = self.scale or (0, 1)
        return (high - low) * CLOSE_SCORES


def sample_rows(suite: SuiteResult, judge_id: str, size: int) -> list[Row]:
    """Draws distinct answers, at random and evenly over the criteria. Held-out cases give none."""
    by_criterion: dict[str, dict[tuple[str, str], Row]] = defaultdict(dict)
    for case in suite.cases:
        given = [f"{turn['role']}: {turn['content']}" for turn in case.turns]
        given += [f"{name} = {show(value)}" for name, value in case.variables.items() if name != "input"]
        for run in case.candidate.answers:
            # The judge saw these too, and a criterion for an earlier reply is about one of them.
            steps = [f"{message['role']}: {message['content']}" for message in run.messages]
            for criterion, judgement in run.judgements.items():
                verdict = "pass" if judgement.passed else "fail"
                if judgement.score is not None:
                    verdict = f"{judgement.score:g}"
                row = Row(
                    case.id,
                    criterion,
                    "\n".join([*given, *steps]),
                    run.text,
                    "",
                    verdict,
                    judgement.reason,
                    suite.name,
                    judge_id,
                )
                by_criterion[criterion][case.id, run.text] = row
    chance = random.Random(suite.candidate.id)
    shuffled = [chance.sample(list(rows.values()), len(rows)) for rows in by_criterion.values()]
    one_of_each_in_turn = chain.from_iterable(zip_longest(*shuffled))
    return [row for row in one_of_each_in_turn if row][:size]


def _as_text(cell: str) -> str:
    """Marks all that could be taken for a formula, a number, a date or a boolean."""
    if not cell:
        return cell
    could_be_a_date = len(cell) < 20 and any(map(str.isdigit, cell))
    if not cell[0].isalpha() or cell.lower() in BOOLEANS or could_be_a_date:
        return TEXT_MARK + cell
    return cell


def write_sheet(rows: list[Row]) -> bytes:
    sheet = io.StringIO()
    # Every cell is quoted, so a spreadsheet that splits at semicolons cannot start a cell in mid-answer.
    csv.writer(sheet, quoting=csv.QUOTE_ALL).writerows(
        [COLUMNS, *(map(_as_text, astuple(row)) for row in rows)]
    )
    # Excel needs the byte-order mark to read UTF-8.
    return sheet.getvalue().encode("utf-8-sig")


def read_sheet(text: str, path: str) -> list[Label]:
    """Reads the rows that have both verdicts. Only the `human` and `judge` columns are required."""
    labels, problems = [], Problems()
    for entry in parse_table(text, path, ("human", "judge", *COLUMNS)):
        cells = as_fields(entry, "a row")
        for column in ("human", "judge"):
            if column not in cells:
                remedy = "add it, with pass or fail in each row"
                raise input_error(f'the sheet has no "{column}" column', remedy, path, 1)
        with problems.collect():
            row = Row(*(str(cells.get(column, "")).removeprefix(TEXT_MARK) for column in COLUMNS))
            scale = _scale_of(row)
            human, judge = (_rating(cells, column, scale) for column in ("human", "judge"))
            if human is not None and judge is not None:
                labels.append(Label(row, cells.line, human, judge, scale))
    problems.raise_any()
    if not labels:
        raise input_error(
            "no row is labelled", "write pass or fail, or a score, in the human column", path, 1
        )
    return labels


def _scale_of(row: Row) -> Scale | None:
    """None where the judge gave a verdict, whatever the criterion's last words."""
    ends = _SCALE.search(row.criterion)
    with suppress(ValueError):
        if ends and row.judge.strip().lower() not in _VERDICTS:
            return float(ends[1]), float(ends[2])
    return None


def _rating(cells: Fields, column: str, scale: Scale | None) -> float | None:
    if scale is None:
        return _verdict(cells, column)
    # A spreadsheet may write decimals with a comma.
    written = str(cells[column]).removeprefix(TEXT_MARK).strip().replace(",", ".")
    if not written:
        return None
    with suppress(ValueError):
        if scale[0] <= float(written) <= scale[1]:
            return float(written)
    remedy = f"write a number from {scale[0]:g} to {scale[1]:g}"
    raise error_at(cells, f'"{cells[column]}" in the {column} column is not on the scale', remedy)


def _verdict(cells: Fields, column: str) -> bool | None:
    word = str(cells[column]).strip().lower()
    if not word or word in _VERDICTS:
        return _VERDICTS.get(word)
    # An x may be a tick or a cross.
    if word != "x":
        with suppress(InputError):
            return as_flag(Text(word), column)
    raise error_at(cells, f'"{cells[column]}" in the {column} column is no verdict', "write pass or fail")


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
    # For a score: the judge's mean less the people's. The two shares are then of all answers: those that
    # the judge rated clearly higher, and those that it rated clearly lower.
    bias: float | None = None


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


def score_agreement_of(criterion: str, judge: str, labels: Sequence[Label]) -> Agreement:
    """Its kappa has quadratic weights, so a near miss counts for less than a wide one."""
    people, judged = [each.human for each in labels], [each.judge for each in labels]
    higher, lower = sum(each.judge_is_higher for each in labels), sum(each.judge_is_lower for each in labels)
    bias = fmean(judged) - fmean(people)
    squared_error = fmean((each.judge - each.human) ** 2 for each in labels)
    by_chance = pvariance(people) + pvariance(judged) + bias**2
    return Agreement(
        criterion,
        judge,
        _share(len(labels) - higher - lower, len(labels)),
        kappa=round(1 - squared_error / by_chance, 4) if by_chance else None,
        false_passes=_share(higher, len(labels)),
        false_fails=_share(lower, len(labels)),
        bias=round(bias, 4),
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
