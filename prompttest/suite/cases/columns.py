"""What the names of a dataset's columns mean."""

import re
from collections.abc import Container, Iterable
from functools import lru_cache

from prompttest.core.nodes import Fields, Items, Node
from prompttest.suite.tables import column_key

KEYS = ("id", "input", "checks", "expected", "vars", "critical", "held_out", "group")
# Keys of a case that are also everyday names for data. A column of such a name may be a variable.
AGENT_KEYS = ("conversation", "attach", "tool_results", "simulate")
# The last word of a name that tells people about a case, and is not meant for the model.
_NOTE_WORDS = {
    *("note", "notes", "comment", "comments", "remark", "remarks", "why", "rationale", "todo", "status"),
    *("author", "owner", "reviewer", "annotator", "by", "added", "created", "updated", "at", "timestamp"),
    *("id", "uuid", "idx", "index", "row", "#", "split", "tag", "tags", "meta", "metadata", "difficulty"),
}
# The same, but only as the whole name: a product's description is data.
_NOTE_NAMES = {"description", "source", "link", "no", "no.", "nr", "unnamed:_0", "test_name", "case_name"}


@lru_cache(maxsize=1024)
def is_note(name: str) -> bool:
    """Whether a column's name says that it is a remark or a row number."""
    key = column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
    if key.endswith(("_status", "_id", "_at")):
        # An order's status or id is data.
        return key.startswith(("test_", "case_", "review_", "created_", "updated_", "question_", "row_"))
    return key in _NOTE_NAMES or key.rpartition("_")[2] in _NOTE_WORDS


@lru_cache(maxsize=1024)
def with_roots(names: frozenset[str]) -> frozenset[str]:
    """Adds `order` for `order.id`: to read a part of a variable is to read the variable."""
    return frozenset(part for name in names for part in (name, name.partition(".")[0]))


def has_variable(variables: Container[str], placeholder: str) -> bool:
    """`{order.id}` is a column of that name, or a part of `order`."""
    return placeholder in variables or placeholder.partition(".")[0] in variables


def find(node: Node, path: str) -> Node | None:
    """Follows `answers.0.text` into a record, in any letter case. `answers.text` gives each item's text."""
    step, dot, rest = path.partition(".")
    inner = None
    if isinstance(node, Fields):
        # A name may itself hold dots.
        key = find_key(node, path)
        if key is not None:
            return node[key]
        inner = find(node, step) if dot else None
    elif isinstance(node, Items):
        if not step.isdecimal():
            return _find_in_each(node, path)
        inner = node[int(step)] if len(step) < 9 and int(step) < len(node) else None
    return find(inner, rest) if dot and inner is not None else inner


def _find_in_each(items: Items, path: str) -> Items | None:
    found = Items(items.path, items.line)
    for item in items:
        value = find(item, path)
        if value is not None:
            found.append(value)
    return found or None


def find_key(record: Fields, name: str) -> str | None:
    """The record's own spelling of a column's name."""
    if name in record:
        return name
    wanted = column_key(name)
    return next((key for key in record if column_key(key) == wanted), None)


class ColumnNames:
    """Names a column after the key or variable that it stands for: `Order Status` for `{order_status}`."""

    def __init__(self, variables: Iterable[str], used: Iterable[str]) -> None:
        """Columns take the spelling of `variables`. These and the `used` names mark a table's header."""
        self._spellings = {column_key(name): name for name in (*variables, *KEYS)}
        self.known = (*KEYS, *self._spellings, *map(column_key, used))

    def of_header(self, header: str) -> str:
        key = column_key(header)
        return self._spellings.get(key, key)

    def of_field(self, field: str) -> str:
        """Unlike a header, a field that nothing names keeps its spelling."""
        return self._spellings.get(column_key(field), field)
