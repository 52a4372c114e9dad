"""Tables with a header row: CSV and TSV files as spreadsheets save them, and the rows of a workbook."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, zip_longest
from typing import NamedTuple

from prompttest.core import limits
from prompttest.core.documents.bounds import append, too_many_values
from prompttest.core.errors import InputError, Problems, input_error
from prompttest.core.nodes import Fields, Items, Text, error_at

ENDINGS = (".csv", ".tsv", ".tab")
SEPARATORS = ",;\t|"
# The header is looked for in this much of a file.
HEADER_ROWS = 20
HEADER_CHARACTERS = 100_000
MAX_COLUMN_NAME = 60
# Above the limit on values, as empty cells and the commas inside cells count here too.
MAX_SEPARATORS = 2 * limits.EXPANDED_VALUES

# A row that is not empty: the line on which it starts, and its cells.
Line = tuple[int, list[str]]


class TableRow(Fields):
    """A row's cells by column. `missing` names the last columns, for which the row had no cell."""

    __slots__ = ("missing",)
    missing: Sequence[str]


class _Candidate(NamedTuple):
    """A row that may be the header."""

    separator: str
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Header:
    """How to find a table's header, and how to name its columns."""

    # Column keys that mark the header. A title above it names none.
    known: Collection[str]
    name: Callable[[str], str]
    # Whether a row that names no known column may be the header.
    may_be_unknown: bool = False
    # The names of the columns, for a table that has no header.
    columns: Sequence[str] = ()

    def count_known(self, cells: list[str]) -> int:
        """How many known columns a row names. Without a header, any row of the right length counts."""
        if self.columns:
            return int(len(cells) == len(self.columns))
        return len({column_key(cell) for cell in cells} & set(self.known))


@lru_cache(maxsize=1024)
def column_key(header: str) -> str:
    """Gives `Held out`, `HELD-OUT` and `held_out` one name."""
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())


def parse_table(
    text: str, path: str, known: Collection[str], name: Callable[[str], str] = column_key
) -> Items:
    """Reads one mapping for each row. `known` are column keys that mark the header; `name` names a column."""
    return read_csv(text, path, Header(known, name))


def read_csv(text: str, path: str, header: Header) -> Items:
    """Reads a CSV or TSV file into a list of `Row`."""
    declared = re.match(r'"?sep=([^"])"?\n', text)
    if declared:
        text = text[declared.end() - 1 :]
    separator, header_line = _find_header(text, path, declared[1] if declared else SEPARATORS, header)
    if text.count(separator) > MAX_SEPARATORS or text.count("\n") > MAX_SEPARATORS:
        raise too_many_values(path, 1)
    # Typed by hand as `id, input`: then the space after each separator is no part of a value.
    header_text = text[:HEADER_CHARACTERS].split("\n", header_line)[header_line - 1]
    later_names = header_text.split(separator)[1:]
    spaced = bool(later_names) and all(cell.startswith(" ") for cell in later_names)
    if separator == "\t" and _has_unescaped_quotes(text, path):
        lines = _unquoted_lines(text)
    else:
        lines = _lines(text, separator, path, strict=True, spaced=spaced)
    return read_rows((line for line in lines if line[0] >= header_line), path, header)


def _find_header(text: str, path: str, separators: str, header: Header) -> tuple[str, int]:
    """Finds the separator and the line of the row that is most like a header."""
    usual = "," if path.lower().endswith(".csv") else "\t"
    # Of equal rows the first wins, so the usual separator comes first.
    rows = [
        _Candidate(separator, line, cells)
        for separator in sorted(separators, key=lambda separator: separator != usual)
        for line, cells in islice(_lines(text[:HEADER_CHARACTERS], separator, path), HEADER_ROWS)
    ]
    best = max(rows, key=lambda row: header.count_known(row.cells), default=None)
    if best and header.count_known(best.cells):
        return best.separator, 1 if header.columns else best.line
    if rows and header.may_be_unknown and not header.columns:
        # A title fills one cell.
        several = [row for row in rows if sum(bool(cell.strip()) for cell in row.cells) > 1]
        first = min(several or rows, key=lambda row: row.line)
        if _could_be_names(first.cells):
            return first.separator, first.line
    raise _no_header(path, header)


def _could_be_names(cells: list[str]) -> bool:
    return all(len(cell) <= MAX_COLUMN_NAME and not re.search(r"^[\d.]+$|[.!]$", cell) for cell in cells)


def _no_header(path: str, header: Header) -> InputError:
    remedy = f"add a header row with {', '.join(list(header.known)[:3])}"
    if header.may_be_unknown:
        remedy += ", or name the columns in the suite, as in {file: ..., columns: [input, expected]}"
    return input_error("no row names the columns", remedy, path, 1)


def _lines(
    text: str, separator: str, path: str, strict: bool = False, spaced: bool = False
) -> Iterator[Line]:
    csv.field_size_limit(limits.FILE_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=strict, skipinitialspace=spaced)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise input_error(
            "a quoted cell is not closed, or text follows its closing quote",
            'put the whole cell in quotes, and double the quotes inside it: "say ""hi"""',
            path,
            line,
        ) from None


def _unquoted_lines(text: str) -> Iterator[Line]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, line.split("\t")


def _has_unescaped_quotes(text: str, path: str) -> bool:
    """Whether this TSV's quotes are part of its text: each line is a full row, unless they are obeyed."""
    if '"' not in text:
        return False
    widths = Counter(len(cells) for _, cells in _unquoted_lines(text))
    if len(widths) > 1 or 1 in widths:
        return False
    try:
        return any("\n" in cell for _, cells in _lines(text, "\t", path, strict=True) for cell in cells)
    except InputError:
        return True


def read_rows(lines: Iterator[Line], path: str, header: Header) -> Items:
    """Reads a list of `Row` from lines that start with the header, unless `header` has the columns."""
    header_line, names = (1, list(header.columns)) if header.columns else next(lines, (1, []))
    keys = [Text(header.name(name) if name.strip() else "", path, header_line) for name in names]
    while keys and not keys[-1]:
        keys.pop()
    problems, table = Problems(), Items(path, header_line)
    for repeated, uses in Counter(keys).items():
        if repeated and uses > 1:
            problems.add(error_at(repeated, f'two columns are named "{repeated}"', "rename one"))
    for line, cells in lines:
        if cells == names:
            continue
        if (len(table) + 1) * len(keys) > limits.EXPANDED_VALUES:
            raise too_many_values(path, line)
        row = TableRow(path, line)
        row.missing = keys[len(cells) :]
        for column, (key, cell) in enumerate(zip_longest(keys, cells, fillvalue="")):
            if key:
                row[key] = Text(cell, path, line, True)
            elif cell.strip() and not _is_row_number(cell, keys[:column]):
                message = "the row has a value in a column without a name"
                remedy = "name the column, or put a cell that holds the separator in quotes"
                problems.add(input_error(message, remedy, path, line))
                break
        append(table, row)
    problems.raise_any()
    return table


def _is_row_number(cell: str, keys_before: Iterable[str]) -> bool:
    """pandas and R put one before the named columns."""
    return cell.strip().isdigit() and not any(keys_before)
