"""Values from users' files that remember where they stand, and strict ways to read them.

Every scalar is kept as the text that was typed. Only the reader of a field decides that it is a number.
"""

import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from prompttest.core.errors import InputError, Problem, input_error, suggest


class Text(str):
    """A scalar. `plain` means unquoted, so that it may also be read as a number, a boolean or null."""

    __slots__ = ("line", "path", "plain")
    path: str
    line: int
    plain: bool

    def __new__(cls, value: str, path: str = "", line: int = 0, plain: bool = False) -> "Text":
        self = super().__new__(cls, value)
        self.path, self.line, self.plain = path, line, plain
        return self


class Items(list["Node"]):
    __slots__ = ("line", "path")

    def __init__(self, path: str, line: int) -> None:
        self.path, self.line = path, line


class Fields(dict[str, "Node"]):
    __slots__ = ("line", "path")

    def __init__(self, path: str, line: int) -> None:
        self.path, self.line = path, line


Node: TypeAlias = Text | Items | Fields

_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99}|(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
# A spreadsheet saves its booleans in its user's language.
BOOLEANS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso"), False),
}
# What people type where only a yes or a no makes sense.
_FLAGS = {
    **BOOLEANS,
    **dict.fromkeys(("yes", "y", "1", "x", "on", "ja", "oui", "sí"), True),
    **dict.fromkeys(("no", "n", "0", "", "off", "nein", "non"), False),
}


class CellList(list[Any]):
    """A list that a spreadsheet's cell spells out. It prints as the cell's `text`."""

    text: str


class CellMapping(dict[str, Any]):
    """A mapping that a spreadsheet's cell spells out. It prints as the cell's `text`."""

    text: str


def error_at(node: object, message: str, help: str) -> InputError:
    """An error on the line of a node. Mapping keys are nodes too."""
    return input_error(message, help, getattr(node, "path", None), getattr(node, "line", None))


@contextmanager
def errors_at(node: Node) -> Iterator[None]:
    """Gives the node's place to problems that have none of their own."""
    try:
        yield
    except InputError as error:
        raise InputError(problem.at(node.path, node.line) for problem in error.problems) from None


def is_blank(node: Node | None) -> bool:
    """Absent, or a key with nothing after it."""
    return node is None or (isinstance(node, Text) and node.plain and node in ("", "null", "~"))


def as_text(node: Node, what: str) -> Text:
    if not isinstance(node, Text):
        raise error_at(node, f"{what} must be text", "put it in quotes if it starts with { or [")
    return node


def as_fields(node: Node, what: str, keys: Collection[str] | None = None) -> Fields:
    if not isinstance(node, Fields):
        raise error_at(node, f"{what} must be a mapping", "write it as key: value pairs")
    problems = [] if keys is None else unknown_keys(node, what, keys)
    if problems:
        raise InputError(problems)
    return node


def unknown_keys(fields: Fields, what: str, keys: Collection[str]) -> list[Problem]:
    return [
        error_at(key, f'{what} has an unknown key "{key}"', suggest(key, keys)).problems[0]
        for key in fields
        if key not in keys
    ]


def as_list(node: Node | None) -> list[Node]:
    """A list as it is, a single value as a list of one, and nothing as an empty list."""
    if node is None or is_blank(node):
        return []
    return node if isinstance(node, Items) else [node]


def require(fields: Fields, key: str, what: str, example: str) -> Node:
    if is_blank(fields.get(key)):
        raise error_at(fields, f'{what} has no "{key}"', f"add it, as in {key}: {example}")
    return fields[key]


def as_flag(node: Node | None, what: str) -> bool:
    """Reads true or false, also as spreadsheets write them: TRUE, yes, x, WAHR. Absent is false."""
    if node is None or is_blank(node):
        return False
    if isinstance(node, Text) and node.strip().lower() in _FLAGS:
        return _FLAGS[node.strip().lower()]
    raise error_at(node, f"{what} is neither true nor false", "write true or false")


def as_number(node: Node, what: str, low: float = 0, high: float = math.inf) -> float:
    if isinstance(node, Text) and _NUMBER.fullmatch(node.strip()):
        value = float(node)
        if math.isfinite(value) and low <= value <= high:
            return value
    span = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
    raise error_at(node, f"{what} must be a number {span}", "write digits, with a point for decimals")


def as_count(node: Node, what: str, low: int = 0, high: float = math.inf) -> int:
    value = as_number(node, what, low, high)
    if not value.is_integer():
        raise error_at(node, f"{what} must be a whole number", f"write {round(value)}, for example")
    return int(value)


def as_choice(node: Node, what: str, choices: Collection[str]) -> str:
    word = as_text(node, what).strip().lower()
    if word not in choices:
        raise error_at(node, f'{what} cannot be "{node}"', suggest(word, choices))
    return word


def typed(node: Node) -> Any:
    """The JSON value: unquoted numbers, booleans and null become such. `no`, `007` and dates stay text."""
    if isinstance(node, Fields):
        return {str(key): typed(value) for key, value in node.items()}
    if isinstance(node, Items):
        return [typed(item) for item in node]
    if node.plain and node.lower() in _WORDS:
        return _WORDS[node.lower()]
    if node.plain and _NUMBER.fullmatch(node) and math.isfinite(float(node)):
        return int(node) if node.lstrip("+-").isdigit() else float(node)
    return str(node)


def as_typed(node: Node) -> Any:
    """Like `typed`, but only where `show` gives back the same spelling: `1.10` and `TRUE` stay text."""
    if isinstance(node, Fields):
        return {str(key): as_typed(value) for key, value in node.items()}
    if isinstance(node, Items):
        return [as_typed(item) for item in node]
    value = typed(node)
    if isinstance(value, str) or show(value) == node:
        return value
    return str(node)


def show(value: Any) -> str:
    """A value as it goes into a prompt or a message."""
    if isinstance(value, str):
        return value
    if isinstance(value, CellList | CellMapping):
        return value.text
    return json.dumps(value, ensure_ascii=False)
