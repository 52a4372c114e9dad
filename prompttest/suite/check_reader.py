"""Reads the checks of one suite: by name, or written out. Gives each its id, and its name in reports."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, replace

from prompttest.checks.check import Check, CheckCode, CheckKind, Evaluator
from prompttest.checks.kinds import BARE_KINDS, KINDS
from prompttest.checks.within import Within
from prompttest.core import documents, limits
from prompttest.core.errors import InputError, suggest
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_flag,
    as_typed,
    error_at,
    errors_at,
    show,
    typed,
)
from prompttest.core.serialize import short_id
from prompttest.core.text import clip
from prompttest.repo.files import Files, relative_to
from prompttest.suite.function_reader import CodeReader

# Names may use names, which could double the work at every level.
MAX_PARTS = 1_000
MAX_NAME_CHARACTERS = 100
_OPTIONS = {"within"}.union(*(kind.options for kind in KINDS.values()))
_FLAG_WORDS = {"ignore_case": "any case", "ignore_formatting": "any formatting"}


class CheckReader:
    def __init__(self, named: Fields, files: Files, suite_path: str, code: CodeReader | None = None) -> None:
        self.files, self.suite_path, self._named = files, suite_path, named
        self.code = code or CodeReader(files, suite_path)
        # Each check with the number of its parts. Thousands of cases may write out the same one.
        self._known: dict[Hashable, tuple[Check, int]] = {}
        self._ids_by_name: dict[str, str] = {}
        # The checks that are being read, outermost first, and the parts that they have so far.
        self._open: list[Hashable] = []
        self._parts = 0

    def read(self, node: Node) -> Check:
        """Reads one check. Raises InputError, also where no answer could change its result."""
        self._parts = 0
        check = self.read_part(node)
        fixed = None if check.evaluator.depends_on_case else check.evaluator.fixed_result({})
        if fixed:
            raise InputError([replace(fixed.problem, path=node.path, line=node.line)])
        return check

    def read_part(self, node: Node) -> Check:
        """Reads a check that may stand inside another, where a fixed result can be harmless."""
        spelling = _spelling(node)
        if spelling in self._open or len(self._open) > limits.NESTING:
            raise error_at(node, "the check is defined through itself, or nested too deeply", "write it out")
        if spelling in self._known:
            check, parts = self._known[spelling]
            self._parts += parts
        else:
            parts_before = self._parts
            self._open.append(spelling)
            try:
                check = self._by_name(node) if isinstance(node, Text) else self._written_out(node)
            finally:
                self._open.pop()
            self._parts += 1
            self._known[spelling] = (check, self._parts - parts_before)
        if self._parts > MAX_PARTS:
            raise error_at(node, f"the check has over {MAX_PARTS:,} parts", "use a pattern, or split it")
        return check

    def _by_name(self, node: Text) -> Check:
        check = self.read_part(self._definition(node))
        return replace(check, name=node.strip(), format_1_name=None)

    def _definition(self, node: Text) -> Node:
        name = node.strip()
        written = self._named.get(name)
        if isinstance(written, Text | Fields):
            return written
        definition = Fields(node.path, node.line)
        if written is not None:
            definition["all_of"] = written
        elif name in BARE_KINDS:
            definition[name] = Text("true", plain=True)
        elif name.startswith("language_is_"):
            definition["language"] = Text(name.removeprefix("language_is_"), node.path, node.line)
        elif name in KINDS:
            raise error_at(node, f'the check "{name}" needs a value', f"write it as {{{name}: ...}}")
        else:
            remedy = suggest(name, [*self._named, *KINDS], "define it under the suite's checks")
            raise error_at(node, f'unknown check "{name}"', remedy)
        return definition

    def _written_out(self, node: Items | Fields) -> Check:
        if not isinstance(node, Fields):
            raise error_at(node, "a check must be a name or a mapping", "use all_of to group checks")
        key = _kind_of(node)
        value, options = node[key], _options_of(node, key)
        with errors_at(node):
            kind = KINDS[key].read(value, _ReadingContext(self, key, options))
            test: Evaluator = Within.around(kind, options) if "within" in options else kind
            if not test.depends_on_case:
                test.validate({})
                # For its errors. Whether a fixed result is a mistake depends on where the check stands.
                test.fixed_result({})
        # The files are compared by themselves, and to list one makes no other check.
        options.pop("depends_on", None)
        id = _check_id(key, value, options, kind)
        name = _check_name(key, value, options, kind, id)
        # Failures are counted by name, so no two checks may share one.
        if self._ids_by_name.setdefault(name, id) != id:
            name = f"{name} ({id[:6]})"
        former_name = _format_1_name(key, value, options)
        return Check(name, id, test, key, None if former_name == name else former_name)


def _kind_of(node: Fields) -> str:
    for key in node:
        if key == "scale":
            raise error_at(key, "a check passes or fails, and has no scale", "move it under scores")
        if key not in KINDS and key not in _OPTIONS:
            raise error_at(key, f'unknown check "{key}"', suggest(key, [*KINDS, *_OPTIONS]))
    kinds = [key for key in node if key in KINDS]
    if len(kinds) != 1:
        raise error_at(node, f"a check has one kind, not {len(kinds)}", "list each check on its own")
    return str(kinds[0])


def _options_of(node: Fields, kind: str) -> Fields:
    """Gives the keys beside the kind's own. A flag that is off is left out, as if it were not written."""
    options = Fields(node.path, node.line)
    for key, value in node.items():
        if key == kind or (key in _FLAG_WORDS and not as_flag(value, key)):
            continue
        if key != "within" and key not in KINDS[kind].options:
            takers = ", ".join(name for name in KINDS if key in KINDS[name].options)
            raise error_at(node, f"{kind} does not take {key}", f"remove it; it is for {takers}")
        options[key] = value
    return options


def _spelling(node: Node) -> Hashable:
    if isinstance(node, Text):
        return str(node), node.plain
    if isinstance(node, Items):
        return "[", *map(_spelling, node)
    return "{", *((str(key), _spelling(value)) for key, value in node.items())


@dataclass(frozen=True)
class _ReadingContext:
    reader: CheckReader
    kind: str
    options: Fields

    def nested(self, node: Node) -> Check:
        return self.reader.read_part(node)

    def document(self, path: Text) -> Node:
        full = relative_to(self.reader.suite_path, path)
        return documents.parse(self.reader.files.text(full), full)

    def function(self, reference: Text) -> CheckCode:
        return self.reader.code.read(reference, self.kind, self.options.get("depends_on"))


def _check_id(key: str, value: Node, options: Fields, test: CheckKind) -> str:
    """Hashes what the check means. Records hold these ids, so an existing check's must never change."""
    meaning = test.identity or _meaning(value)
    functions = [reference.rpartition(":")[2] for reference in test.functions]
    parts: list[object] = [key.removeprefix("valid_"), meaning, functions, "ignore_case" in options]
    # Any other option is added only where it is set.
    for name in sorted(options.keys() - {"ignore_case"}):
        parts.append([name, True if name in _FLAG_WORDS else _meaning(options[name])])
    return short_id(*parts)


def _meaning(node: Node) -> str:
    """Text checks read `5521` and "5521" alike. In what is nested, types count."""
    return str(node) if isinstance(node, Text) else json.dumps(typed(node), sort_keys=True)


def _check_name(key: str, value: Node, options: Fields, test: CheckKind, id: str) -> str:
    """Names the check on one line, as in `equals: billing (any case, within: team)`."""
    description = test.describe()
    if description is None:
        description = show(as_typed(value))
    name = _one_line(f"{key}: {description}") if description else key
    notes = [_option_note(option, options[option]) for option in sorted(options)]
    if len(name) > MAX_NAME_CHARACTERS:
        name = clip(name, MAX_NAME_CHARACTERS)
        # Long checks often differ only in what is cut off.
        notes.append(id[:6])
    return f"{name} ({', '.join(notes)})" if notes else name


def _option_note(option: str, node: Node) -> str:
    if option in _FLAG_WORDS:
        return _FLAG_WORDS[option]
    if option == "within" and isinstance(node, Fields):
        (node,) = node.values()
    return clip(_one_line(f"{option}: {show(as_typed(node))}"), MAX_NAME_CHARACTERS)


def _one_line(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n")


def _format_1_name(key: str, value: Node, options: Fields) -> str:
    """The name under which a record in format 1 lists the check's failures."""
    name = clip(f"{key}: {show(as_typed(value))}", 100)
    return f"{name} (any case)" if "ignore_case" in options else name
