"""Reads the records of a file of cases, whatever its format and layout."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from prompttest.core import documents
from prompttest.core.documents.bounds import append
from prompttest.core.errors import Problem, Problems, input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text, as_list, error_at
from prompttest.core.text import some
from prompttest.repo.files import Files
from prompttest.suite import tables
from prompttest.suite.cases.case import FileEntry
from prompttest.suite.cases.columns import KEYS, ColumnNames, find, find_key
from prompttest.suite.cases.conversation import CHAT_LOG_FIELDS, is_conversation
from prompttest.suite.tables import column_key

WORKBOOK_ENDINGS = (".xlsx", ".xlsm")
_UNREAD_ENDINGS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".arrow", ".gz", ".zip")
# Not NA, N/A or None, which are also real labels.
_MISSING = frozenset({"NaN", "nan", ".nan", "<NA>", "NaT"})

# Keys beside the rows that would be settings in a suite, or in promptfoo's config.
_SETTINGS = ("every_case", "checks", "vars", "pass_rule", "defaultTest")


@dataclass
class Dataset:
    records: list[Node]
    # Whether each value is a cell's text.
    is_table: bool = False
    # The parts of the file that were left out.
    notes: list[Problem] = field(default_factory=list)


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
        return _find_records(documents.parse_yaml(text, path, problems=problems), entry, known)
    # Datasets mix the two endings up, so the content decides.
    values = documents.parse_json_lines(_without_last_comma(text, path, problems), path)
    is_one_row = lowered.endswith(documents.JSON_LINES_ENDINGS) and "\n" not in text.strip()
    if len(values) != 1 or (is_one_row and isinstance(values[0], Fields) and not entry.rows):
        return _find_records(values, entry, known)
    return _find_records(values[0], entry, known)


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

    sheets = {name: sheet for name, sheet in read_workbook(content, path, entry.sheet).items() if sheet}
    chosen = [name for name, sheet in sheets.items() if _holds_cases(sheet.first_lines(header), header)]
    chosen = chosen or list(sheets)[:1]
    dataset = Dataset([], is_table=True)
    for name in chosen:
        place = path if len(sheets) == 1 else f"{path}[{name}]"
        records, notes = sheets[name].read(header, entry, place)
        dataset.records += records
        dataset.notes += notes
    skipped = [f'"{name}"' for name in sheets if name not in chosen]
    if skipped:
        remedy = f"choose a sheet as in {entry.edited('sheet', chosen[0])}"
        dataset.notes.append(Problem(f"sheets without cases are left out: {some(skipped)}", remedy, path, 1))
    return dataset


def _holds_cases(lines: list[tables.Line], header: tables.Header) -> bool:
    (_, first), *below = lines
    known = header.count_known(first)
    # A sheet that explains the columns lists their names downwards.
    names_below = sum(header.count_known(cells[:1]) for _, cells in below)
    return known > 1 or (known == 1 and not names_below)


def _find_records(document: Node, entry: FileEntry, known: Collection[str]) -> Dataset:
    """Finds the records in a list, under a key, by id, or column by column.

    `known` are the column keys that the suite names. A mapping that has one is itself a record.
    """
    if entry.rows:
        if find(document, entry.rows) is None:
            keys = document if isinstance(document, Fields) else ()
            remedy = suggest(entry.rows, keys, "name the key that holds the list of rows")
            raise input_error(f'{document.path} has no key "{entry.rows}"', remedy)
        document = _rows_under(document, entry.rows)
    if entry.columns:
        return Dataset([_with_columns(row, entry.columns) for row in as_list(document)])
    if isinstance(document, Items) and is_conversation(document):
        return Dataset([document])
    if not isinstance(document, Fields):
        return Dataset(as_list(document))
    if all(value in ([], {}) for value in document.values()):
        # As in {"examples": []}, and as pandas writes an empty table.
        return Dataset([])
    if list(document) == ["cases"]:
        return Dataset(as_list(document["cases"]))
    if _is_by_column(document):
        return Dataset(_transposed(document))
    # A dataset may have an id of its own, beside its rows.
    record_keys = {*known, *CHAT_LOG_FIELDS} - {"id", *_SETTINGS}
    if "cases" not in document and any(column_key(key) in record_keys for key in document):
        return Dataset([document])
    lists = [key for key, value in document.items() if key not in KEYS and _is_list_of_records(value)]
    if lists:
        return _under_key(document, [key for key in lists if key not in _SETTINGS] or lists, entry)
    if len(document) > 1 and all(isinstance(value, Fields) for value in document.values()):
        return Dataset(_keyed_by_id(document))
    return Dataset([document])


def _with_columns(row: Node, columns: tuple[Text, ...]) -> Fields:
    """Names the values of a row such as ["Where is my card?", "delivery"]."""
    if not isinstance(row, Items) or len(row) != len(columns):
        raise error_at(row, f"the row is not a list of {len(columns)} values", "correct it, or the columns")
    record = Fields(row.path, row.line)
    record.update(zip(columns, row, strict=True))
    return record


def _rows_under(document: Node, path: str) -> Node:
    """Follows a path such as `data.paragraphs.qas`, through every item of each list on the way."""
    found = find(document, path)
    if isinstance(found, Fields):
        return found
    rows = Items(document.path, document.line)
    for row in _nested_rows(document, path.split("."), {}):
        append(rows, row)
    return rows


def _nested_rows(node: Node, steps: list[str], inherited: dict[str, Node]) -> Iterator[Node]:
    """A row also gets the text fields of the items around it, such as its paragraph's `context`."""
    for item in as_list(node):
        if not isinstance(item, Fields):
            yield item
        elif steps:
            key = find_key(item, steps[0])
            texts = {name: value for name, value in item.items() if isinstance(value, Text) and name != "id"}
            # The top of the file is no item: its version and licence say nothing of a row.
            outer = inherited | texts if isinstance(node, Items) else inherited
            yield from _nested_rows(item[key], steps[1:], outer) if key else ()
        else:
            row = Fields(item.path, item.line)
            row.update(inherited | item)
            yield row


def _is_list_of_records(node: Node) -> bool:
    return isinstance(node, Items) and bool(node) and not any(isinstance(item, Text) for item in node)


def _under_key(document: Fields, keys: list[str], entry: FileEntry) -> Dataset:
    key = "cases" if "cases" in keys else keys[0]
    remedy = f"name the one that holds the cases, as in {entry.edited('rows', key)}"
    if len(keys) > 1:
        raise error_at(document, f"the file has several lists of rows: {some(keys)}", remedy)
    for other in document:
        if other in _SETTINGS:
            raise error_at(other, f'"{other}" has no effect in a file of cases', "move it into the suite")
    dataset = Dataset(as_list(document[key]))
    others = [f'"{other}"' for other in document if other != key]
    if others:
        message = f'only the rows under "{key}" are read, not {some(others)}'
        dataset.notes += error_at(document, message, remedy).problems
    return dataset


def _keyed_by_id(document: Fields) -> list[Node]:
    records: list[Node] = []
    for key, value in document.items():
        assert isinstance(key, Text) and isinstance(value, Fields)
        record = Fields(value.path, value.line)
        record.update({Text("id", key.path, key.line): key, **value})
        records.append(record)
    return records


def _column_values(node: Node) -> list[Node]:
    """The values of a list, or of a mapping by row number as pandas writes one. Otherwise none."""
    if isinstance(node, Fields) and all(key.isdigit() for key in node):
        return list(node.values())
    return node if isinstance(node, Items) else []


def _is_by_column(document: Fields) -> bool:
    """Whether the file is laid out as {"question": [...], "answer": [...]}."""
    columns = [_column_values(value) for value in document.values()]
    has_text = any(column and isinstance(column[0], Text) for column in columns)
    return has_text and document.keys().isdisjoint(_SETTINGS) and len(set(map(len, columns))) == 1


def _transposed(document: Fields) -> list[Node]:
    records: list[Node] = []
    for values in zip(*map(_column_values, document.values()), strict=True):
        record = Fields(document.path, values[0].line)
        record.update(zip(document, values, strict=True))
        records.append(record)
    return records
