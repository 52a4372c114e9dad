"""Reads the records of a file of cases, whatever its format."""

import re
from collections.abc import Iterable
from typing import Any

from prompttest.core import documents
from prompttest.core.errors import Problem, Problems, input_error
from prompttest.core.nodes import Fields, Node, Text
from prompttest.core.text import some
from prompttest.repo.files import Files
from prompttest.suite import tables
from prompttest.suite.cases.columns import ColumnNames
from prompttest.suite.cases.entry import FileEntry
from prompttest.suite.cases.layouts import Dataset, find_records

WORKBOOK_ENDINGS = (".xlsx", ".xlsm")
_UNREAD_ENDINGS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".arrow", ".gz", ".zip")
# Not NA, N/A or None, which are also real labels.
_MISSING = frozenset({"NaN", "nan", ".nan", "<NA>", "NaT"})


def read_dataset(
    files: Files, path: str, entry: FileEntry, names: ColumnNames, problems: Problems
) -> Dataset:
    dataset = _read_file(files, path, entry, names, problems)
    is_json = path.lower().endswith(documents.JSON_ENDINGS)
    for record in dataset.records:
        _clear_missing_values(record, "null" if is_json else "")
    return dataset


def _clear_missing_values(node: Node, blank: str) -> None:
    """Puts the format's own `blank` in the place of each value that pandas writes for a missing one."""
    if isinstance(node, Text):
        return
    places: Iterable[tuple[Any, Node]] = node.items() if isinstance(node, Fields) else enumerate(node)
    for key, value in places:
        if not isinstance(value, Text):
            _clear_missing_values(value, blank)
        elif value in _MISSING and (value.plain or (blank and value != "NaN")):
            # JSON has quotes around those that went through str(), which never gives NaN.
            node[key] = Text(blank, value.path, value.line, plain=True)


def _read_file(files: Files, path: str, entry: FileEntry, names: ColumnNames, problems: Problems) -> Dataset:
    mapped = [part for column in entry.mapped_columns for part in (column, column.partition(".")[0])]
    known = (*names.known, *map(tables.column_key, (*mapped, *entry.ignore)))
    header = tables.Header(known, names.of_header, may_be_unknown=True, columns=entry.columns)
    lowered = path.lower()
    if lowered.endswith(_UNREAD_ENDINGS):
        raise input_error(f"{path} is in a format that is not read", "save it as .xlsx, CSV or JSON Lines")
    if lowered.endswith(WORKBOOK_ENDINGS):
        _refuse_options(path, rows=entry.rows)
        return _read_sheets(files.bytes(path), path, entry, header)
    text = files.text(path)
    # Excel saves "Unicode Text" as a .txt file with tabs.
    is_tabbed_text = lowered.endswith(".txt") and re.match(r"\s*[^\n#]*\t", text)
    if lowered.endswith(tables.ENDINGS) or is_tabbed_text:
        _refuse_options(path, rows=entry.rows, sheet=entry.sheet)
        return Dataset(tables.read_csv(text, path, header), is_table=True)
    _refuse_options(path, sheet=entry.sheet)
    if not lowered.endswith(documents.JSON_ENDINGS):
        return find_records(documents.parse_yaml(text, path, problems=problems), entry, known)
    # Datasets mix the two endings up, so the content decides.
    values = documents.parse_json_lines(_without_last_comma(text, path, problems), path)
    is_one_row = lowered.endswith(documents.JSON_LINES_ENDINGS) and "\n" not in text.strip()
    if len(values) != 1 or (is_one_row and isinstance(values[0], Fields) and not entry.rows):
        return find_records(values, entry, known)
    return find_records(values[0], entry, known)


def _refuse_options(path: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise input_error(f"{name} does not apply to {path}", f"remove {name} from the entry")


def _without_last_comma(text: str, path: str, problems: Problems) -> str:
    """Tolerates a comma after the last case, so that a baseline which has one still runs."""
    content = text.rstrip()
    before_bracket = content[:-1].rstrip()
    if not (content.endswith("]") and before_bracket.endswith(",")):
        return text
    line = before_bracket.count("\n") + 1
    problems.tolerate(input_error("not valid JSON: a comma follows the last entry", "remove it", path, line))
    return before_bracket[:-1] + "]"


def _read_sheets(content: bytes, path: str, entry: FileEntry, header: tables.Header) -> Dataset:
    """Reads each sheet whose header names a known column. Where none does, it reads the first."""
    from prompttest.suite.cases.workbook import read_workbook

    sheets = {name: lines for name, lines in read_workbook(content, path, entry.sheet).items() if lines}
    chosen = [name for name, lines in sheets.items() if _holds_cases(lines, header)] or list(sheets)[:1]
    dataset = Dataset([], is_table=True)
    for name in chosen:
        place = path if len(sheets) == 1 else f"{path}[{name}]"
        dataset.records += tables.read_rows(iter(tables.from_header(sheets[name], header)), place, header)
    skipped = [f'"{name}"' for name in sheets if name not in chosen]
    if skipped:
        remedy = f"choose a sheet as in {entry.edited('sheet', chosen[0])}"
        dataset.notes.append(Problem(f"sheets without cases are left out: {some(skipped)}", remedy, path, 1))
    return dataset


def _holds_cases(lines: list[tables.Line], header: tables.Header) -> bool:
    (_, first), *below = tables.from_header(lines, header)[: tables.HEADER_ROWS]
    known = header.count_known(first)
    # A sheet that explains the columns lists their names downwards.
    names_below = sum(header.count_known(cells[:1]) for _, cells in below)
    return known > 1 or (known == 1 and not names_below)
