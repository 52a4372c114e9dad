"""Reads the checks of one suite: by name, or written out."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from prompttest.checks.check import Check, Evaluator
from prompttest.checks.identity import check_id, check_name, format_1_name
from prompttest.checks.kinds import BARE_KINDS, KINDS
from prompttest.checks.within import Within
from prompttest.core import documents, limits
from prompttest.core.errors import InputError, suggest
from prompttest.core.nodes import Fields, Items, Node, Text, as_flag, error_at, errors_at
from prompttest.repo.files import Files, relative_to
from prompttest.suite.function_reader import read_function

# Names may use names, which could double the work at every level.
MAX_PARTS = 1_000
_OPTIONS = {"within"}.union(*(kind.options for kind in KINDS.values()))
_FLAGS = ("ignore_case", "ignore_formatting")


class CheckReader:
    def __init__(self, named: Fields, files: Files, suite_path: str) -> None:
        self.files, self.suite_path, self._named = files, suite_path, named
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
            kind = KINDS[key].read(value, _Context(self, key, options))
            test: Evaluator = Within.around(kind, options) if "within" in options else kind
            if not test.depends_on_case:
                test.validate({})
                # For its errors. Whether a fixed result is a mistake depends on where the check stands.
                test.fixed_result({})
        id = check_id(key, value, options, kind)
        name = check_name(key, value, options, kind, id)
        # Failures are counted by name, so no two checks may share one.
        if self._ids_by_name.setdefault(name, id) != id:
            name = f"{name} ({id[:6]})"
        former_name = format_1_name(key, value, options)
        return Check(name, id, test, key, None if former_name == name else former_name)


def _kind_of(node: Fields) -> str:
    for key in node:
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
        if key == kind or (key in _FLAGS and not as_flag(value, key)):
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
class _Context:
    reader: CheckReader
    kind: str
    options: Fields

    def nested(self, node: Node) -> Check:
        return self.reader.read_part(node)

    def document(self, path: Text) -> Node:
        full = relative_to(self.reader.suite_path, path)
        return documents.parse(self.reader.files.text(full), full)

    def function(self, reference: Text) -> tuple[str, str]:
        function = read_function(self.reader.files, self.reader.suite_path, reference, self.kind)
        return function.reference, function.source
