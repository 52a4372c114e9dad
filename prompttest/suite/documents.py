"""YAML, JSON and JSON Lines become nodes, within the limits on size and nesting."""

import json
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

import yaml

from prompttest import limits
from prompttest.errors import InputError, Problems, input_error
from prompttest.nodes import Fields, Items, Node, Text, as_list, error_at, well_formed

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WHITE_SPACE = re.compile(r"\s*")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def parse(text: str, path: str, problems: Problems | None = None) -> Node:
    """By the file's ending; anything unknown is read as YAML."""
    ending = path.rpartition(".")[2].lower()
    if ending in ("jsonl", "ndjson"):
        return parse_json_lines(text, path)
    return parse_json(text, path) if ending == "json" else parse_yaml(text, path, problems=problems)


def _too_deep(path: str, line: int) -> InputError:
    return input_error(f"values are nested over {limits.NESTING} deep", "flatten them", path, line)


def too_many_values(path: str, line: int) -> InputError:
    return input_error(f"the file has over {limits.EXPANDED_VALUES:,} values", "split it", path, line)


def append(items: Items, node: Node) -> None:
    if len(items) >= limits.CASES:
        raise error_at(items, f"the list has over {limits.CASES:,} entries", "split it over several suites")
    items.append(node)


def _duplicate(key: Text) -> InputError:
    return error_at(key, f'duplicate key "{key}"', "remove one, or the first would be lost")


@dataclass(slots=True)
class _Open:
    """A list or mapping that is still being read, with the totals at its start."""

    node: Items | Fields
    anchor: str | None = None
    values: int = 0
    characters: int = 0
    height: int = 0
    key: Text | None = None


def parse_yaml(text: str, path: str, first_line: int = 1, problems: Problems | None = None) -> Node:
    """Built from the parser's events, so that a limit stops it before the memory is spent.

    Duplicate keys go to `problems`, if given, and reading goes on.
    """
    found = problems or Problems()
    try:
        documents = _build(text, path, first_line, found)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        remedy = (
            "put text with backslashes in single quotes"
            if "escape" in str(error.problem)
            else "indent with spaces, and quote text that holds : or # or starts with { [ * or @"
        )
        line = first_line + (mark.line if mark else 0)
        if "nesting depth" in str(error.problem):
            raise _too_deep(path, line) from None
        raise input_error(f"not valid YAML: {error.problem}", remedy, path, line) from None
    except yaml.YAMLError:
        control = re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = first_line + text.count("\n", 0, control.start() if control else 0)
        raise input_error("not valid YAML: it holds a control character", "delete it", path, line) from None
    if problems is None:
        found.raise_any()
    filled = [document for document in documents if document != ""]
    if len(filled) > 1:
        raise error_at(filled[1], "a second YAML document starts here", "remove the --- line above it")
    return filled[0] if filled else Text("", path, first_line, plain=True)


def _build(text: str, path: str, first_line: int, problems: Problems) -> Items:
    documents = Items(path, first_line)
    stack = [_Open(documents)]
    anchors: dict[str, tuple[Node, int, int, int]] = {}
    values = characters = 0
    event: Any
    # libyaml refuses a subclass of str.
    for event in yaml.parse(str(text), Loader=_LOADER):
        kind, line, height = type(event), first_line + event.start_mark.line, 0
        node: Node
        if kind is yaml.ScalarEvent:
            # A block's text starts under its indicator.
            node = Text(
                event.value, path, line + (event.style in ("|", ">")), not event.style and not event.tag
            )
            values, characters = values + 1, characters + len(node)
            if event.anchor:
                anchors[event.anchor] = (node, 1, len(node), 0)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) > limits.NESTING:
                raise _too_deep(path, line)
            opened = Fields(path, line) if kind is yaml.MappingStartEvent else Items(path, line)
            stack.append(_Open(opened, event.anchor, values, characters))
            values += 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            closed = stack.pop()
            node, height = _merged(closed.node), closed.height + 1
            if closed.anchor:
                anchors[closed.anchor] = (
                    node,
                    values - closed.values,
                    characters - closed.characters,
                    height,
                )
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise input_error(
                    f"*{event.anchor} has no anchor", "quote text that starts with *", path, line
                )
            node, more_values, more_characters, height = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
            if len(stack) + height > limits.NESTING + 1:
                raise _too_deep(path, line)
        else:
            continue
        if values > limits.EXPANDED_VALUES or characters > 2 * limits.FILE_BYTES:
            raise input_error(
                f"with its aliases expanded, the file has over {limits.EXPANDED_VALUES:,} values or 40 MB",
                "use fewer aliases, or split the file",
                path,
                line,
            )
        _attach(stack[-1], node, height, problems)
    return documents


def _attach(parent: _Open, node: Node, height: int, problems: Problems) -> None:
    parent.height = max(parent.height, height)
    if isinstance(parent.node, Items):
        append(parent.node, node)
    elif parent.key is None:
        if not isinstance(node, Text):
            raise error_at(node, "a key must be text", 'quote a value that starts with a brace: "{{ name }}"')
        parent.key = node
    else:
        if parent.key in parent.node:
            problems.add(_duplicate(parent.key))
        parent.node[parent.key], parent.key = node, None


def _merged(node: Items | Fields) -> Node:
    """Applies YAML's `<<` key."""
    if isinstance(node, Fields) and "<<" in node:
        for source in as_list(node.pop("<<")):
            if not isinstance(source, Fields):
                raise error_at(source, "<< takes a mapping", "write it as in <<: *defaults")
            for key, value in source.items():
                node.setdefault(key, value)
    return node


class _Pairs(list[tuple[str, Any]]):
    """A JSON object, before its keys are checked for duplicates."""


def _bare(spelling: str) -> Text:
    return Text(spelling, plain=True)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_Pairs, parse_int=_bare, parse_float=_bare, parse_constant=_bare
)


def _json_value(text: str, start: int, path: str, line: int) -> tuple[Node, int]:
    """The value that starts at `start`, on `line`, and where the next one starts."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise _bad_json(error.msg, path, line + text.count("\n", start, error.pos)) from None
    except RecursionError:
        raise _too_deep(path, line) from None
    return _located(value, path, line, 1), _skip(text, end)


def _bad_json(cause: str, path: str, line: int) -> InputError:
    return input_error(f"not valid JSON: {cause}", "look for a missing or extra comma or quote", path, line)


def _skip(text: str, position: int) -> int:
    match = _WHITE_SPACE.match(text, position)
    return match.end() if match else position


def _located(value: Any, path: str, line: int, depth: int) -> Node:
    if depth > limits.NESTING:
        raise _too_deep(path, line)
    if isinstance(value, _Pairs):
        fields = Fields(path, line)
        for name, item in value:
            key = Text(well_formed(name), path, line)
            if key in fields:
                raise _duplicate(key)
            fields[key] = _located(item, path, line, depth + 1)
        return fields
    if isinstance(value, list):
        items = Items(path, line)
        for item in value:
            append(items, _located(item, path, line, depth + 1))
        return items
    if isinstance(value, str):
        return Text(well_formed(value), path, line, plain=isinstance(value, Text))
    return Text(json.dumps(value), path, line, plain=True)


def _bound_json(text: str, path: str) -> None:
    """The decoder cannot be interrupted, so the values are counted before it starts."""

    def separators(start: int, end: int) -> int:
        return sum(text.count(sign, start, end) for sign in ",:[")

    values = separators(0, len(text)) if len(text) > limits.EXPANDED_VALUES else 0
    if values > limits.EXPANDED_VALUES:
        strings = islice(_JSON_STRING.finditer(text), limits.EXPANDED_VALUES)
        values -= sum(separators(*string.span()) for string in strings if string.end() - string.start() > 8)
    if values > limits.EXPANDED_VALUES:
        raise too_many_values(path, 1)


def parse_json(text: str, path: str, first_line: int = 1) -> Node:
    """Each entry of a top-level list has its own line; deeper values share their entry's."""
    _bound_json(text, path)
    position = _skip(text, 0)
    line = first_line + text.count("\n", 0, position)
    document: Node
    if text.startswith("[", position):
        document, counted, position = Items(path, line), position, _skip(text, position + 1)
        while not text.startswith("]", position):
            line, counted = line + text.count("\n", counted, position), position
            node, position = _json_value(text, position, path, line)
            append(document, node)
            if text.startswith(",", position):
                position = _skip(text, position + 1)
            elif not text.startswith("]", position):
                raise _bad_json("Expecting ',' or ']'", path, first_line + text.count("\n", 0, position))
        position = _skip(text, position + 1)
    else:
        document, position = _json_value(text, position, path, line)
    if position < len(text):
        line = first_line + text.count("\n", 0, position)
        raise input_error(
            "not valid JSON: a second value follows", "for one per line, name it .jsonl", path, line
        )
    return document


def parse_json_lines(text: str, path: str) -> Items:
    _bound_json(text, path)
    items, problems = Items(path, 1), Problems()
    position, counted, line = _skip(text, 0), 0, 1
    while position < len(text) and len(problems.found) < 20:
        line, counted = line + text.count("\n", counted, position), position
        end = text.find("\n", position) % (len(text) + 1)
        node = None
        with problems.collect():
            node = parse_json(text[position:end], path, line)
        if node is not None:
            append(items, node)
        position = _skip(text, end)
    problems.raise_any()
    return items
