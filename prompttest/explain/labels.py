"""The spreadsheet in which people label judged answers."""

import csv
import io
import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from itertools import chain, zip_longest

from prompttest.core.errors import InputError, Problems, input_error
from prompttest.core.nodes import BOOLEANS, Fields, Text, as_fields, as_flag, error_at, show
from prompttest.gate.result import SuiteResult
from prompttest.suite.tables import parse_table

# A spreadsheet shows what follows this as text, whatever it starts with.
TEXT_MARK = "'"
_VERDICTS = {"pass": True, "passed": True, "p": True, "fail": False, "failed": False, "f": False}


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
    human: bool
    judge: bool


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
            human, judge = _verdict(cells, "human"), _verdict(cells, "judge")
            if human is not None and judge is not None:
                row = Row(*(str(cells.get(column, "")).removeprefix(TEXT_MARK) for column in COLUMNS))
                labels.append(Label(row, cells.line, human, judge))
    problems.raise_any()
    if not labels:
        raise input_error("no row is labelled", "write pass or fail in the human column", path, 1)
    return labels


def _verdict(cells: Fields, column: str) -> bool | None:
    word = str(cells[column]).strip().lower()
    if not word or word in _VERDICTS:
        return _VERDICTS.get(word)
    # An x may be a tick or a cross.
    if word != "x":
        with suppress(InputError):
            return as_flag(Text(word), column)
    raise error_at(cells, f'"{cells[column]}" in the {column} column is no verdict', "write pass or fail")
