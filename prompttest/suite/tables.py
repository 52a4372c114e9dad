"""CSV and TSV files, as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice, zip_longest

from prompttest import limits
from prompttest.errors import Problems, input_error
from prompttest.nodes import Fields, Items, Text
from prompttest.suite.documents import append, too_many_values

ENDINGS = (".csv", ".tsv", ".tab")
SEPARATORS = ",;\t|"
ROWS_ABOVE_HEADER = 20
# Above the limit on values, as empty cells and the commas inside cells count here too.
MOST_SEPARATORS = 2 * limits.EXPANDED_VALUES


def column_key(header: str) -> str:
    """`Held out`, `HELD-OUT` and `held_out` are one column."""
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())


def _rows(
    text: str, separator: str, path: str, strict: bool, spaced: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not empty, with the line on which each starts."""
    csv.field_size_limit(limits.FILE_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=strict, skipinitialspace=spaced)
    line = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise input_error(
            "a quoted cell is not closed, or text follows its closing quote",
            'put the whole cell in quotes, and double the quotes inside it: "say ""hi"""',
            path,
            line,
        ) from None


def _find_header(text: str, path: str, known: Collection[str]) -> tuple[str, int]:
    """The separator and line of the row that names the most known columns: a title above it names none."""
    declared = re.match(r'"?sep=(.)"?\n', text)
    usual = "," if path.lower().endswith(".csv") else "\t"
    best = (0, False, 0, ",")
    for separator in declared[1] if declared and declared[1] != '"' else SEPARATORS:
        for line, row in islice(_rows(text[:100_000], separator, path, strict=False), ROWS_ABOVE_HEADER):
            score = len({column_key(cell) for cell in row} & set(known))
            best = max(best, (score, separator == usual, -line, separator))
    if not best[0]:
        raise input_error(
            "no row names the columns", f"add a header row with {', '.join(list(known)[:3])}", path, 1
        )
    return best[3], -best[2]


def parse_table(
    text: str, path: str, known: Collection[str], name: Callable[[str], str] = column_key
) -> Items:
    """One mapping for each row. `known` are column keys that mark the header; `name` names a column."""
    separator, header_line = _find_header(text, path, known)
    if text.count(separator) > MOST_SEPARATORS or text.count("\n") > MOST_SEPARATORS:
        raise too_many_values(path, 1)
    # Typed by hand as `id, input`: then the space after each separator is no part of a value.
    _, *others = text[:100_000].split("\n", header_line)[header_line - 1].split(separator)
    spaced = bool(others) and all(cell.startswith(" ") for cell in others)
    rows = (row for row in _rows(text, separator, path, strict=True, spaced=spaced) if row[0] >= header_line)
    _, header = next(rows, (0, []))
    keys = [name(cell) if cell.strip() else "" for cell in header]
    while keys and not keys[-1]:
        keys.pop()
    problems, table = Problems(), Items(path, header_line)
    for key in [key for key, uses in Counter(keys).items() if key and uses > 1]:
        problems.add(input_error(f'two columns are named "{key}"', "rename one", path, header_line))
    for line, row in rows:
        if row == header:
            continue
        if (len(table) + 1) * len(keys) > limits.EXPANDED_VALUES:
            raise too_many_values(path, line)
        if any(cell.strip() and not key for key, cell in zip_longest(keys, row, fillvalue="")):
            remedy = f"name the column, or put a cell that holds {separator!r} in quotes"
            problems.add(input_error("the row has a value in a column without a name", remedy, path, line))
        fields = Fields(path, line)
        for key, cell in zip_longest(keys, row, fillvalue=""):
            if key:
                fields[Text(key, path, header_line)] = Text(cell, path, line, plain=True)
        append(table, fields)
    problems.raise_any()
    return table
