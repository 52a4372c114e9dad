"""Finds the objects in a log's text: as JSON, or as Python and Node print them."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prompttest.core import limits

MAX_BROKEN_OBJECTS = 100
_OBJECT_START = re.compile(
    r"""\{ (?: \s*+ (?P<json>") | (?P<escaped>\\") | \s*+ (?P<python>') | \s*+ (?P<node>\w++:) )""",
    re.VERBOSE,
)
_REST_OF_STRING = re.compile(r'(?:[^"\\\n]++|\\.)*+"')
_TOKEN = re.compile(
    r"""
      '(?:[^'\\\n]++|\\.)*+' | "(?:[^"\\\n]++|\\.)*+"
    | (?P<opaque> < (?:[^<>\n]++ | <[^<>\n]*+>)*+ > )  # As in <function f at 0x7f>.
    | (?P<opening> [{\[(] ) | (?P<closing> [}\])] )
    | , | [^,'"<{\[(}\])\n]++
    | \n (?= [\s}\])] )  # Any other line is the log's next record.
    """,
    re.VERBOSE,
)
_NODE_WORDS = {"true": True, "false": False, "null": None, "undefined": None}
# Holds the place of a value that was not printed in full. No reader of requests takes it for text.
_UNKNOWN = ...


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """Yields each outermost object. A log line has a time and a level before it."""
    position = 0
    # By notation, so that braces in a log's prose do not end the search for JSON.
    broken = Counter[str | None]()
    while broken["json"] < MAX_BROKEN_OBJECTS:
        start = _OBJECT_START.search(text, position)
        if not start:
            return
        if broken[start.lastgroup] >= MAX_BROKEN_OBJECTS:
            position = start.end()
            continue
        try:
            found, position = _read(text, start)
        except (ValueError, RecursionError):
            return
        yield from found
        if not found:
            broken[start.lastgroup] += 1


def _read(text: str, start: re.Match[str]) -> tuple[list[dict[str, Any]], int]:
    """Gives the objects that start here, and where to look on. What was cut off is skipped whole."""
    if start["json"]:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            return [], max(error.pos, start.end())
        return [value], end
    if start["escaped"]:
        # It stands inside a quoted field, as in msg="sent {\"model\": ...}".
        rest = _REST_OF_STRING.match(text, start.start())
        if rest:
            with suppress(json.JSONDecodeError):
                return list(objects_in(json.loads(f'"{rest[0]}'))), rest.end()
        return [], start.end()
    source, end = _printed_object(text, start.start())
    if source is None:
        return [], end if start["python"] else start.end()
    with suppress(SyntaxError, ValueError, MemoryError), warnings.catch_warnings(action="ignore"):
        value = _value_of(ast.parse(source, mode="eval").body)
        if isinstance(value, dict):
            return [value], end
    return [], start.end()


def _printed_object(text: str, position: int) -> tuple[str | None, int]:
    """Gives the object's text as a Python expression, or None if it is cut off, and where it ends."""
    pieces: list[str] = []
    depth = 0
    while depth <= limits.NESTING and len(pieces) < limits.EXPANDED_VALUES:
        token = _TOKEN.match(text, position)
        if not token:
            break
        position = token.end()
        pieces.append("..." if token["opaque"] else token[0])
        if token["opening"]:
            depth += 1
        elif token["closing"]:
            depth -= 1
        if depth == 0:
            return "".join(pieces), position
    return None, position


def _value_of(node: ast.expr) -> Any:
    """Reads a printed value, and runs nothing."""
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name():
            return _NODE_WORDS.get(node.id, _UNKNOWN)
        case ast.List() | ast.Tuple():
            return [_value_of(item) for item in node.elts]
        case ast.Dict():
            return {_key_of(key): _value_of(item) for key, item in zip(node.keys, node.values, strict=True)}
        case ast.Call(args=[]):
            # An SDK's own object, as in Part(text='Hi').
            return {str(keyword.arg): _value_of(keyword.value) for keyword in node.keywords}
        case ast.BinOp():
            return _joined_lines(node)
    return _UNKNOWN


def _key_of(node: ast.expr | None) -> str:
    if isinstance(node, ast.Name):
        return node.id
    return str(node.value) if isinstance(node, ast.Constant) else ""


def _joined_lines(node: ast.expr) -> Any:
    """Node prints a text of several lines as their sum."""
    lines = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        lines.append(_value_of(node.right))
        node = node.left
    lines.append(node.value if isinstance(node, ast.Constant) else _UNKNOWN)
    return "".join(reversed(lines)) if all(isinstance(line, str) for line in lines) else _UNKNOWN
