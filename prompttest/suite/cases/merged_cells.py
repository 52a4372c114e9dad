"""Reads a sheet with merged cells as it is shown: such a cell is the value of each row and column in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from prompttest.core import limits
from prompttest.core.documents.bounds import too_many_values
from prompttest.core.errors import Problem
from prompttest.core.nodes import Items, as_list, error_at
from prompttest.suite import tables
from prompttest.suite.cases.case import FileEntry
from prompttest.suite.cases.columns import is_note
from prompttest.suite.tables import Header, Line, TableRow, column_key

# Of one sheet, each counted again for every row in which it stands.
MAX_MERGED_CELLS = 4 * limits.EXPANDED_VALUES
MAX_MERGED_CHARACTERS = 2 * limits.FILE_BYTES
# These say how a case is judged. A row that adds nothing else sends nothing new.
_JUDGING_KEYS = ("checks", "expected", "critical", "held_out", "group")


class Merge(NamedTuple):
    first_line: int
    last_line: int
    # Counted from 0.
    columns: range


@dataclass
class _Row:
    line: int
    # A merged cell's text stands only in the first of its columns.
    cells: list[str]
    # The merged cells with text that reach into this row.
    merges: list[Merge]

    @property
    def columns_from_above(self) -> set[int]:
        return {merge.columns.start for merge in self.merges if merge.first_line < self.line}


class Sheet:
    """Its methods raise InputError."""

    def __init__(self, lines: list[Line], merges: list[Merge], path: str) -> None:
        """`lines` are the rows that are not empty."""
        self._path = path
        self._cells = self._characters = 0
        self._rows = list(self._filled_down(lines, merges))

    def __bool__(self) -> bool:
        return bool(self._rows)

    def first_lines(self, header: Header) -> list[Line]:
        """Gives the header, and a few rows below it."""
        return [(row.line, row.cells) for row in self._from_header(header)[: tables.HEADER_ROWS]]

    def read(self, header: Header, entry: FileEntry, place: str) -> tuple[list[TableRow], list[Problem]]:
        """Gives a record for each case, and a note for each heading that is left out."""
        rows = self._from_header(header)
        lines = [] if header.columns else [(rows[0].line, rows[0].cells)]
        names = [header.name(name) if name.strip() else "" for name in header.columns or rows[0].cells]
        named = [column for column, name in enumerate(names) if name]
        judging = {column_key(name) for key in _JUDGING_KEYS for name in entry.mapping.get(key, [key])}
        remarks = {column_key(name) for name in names if is_note(name)} - set(header.known)
        not_sent = judging | remarks | set(map(column_key, entry.ignore))
        sent = {column for column in named if column_key(names[column]) not in not_sent}

        notes, continuing = [], set()
        for row in rows[len(lines) :]:
            filled = (
                {column for column, cell in enumerate(row.cells) if cell.strip()} if row.merges else set()
            )
            if len(filled) == 1 and len(named) > 1 and _is_across(row.merges[0], named):
                message = "the row is left out as a heading, since it is merged across all columns"
                notes.append(Problem(message, "unmerge it if it is a case", place, row.line))
                continue
            if len(filled) > 1:
                self._fill_across(row, named)
            if filled & sent and filled & sent <= row.columns_from_above:
                continuing.add(row.line)
            lines.append((row.line, row.cells))

        records: list[TableRow] = []
        for record in tables.read_rows(iter(lines), place, header):
            assert isinstance(record, TableRow)
            # A sheet does not store the empty cells at a row's end.
            record.missing = ()
            if record.line in continuing and records:
                _add_to_case(records[-1], record, judging)
            else:
                records.append(record)
        return records, notes

    def _filled_down(self, lines: list[Line], merges: list[Merge]) -> Iterator[_Row]:
        """Leaves out a row with no value of its own, so a range may reach far past the last one."""
        waiting = sorted(merges, key=lambda merge: merge.first_line, reverse=True)
        texts: dict[Merge, str] = {}
        for line, cells in lines:
            while waiting and waiting[-1].first_line <= line:
                merge = waiting.pop()
                is_written = merge.first_line == line and merge.columns.start < len(cells)
                texts[merge] = cells[merge.columns.start] if is_written else ""
            texts = {merge: text for merge, text in texts.items() if merge.last_line >= line}
            for merge in texts:
                # LibreOffice keeps the values that a merged cell hides.
                start = merge.columns.start + (merge.first_line == line)
                hidden = len(cells[start : merge.columns.stop])
                self._count(line, 1 + hidden)
                cells[start : merge.columns.stop] = [""] * hidden
            if not any(cell.strip() for cell in cells):
                continue
            row = _Row(line, cells, [merge for merge, text in texts.items() if text.strip()])
            for merge in row.merges:
                self._put(row, merge.columns.start, texts[merge])
            yield row

    def _fill_across(self, row: _Row, named: list[int]) -> None:
        for merge in row.merges:
            if len(merge.columns) > 1:
                self._count(row.line, len(named))
                for column in named:
                    if column in merge.columns[1:]:
                        self._put(row, column, row.cells[merge.columns.start])

    def _put(self, row: _Row, column: int, text: str) -> None:
        padding = [""] * (column + 1 - len(row.cells))
        self._count(row.line, len(padding), len(text))
        row.cells += padding
        row.cells[column] = text

    def _count(self, line: int, cells: int, characters: int = 0) -> None:
        self._cells += cells
        self._characters += characters
        if self._cells > MAX_MERGED_CELLS or self._characters > MAX_MERGED_CHARACTERS:
            raise too_many_values(self._path, line)

    def _from_header(self, header: Header) -> list[_Row]:
        """Drops the rows above the header. Of a header that is merged over several rows, the last counts."""
        if header.columns:
            return self._rows
        counts = [header.count_known(row.cells) for row in self._rows[: tables.HEADER_ROWS]]
        start = counts.index(max(counts))
        for row in self._rows[start + 1 : tables.HEADER_ROWS]:
            if not header.count_known([row.cells[column] for column in row.columns_from_above]):
                break
            start += 1
        return self._rows[start:]


def _is_across(merge: Merge, named: list[int]) -> bool:
    return named[0] in merge.columns and named[-1] in merge.columns


def _add_to_case(case: TableRow, row: TableRow, judging: set[str]) -> None:
    """Adds a further row of a case that is merged over several. Of notes, the first is kept."""
    for name, cell in row.items():
        if not str(cell).strip() or cell == case[name]:
            continue
        if not str(case[name]).strip():
            case[name] = cell
        elif name == "checks":
            cells = Items(case.path, case.line)
            cells.extend([*as_list(case[name]), cell])
            case[name] = cells
        elif column_key(name) in judging:
            remedy = 'keep one, or write a list such as ["a", "b"] in one cell if any of them may pass'
            raise error_at(
                cell, f'the case that is merged from row {case.line} has a second "{name}"', remedy
            )
