"""Cells that hold more than text: checks, variables, lists and mappings."""

import ast
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from prompttest.checks.kinds import KINDS
from prompttest.core import documents
from prompttest.core.documents.yaml_reader import TEXT_CHECKS
from prompttest.core.errors import InputError, Problems
from prompttest.core.messages import Message
from prompttest.core.nodes import (
    CellList,
    CellMapping,
    Fields,
    Items,
    Node,
    Text,
    as_typed,
    error_at,
    is_blank,
)
from prompttest.prompts.prompt import Prompt

_KEY_AND_VALUE = re.compile(r"(?P<start>[ -]*)(?P<key>[\w.-]+):[ \u00a0]+(?P<value>\S.*?)\s*")
# What YAML would drop, or take for syntax, in a value that is meant as text.
_YAML_SYNTAX = re.compile(r"\s#|:\s|:$|^[#!&*@`%,\]}]|^[-?]( |$)|^[|>]\s*[^\s+-]|^\{+ ?[\w.-]+ ?\}")
_QUOTED = re.compile(r"""("([^"\\]|\\.)*"|'([^']|'')*')(\s+#.*)?""")
_SECOND_KEY = re.compile(r"[,;|]\s*(\w+):\s")
# A word after a separator that is all of its item, or that a colon follows.
_LATER_ITEM = re.compile(r"([,;|])\s*([\w.-]+)\s*(:|(?=[,;|]|$))")
_ONE_A_LINE = "put each on a line of its own, or quote the value if it is all text"
# Python's parser needs far more memory than the text that it reads.
MAX_PYTHON_LITERAL = 100_000
# Digits, so that no filter or escaping changes it.
_PROBE = "90210731548"


def read_checks(cell: Text, problems: Problems, is_check_name: Callable[[str], bool]) -> Node:
    """Reads names apart by commas, semicolons or line breaks; or one `kind: value` a line; or YAML."""
    for line in cell.split("\n"):
        second = _second_check(line, is_check_name)
        if second:
            message = f'"{second}" follows another check on one line of the cell'
            problems.tolerate(error_at(cell, message, _ONE_A_LINE))
    text = cell.lstrip()
    if text.startswith(("[", "- ")) or (text.startswith("{") and ":" in text):
        return _parse(cell, cell, problems)
    checks = Items(cell.path, cell.line)
    if ":" in cell:
        checks.extend(_check_line(line, cell, problems) for line in cell.split("\n") if line.strip())
    else:
        checks.extend(Text(name, cell.path, cell.line) for name in re.split(r"[,;|\n]", cell) if name.strip())
    return checks


def read_vars(cell: Text, problems: Problems) -> Node:
    """Reads one `name: value` a line, or any other YAML mapping."""
    return _parse(cell, cell, problems, any_key=True)


def read_paths(cell: Text) -> Node:
    """Reads paths apart by semicolons or line breaks, or a JSON list of them."""
    listed = parse_collection(cell)
    if listed is not None:
        return listed
    paths = Items(cell.path, cell.line)
    if not is_blank(cell):
        paths.extend(Text(path, cell.path, cell.line) for path in re.split(r"[;\n]", cell) if path.strip())
    return paths


def read_nested(cell: Text) -> Node | None:
    """Reads JSON or YAML. None for a cell that is neither."""
    try:
        return parse_collection(cell) or documents.parse_yaml(cell, cell.path, cell.line)
    except InputError:
        return None


def _second_check(line: str, is_check_name: Callable[[str], bool]) -> str | None:
    """Finds a check or an option in what would otherwise be the text of the line's first check."""
    match = _KEY_AND_VALUE.fullmatch(re.sub(r"^[ -]*(not: +)*", "", line))
    if not match or match["key"] not in TEXT_CHECKS:
        return None
    if _QUOTED.fullmatch(match["value"]) or match["key"] == "javascript":
        return None
    for separator, word, colon in _LATER_ITEM.findall(match["value"]):
        if separator == "|" and match["key"].endswith("regex"):
            continue
        if word.startswith("ignore_") or is_check_name(word) or (colon and word in (*KINDS, "within")):
            return str(word)
    return None


def _check_line(line: str, cell: Text, problems: Problems) -> Node:
    key, _, rest = line.strip().partition(": ")
    if key != "not" or not _KEY_AND_VALUE.fullmatch(rest):
        return _parse(line, cell, problems)
    negated = Fields(cell.path, cell.line)
    negated[Text(key, cell.path, cell.line)] = _parse(rest, cell, problems)
    return negated


def _parse(text: str, cell: Text, problems: Problems, any_key: bool = False) -> Node:
    """Parses YAML in which free text needs no quotes, as nobody expects a cell to need them."""
    has_block = re.search(r": [|>][+-]?\n", text)
    if not has_block and not text.lstrip().startswith(("[", "{")):
        text = "\n".join(_quote_text(line, cell, any_key) for line in text.split("\n"))
    return documents.parse_yaml(text, cell.path, cell.line, problems)


def _quote_text(line: str, cell: Text, any_key: bool) -> str:
    match = _KEY_AND_VALUE.fullmatch(line)
    if not match or not (any_key or match["key"] in TEXT_CHECKS):
        return line
    value = match["value"]
    if _is_free_text(match["key"], value):
        second = _SECOND_KEY.search(value) if any_key else None
        if second:
            raise error_at(
                cell, f'"{second[1]}:" follows "{match["key"]}:" on one line of the cell', _ONE_A_LINE
            )
        value = json.dumps(value, ensure_ascii=False)
    return f"{match['start']}{match['key']}: {value}"


def _is_free_text(key: str, value: str) -> bool:
    if value.startswith(("'", '"')):
        return not _QUOTED.fullmatch(value)
    if value.startswith("["):
        return key.endswith("regex")
    if value.startswith("{"):
        return bool(_YAML_SYNTAX.match(value))
    return bool(_YAML_SYNTAX.search(value))


def for_checks(text: str, is_looked_into: bool) -> Any:
    """Gives a check a cell's list of texts, or whatever it looks into with `{name.key}`, or else the text.

    `[1]` and `[2, 3]` stay text: they are more often a citation or a whole answer than a choice of answers.
    """
    node = parse_collection(text)
    value: CellList | CellMapping
    if isinstance(node, Fields) and is_looked_into:
        value = CellMapping(as_typed(node))
    elif isinstance(node, Items) and (is_looked_into or _holds_texts(node)):
        value = CellList(as_typed(node))
    else:
        return text
    value.text = text
    return value


def _holds_texts(items: Items) -> bool:
    return bool(items) and all(isinstance(item, Text) and not item.plain for item in items)


def read_collections(
    prompt: Prompt, placed: frozenset[str], turns: tuple[Message, ...], variables: Mapping[str, Any]
) -> dict[str, Any]:
    """Reads such text as a list or mapping, unless the prompt prints it whole: then it stays as typed."""
    collections = {}
    for name in placed:
        value = variables.get(name)
        node = parse_collection(value) if isinstance(value, str) and name != "input" else None
        if node is not None:
            collections[name] = as_typed(node)
    values = {**variables, **collections}
    for name in collections:
        with suppress(InputError):
            messages = prompt.render(turns, {**values, name: _PROBE})
            if any(_PROBE in message["content"] for message in messages):
                values[name] = variables[name]
    return values


def parse_collection(text: str) -> Items | Fields | None:
    """Reads a list or mapping that is written as JSON, or as pandas writes one. None for any other text."""
    path, line = (text.path, text.line) if isinstance(text, Text) else ("", 1)
    text = text.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return None
    try:
        node = documents.parse_json(_python_as_json(text) or text, path, line)
    except InputError:
        return None
    return None if isinstance(node, Text) else node


def _python_as_json(text: str) -> str | None:
    if "'" not in text[:50] or len(text) > MAX_PYTHON_LITERAL:
        return None
    try:
        value = ast.literal_eval(text)
        # numpy prints ['a' 'b'], which Python would read as one string.
        return json.dumps(value) if repr(value) == text else None
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
