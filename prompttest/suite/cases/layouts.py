"""Finds the records in a JSON or YAML document: in a list, under a key, by id, or column by column."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from prompttest.core.documents.bounds import append
from prompttest.core.errors import Problem, input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text, as_list, error_at
from prompttest.core.text import some
from prompttest.suite.cases import chat_logs
from prompttest.suite.cases.columns import KEYS, find, find_key
from prompttest.suite.cases.entry import FileEntry
from prompttest.suite.tables import column_key

# Keys beside the rows that would be settings in a suite, or in promptfoo's config.
_SETTINGS = ("every_case", "checks", "vars", "pass_rule", "defaultTest")


@dataclass
class Dataset:
    records: list[Node]
    # Whether each value is a cell's text.
    is_table: bool = False
    # The parts of the file that were left out.
    notes: list[Problem] = field(default_factory=list)


def find_records(document: Node, entry: FileEntry, known: Collection[str]) -> Dataset:
    """`known` are the column keys that the suite names. A mapping that has one is itself a record."""
    if entry.rows:
        if find(document, entry.rows) is None:
            keys = document if isinstance(document, Fields) else ()
            remedy = suggest(entry.rows, keys, "name the key that holds the list of rows")
            raise input_error(f'{document.path} has no key "{entry.rows}"', remedy)
        document = _rows_under(document, entry.rows)
    if entry.columns:
        return Dataset([_with_columns(row, entry.columns) for row in as_list(document)])
    if isinstance(document, Items) and chat_logs.is_conversation(document):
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
    record_keys = {*known, *chat_logs.FIELDS} - {"id", *_SETTINGS}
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
