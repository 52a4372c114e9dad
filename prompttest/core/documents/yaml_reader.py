"""YAML. Nodes are built from the parser's events, so that a limit stops it before the memory is spent."""

import json
import re
from dataclasses import dataclass
from typing import Any

import yaml

from prompttest.core import limits
from prompttest.core.documents.bounds import append, duplicate_key, too_deep
from prompttest.core.errors import InputError, Problems, input_error
from prompttest.core.nodes import Fields, Items, Node, Text, as_list, error_at
from prompttest.core.text import clip

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")

# Checks whose value is free text, in which # and : are ordinary characters.
TEXT_CHECKS = (
    *("contains", "not_contains", "starts_with", "ends_with", "equals", "equals_exactly"),
    *("regex", "not_regex", "judge", "javascript"),
)
_TEXT_KEYS = ("input", "expected", "user", "assistant", "content", *TEXT_CHECKS)
_STANDARD_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "timestamp", "map", "seq")
}
# Text copied from a web page or a chat has these where it seems to have spaces.
_SPACE = "[\u00a0\u2007\u202f\u3000]"
# One in the indentation, after a dash, or on either side of a key's colon.
SPACE_IN_SYNTAX = re.compile(rf"[ -]*(?:[\w.-]+:?)?{_SPACE}")
_SPACE_IN_KEY = re.compile(rf"-?{_SPACE}|[a-z_]+:{_SPACE}|.*{_SPACE}$")
_NUMBER_SIGN = re.compile(r" +#\d.*")


def parse_yaml(text: str, path: str, first_line: int = 1, problems: Problems | None = None) -> Node:
    """Parses one YAML document.

    With `problems`, duplicate keys go there and reading goes on, and typing mistakes are tolerated there.
    """
    found = problems or Problems()
    try:
        documents = _Builder(text, path, first_line, found).build()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path, first_line) from None
    except yaml.YAMLError:
        control = _CONTROL_CHARACTER.search(text)
        line = first_line + text.count("\n", 0, control.start() if control else 0)
        raise input_error("not valid YAML: it holds a control character", "delete it", path, line) from None
    if problems is None:
        found.raise_any()
    filled = [document for document in documents if document != ""]
    if len(filled) > 1:
        raise error_at(filled[1], "a second YAML document starts here", "remove the --- line above it")
    return filled[0] if filled else Text("", path, first_line, plain=True)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: str, first_line: int) -> InputError:
    mark = error.problem_mark or error.context_mark
    offset = mark.line if mark else 0
    line = first_line + offset
    if "nesting depth" in str(error.problem):
        return too_deep(path, line)
    conflict = re.search("^<<<<<<< ", text, re.MULTILINE)
    if conflict:
        line = first_line + text.count("\n", 0, conflict.start())
        return input_error("not valid YAML: it has a merge conflict's markers", "resolve it", path, line)
    # The parser stumbles over a no-break space on its own line or on one of the next.
    lines = text.split("\n", offset + 1)[: offset + 1]
    for earlier in range(max(offset - 2, 0), len(lines)):
        if SPACE_IN_SYNTAX.match(lines[earlier]):
            return no_break_space(path, first_line + earlier)
    remedy = "indent with spaces, and quote text that holds : or # or starts with { [ * or @"
    if "escape" in str(error.problem):
        remedy = "put text with backslashes in single quotes"
    return input_error(f"not valid YAML: {error.problem}", remedy, path, line)


@dataclass(slots=True)
class _Open:
    """A list or mapping that is still being read."""

    node: Items | Fields
    anchor: str | None = None
    # The file's totals when it started.
    values: int = 0
    characters: int = 0
    # How deep its entries are nested so far.
    height: int = 0
    # A mapping's key that waits for its value.
    key: Text | None = None


@dataclass(frozen=True, slots=True)
class _Anchored:
    """A node that aliases may repeat, with what each of them adds to the totals."""

    node: Node
    values: int
    characters: int
    height: int


class _Builder:
    def __init__(self, text: str, path: str, first_line: int, problems: Problems) -> None:
        # libyaml refuses a subclass of str.
        self._text, self._path, self._first_line, self._problems = str(text), path, first_line, problems
        self._typos = _TypoFinder(self._text, problems)
        self._documents = Items(path, first_line)
        self._stack = [_Open(self._documents)]
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = 0

    def build(self) -> Items:
        handlers = {
            yaml.ScalarEvent: self._scalar,
            yaml.AliasEvent: self._alias,
            yaml.MappingStartEvent: self._open,
            yaml.SequenceStartEvent: self._open,
            yaml.MappingEndEvent: self._close,
            yaml.SequenceEndEvent: self._close,
        }
        event: Any
        for event in yaml.parse(self._text, Loader=_LOADER):
            handler = handlers.get(type(event))
            if handler:
                handler(event, self._first_line + event.start_mark.line)
        return self._documents

    def _scalar(self, event: Any, line: int) -> None:
        if event.style in ("|", ">"):
            # A block's text starts under its indicator.
            line += 1
        node = Text(event.value, self._path, line, not event.style and not event.tag)
        if event.tag:
            self._typos.check_tag(event.tag, node)
        if self._typos.is_suspect and node.plain:
            self._typos.check_unquoted(node, self._stack[-1].key, self._keys_above(), event.end_mark)
        self._values += 1
        self._characters += len(node)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(node, 1, len(node), 0)
        self._attach(node, 0, line)

    def _keys_above(self) -> list[Text | None]:
        return [parent.key for parent in self._stack[:-1]]

    def _alias(self, event: Any, line: int) -> None:
        if event.anchor not in self._anchors:
            remedy = "quote text that starts with *"
            raise input_error(f"*{event.anchor} has no anchor", remedy, self._path, line)
        anchored = self._anchors[event.anchor]
        self._values += anchored.values
        self._characters += anchored.characters
        if len(self._stack) + anchored.height > limits.NESTING + 1:
            raise too_deep(self._path, line)
        self._attach(anchored.node, anchored.height, line)

    def _open(self, event: Any, line: int) -> None:
        if len(self._stack) > limits.NESTING:
            raise too_deep(self._path, line)
        node = Fields(self._path, line) if type(event) is yaml.MappingStartEvent else Items(self._path, line)
        if event.tag:
            self._typos.check_tag(event.tag, node)
        self._stack.append(_Open(node, event.anchor, self._values, self._characters))
        self._values += 1

    def _close(self, event: Any, line: int) -> None:
        closed = self._stack.pop()
        if isinstance(closed.node, Fields) and "<<" in closed.node:
            _merge(closed.node)
        height = closed.height + 1
        if closed.anchor:
            values, characters = self._values - closed.values, self._characters - closed.characters
            self._anchors[closed.anchor] = _Anchored(closed.node, values, characters, height)
        self._attach(closed.node, height, line)

    def _attach(self, node: Node, height: int, line: int) -> None:
        """Puts a finished node into the list or mapping around it."""
        if self._values > limits.EXPANDED_VALUES or self._characters > 2 * limits.FILE_BYTES:
            message = (
                f"with its aliases expanded, the file has over {limits.EXPANDED_VALUES:,} values or 40 MB"
            )
            raise input_error(message, "use fewer aliases, or split the file", self._path, line)
        parent = self._stack[-1]
        if height > parent.height:
            parent.height = height
        if isinstance(parent.node, Items):
            append(parent.node, node)
        elif parent.key is not None:
            if parent.key in parent.node:
                self._problems.add(duplicate_key(parent.key))
            parent.node[parent.key] = node
            parent.key = None
        elif isinstance(node, Text):
            parent.key = node
        else:
            raise error_at(node, "a key must be text", 'quote a value that starts with a brace: "{{ name }}"')


def _merge(fields: Fields) -> None:
    """Applies YAML's `<<` key."""
    for source in as_list(fields.pop("<<")):
        if not isinstance(source, Fields):
            raise error_at(source, "<< takes a mapping", "write it as in <<: *defaults")
        for key, value in source.items():
            fields.setdefault(key, value)


def no_break_space(path: str, line: int) -> InputError:
    return input_error(
        "the line has a no-break space, which YAML takes for part of a word",
        "retype the spaces in the indentation and around the colon",
        path,
        line,
    )


class _TypoFinder:
    """Finds valid YAML that silently drops part of the text, and tolerates each place in `problems`."""

    def __init__(self, text: str, problems: Problems) -> None:
        self._problems = problems
        # Most files have neither sign, and their values need no look.
        self.is_suspect = bool(re.search(rf"{_SPACE}| #\d", text))
        self._lines = text.splitlines() if self.is_suspect else []

    def check_tag(self, tag: str, node: Node) -> None:
        if tag not in _STANDARD_TAGS:
            written = clip(tag.replace("tag:yaml.org,2002:", "!!"), 60)
            remedy = "put text that starts with ! in quotes; for a file's text, write file://PATH under vars"
            self._problems.tolerate(error_at(node, f'unknown YAML tag "{written}"', remedy))

    def check_unquoted(self, node: Text, key: Text | None, keys_above: list[Text | None], end: Any) -> None:
        """`key` is the key whose value this is, if any. `end` is the parser's mark after the node."""
        is_beside_its_key = key is not None and key.line == node.line
        is_in_list_of_values = key is None and "vars" in keys_above[:-1]
        if not is_beside_its_key and not is_in_list_of_values and _SPACE_IN_KEY.match(node):
            self._problems.tolerate(no_break_space(node.path, node.line))
        is_free_text = key is not None and (key in _TEXT_KEYS or "vars" in keys_above)
        if not is_free_text or end.line >= len(self._lines):
            return
        comment = _NUMBER_SIGN.match(self._lines[end.line], end.column)
        if comment:
            whole = json.dumps(clip((node + comment[0]).strip(), 80), ensure_ascii=False)
            message = f'YAML drops "{clip(comment[0].strip(), 30)}" as a comment'
            remedy = f"write {key}: {whole}; if it is a comment, put a space after the #"
            self._problems.tolerate(error_at(node, message, remedy))
