"""Reads the checks of one suite: by name, or written out."""

import json
import re
from collections.abc import Hashable
from dataclasses import dataclass

from prompttest import limits
from prompttest.checks import BARE_KINDS, KINDS
from prompttest.checks.check import Check
from prompttest.errors import input_error, suggest
from prompttest.hashing import short_id
from prompttest.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_flag,
    as_typed,
    blaming,
    clip,
    error_at,
    show,
    typed,
)
from prompttest.suite import documents
from prompttest.suite.files import Files, relative_to

# Names may use names, which could double the work at every level.
MOST_PARTS = 1_000


def read_function(files: Files, suite_path: str, reference: Text) -> tuple[str, str]:
    """`file.py:name` with its path from the root, and the file's text."""
    with blaming(reference):
        written, _, name = reference.strip().rpartition(":")
        if not written.endswith(".py") or not name.isidentifier():
            raise input_error(f'"{reference}" does not name a function', "write it as in checks.py:is_polite")
        path = relative_to(suite_path, written)
        source = files.text(path)
        if not re.search(rf"\b{name}\b", source):
            raise input_error(
                f'{path} has no "{name}"', suggest(name, re.findall(r"def (\w+)", source), "define it")
            )
        return f"{path}:{name}", source


class CheckReader:
    def __init__(self, named: Fields, files: Files, suite_path: str) -> None:
        self.files, self.suite_path, self._named = files, suite_path, named
        self._known: dict[Hashable, tuple[Check, int]] = {}
        self._open: list[Hashable] = []
        self._parts = 0

    def read(self, node: Node) -> Check:
        if not self._open:
            self._parts = 0
        # Thousands of cases may write out the same check.
        spelling = _spelling(node)
        if spelling in self._open or len(self._open) > limits.NESTING:
            raise error_at(node, "the check is defined through itself, or nested too deeply", "write it out")
        if spelling in self._known:
            self._parts += self._known[spelling][1]
        else:
            before = self._parts
            self._open.append(spelling)
            try:
                check = self._by_name(node) if isinstance(node, Text) else self._written_out(node)
            finally:
                self._open.pop()
            self._parts += 1
            self._known[spelling] = (check, self._parts - before)
        if self._parts > MOST_PARTS:
            raise error_at(node, f"the check has over {MOST_PARTS:,} parts", "use a pattern, or split it")
        return self._known[spelling][0]

    def _by_name(self, node: Text) -> Check:
        name = node.strip()
        written = self._named.get(name)
        definition = Fields(node.path, node.line)
        if isinstance(written, Items):
            definition["all_of"] = written
        elif name in BARE_KINDS:
            definition[name] = Text("true", plain=True)
        elif name.startswith("language_is_"):
            definition["language"] = Text(name.removeprefix("language_is_"), node.path, node.line)
        elif name in KINDS and written is None:
            raise error_at(node, f'the check "{name}" needs a value', f"write it as {{{name}: ...}}")
        elif written is None:
            remedy = suggest(name, [*self._named, *KINDS], "define it under the suite's checks")
            raise error_at(node, f'unknown check "{name}"', remedy)
        check = self.read(written if isinstance(written, Text | Fields) else definition)
        return Check(str(name), check.id, check.test, check.kind)

    def _written_out(self, node: Items | Fields) -> Check:
        if not isinstance(node, Fields):
            raise error_at(node, "a check must be a name or a mapping", "use all_of to group checks")
        for key in node:
            if key not in KINDS and key != "ignore_case":
                raise error_at(key, f'unknown check "{key}"', suggest(key, [*KINDS, "ignore_case"]))
        kinds = [key for key in node if key in KINDS]
        if len(kinds) != 1:
            raise error_at(node, f"a check has one kind, not {len(kinds)}", "list each check on its own")
        kind, value = KINDS[kinds[0]], node[kinds[0]]
        ignore_case = as_flag(node.get("ignore_case"), "ignore_case")
        if ignore_case and not kind.takes_ignore_case:
            raise error_at(
                node, f"{kinds[0]} does not take ignore_case", "put it on a check that compares text"
            )
        context = _Context(self, ignore_case)
        with blaming(node):
            test = kind.read(value, context)
        name = clip(f"{kinds[0]}: {show(as_typed(value))}", 100) + (" (any case)" if ignore_case else "")
        # Text checks read `5521` and "5521" alike; what is nested or in a file counts by its content.
        meaning = test.files or (str(value) if isinstance(value, Text) else _sorted(typed(value)))
        function = [reference.rpartition(":")[2] for reference in test.functions]
        check_id = short_id(kinds[0].removeprefix("valid_"), meaning, function, ignore_case)
        return Check(name, check_id, test, str(kinds[0]))


def _spelling(node: Node) -> Hashable:
    if isinstance(node, Text):
        return str(node), node.plain
    if isinstance(node, Items):
        return "[", *map(_spelling, node)
    return "{", *((str(key), _spelling(value)) for key, value in node.items())


def _sorted(value: object) -> str:
    return json.dumps(value, sort_keys=True)


@dataclass(frozen=True)
class _Context:
    reader: CheckReader
    ignore_case: bool

    def nested(self, node: Node) -> Check:
        return self.reader.read(node)

    def document(self, path: Text) -> Node:
        full = relative_to(self.reader.suite_path, path)
        return documents.parse(self.reader.files.text(full), full)

    def function(self, reference: Text) -> tuple[str, str]:
        return read_function(self.reader.files, self.reader.suite_path, reference)
