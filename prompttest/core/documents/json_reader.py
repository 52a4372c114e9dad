"""JSON and JSON Lines. Each object knows the line on which it starts, and other values share that line."""

import json
import re
from collections.abc import Iterator
from itertools import islice, repeat
from typing import Any

from prompttest.core import limits
from prompttest.core.documents.bounds import append, duplicate_key, too_deep, too_many_values
from prompttest.core.errors import input_error
from prompttest.core.nodes import Fields, Items, Node, Text, error_at
from prompttest.core.text import well_formed

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_UP_TO_OBJECT = re.compile(rf'(?:[^"{{]++|{_STRING})*+\{{', re.DOTALL)
_UP_TO_COMMENT = re.compile(rf'((?:[^"/]++|{_STRING})*+)(//[^\n]*|/\*.*?(?:\*/|\Z)|/|\Z)', re.DOTALL)
_VISIBLE = re.compile(r"\S")


class _Pairs(list[tuple[str, Any]]):
    """A JSON object, before its keys are checked for duplicates."""


def _number(spelling: str) -> Text:
    return Text(spelling, plain=True)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_Pairs, parse_int=_number, parse_float=_number, parse_constant=_number
)


def parse_json(text: str, path: str, first_line: int = 1) -> Node:
    """Parses a file that holds one JSON value. It may have comments, as settings files do."""
    values = list(islice(_values(text, path, first_line), 2))
    if not values:
        raise input_error("not valid JSON: the file is empty", "write a value in it", path, first_line)
    if len(values) > 1:
        raise error_at(
            values[1], "not valid JSON: a second value follows", "for one per line, name it .jsonl"
        )
    return values[0]


def parse_json_lines(text: str, path: str) -> Items:
    """Parses any number of JSON values, each on one line or on several."""
    items = Items(path, 1)
    for value in _values(text, path, 1):
        append(items, value)
    return items


def _values(text: str, path: str, line: int) -> Iterator[Node]:
    _refuse_too_many_values(text, path)
    text = _without_comments(text)
    start = end = 0
    while visible := _VISIBLE.search(text, end):
        line += text.count("\n", start, visible.start())
        start = visible.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A missing comma or bracket is noticed only at the next word, which may be lines further on.
            line += text[start : error.pos].rstrip().count("\n")
            remedy = "look for a missing or extra comma, quote or bracket here or on the next line"
            raise input_error(f"not valid JSON: {error.msg}", remedy, path, line) from None
        except RecursionError:
            raise too_deep(path, line) from None
        is_one_line = text.find("\n", start, end) < 0
        object_lines = repeat(line) if is_one_line else _object_lines(text[start:end], line)
        yield _node(value, path, line, object_lines, depth=1)


def _without_comments(text: str) -> str:
    """Removes comments, and keeps every other character on its line."""

    def blank(match: re.Match[str]) -> str:
        before, comment = match.groups()
        return match[0] if comment == "/" else before + " " + "\n" * comment.count("\n")

    if "//" not in text and "/*" not in text:
        return text
    return _UP_TO_COMMENT.sub(blank, text, count=limits.EXPANDED_VALUES)


def _object_lines(text: str, line: int) -> Iterator[int]:
    """The line of each opening brace in valid JSON. The decoder does not tell."""
    position = 0
    while match := _UP_TO_OBJECT.match(text, position):
        line += text.count("\n", position, match.end())
        position = match.end()
        yield line


def _node(value: Any, path: str, line: int, object_lines: Iterator[int], depth: int) -> Node:
    if depth > limits.NESTING:
        raise too_deep(path, line)
    if isinstance(value, str):
        is_number = isinstance(value, Text)
        return Text(well_formed(value), path, line, is_number)
    if isinstance(value, _Pairs):
        fields = Fields(path, next(object_lines))
        for name, item in value:
            key = Text(well_formed(name), path, fields.line)
            if key in fields:
                raise duplicate_key(key)
            fields[key] = _node(item, path, fields.line, object_lines, depth + 1)
        return fields
    if isinstance(value, list):
        items = Items(path, line)
        for item in value:
            append(items, _node(item, path, line, object_lines, depth + 1))
        return items
    return Text(json.dumps(value), path, line, plain=True)


def _refuse_too_many_values(text: str, path: str) -> None:
    """Counts the values by their separators, since the decoder cannot be stopped once it has started."""

    def separators(start: int, end: int) -> int:
        return sum(text.count(sign, start, end) for sign in ",:[")

    values = separators(0, len(text))
    if values <= limits.EXPANDED_VALUES:
        return
    # Separators in prose are no values. Short strings hold too few to be worth the time.
    for string in islice(re.finditer(_STRING, text, re.DOTALL), limits.EXPANDED_VALUES):
        if string.end() - string.start() > 8:
            values -= separators(*string.span())
    if values > limits.EXPANDED_VALUES:
        raise too_many_values(path, 1)
