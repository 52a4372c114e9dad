"""Makes a Case from the keys of one written case. A new key of a case is read here."""

from collections.abc import Mapping
from typing import Any

from prompttest.checks.check import Check
from prompttest.core.errors import InputError, Problem, Problems, suggest
from prompttest.core.messages import Message
from prompttest.core.nodes import (
    Fields,
    Node,
    Text,
    as_fields,
    as_flag,
    as_list,
    as_text,
    as_typed,
    error_at,
    is_blank,
    unknown_keys,
)
from prompttest.repo.files import Files
from prompttest.suite import documents
from prompttest.suite.cases import cells
from prompttest.suite.cases.case import Case, Origin
from prompttest.suite.cases.columns import KEYS, has_variable, with_roots
from prompttest.suite.cases.file_variables import FileVariables
from prompttest.suite.cases.records import WrittenCase
from prompttest.suite.check_reader import CheckReader
from prompttest.suite.formats.messages import read_message
from prompttest.suite.tables import column_key

MAX_ID_CHARACTERS = 200


def read_variables(node: Node | None) -> dict[str, Any]:
    if node is None or is_blank(node):
        return {}
    variables: dict[str, Any] = as_typed(as_fields(node, "vars"))
    return variables


class CaseBuilder:
    def __init__(
        self,
        files: Files,
        checks: CheckReader,
        problems: Problems,
        every_case: list[Check] | None,
        defaults: Mapping[str, Any],
    ) -> None:
        """`every_case` is None where it is itself broken. `defaults` are the suite's variables."""
        self._checks, self._problems = checks, problems
        self._every_case, self._defaults = every_case, defaults
        self._file_variables = FileVariables(files, checks.suite_path)

    def build(self, written: WrittenCase) -> Case:
        """Raises InputError, or adds to the problems and goes on. The id is empty where none is written."""
        fields = written.fields
        name = _read_id(fields.get("id"))
        checks = self._read_checks(fields, name)
        turns = _read_turns(fields.get("input"))
        origin = Origin(written.entry, read_variables(fields.get("vars")), written.is_chat_log, not name)
        variables = {**self._defaults, **self._with_files(origin)}
        if turns and isinstance(fields["input"], Text):
            self._set_variable(variables, "input", turns[0]["content"], fields, origin)
        if not _is_absent(fields.get("expected")):
            self._set_variable(variables, "expected", as_typed(fields["expected"]), fields, origin)
        for check in checks:
            if written.entry and check.evaluator.variables:
                self._adapt_columns(variables, check, written.is_table_row)
            self._require_variables(variables, check, written, name)
        group = fields.get("group")
        return Case(
            id=name,
            turns=turns,
            variables=variables,
            checks=tuple({check.name + check.id: check for check in checks}.values()),
            critical=as_flag(fields.get("critical"), "critical"),
            held_out=as_flag(fields.get("held_out"), "held_out"),
            group=None if group is None or is_blank(group) else as_text(group, "a group").strip(),
            path=fields.path,
            line=fields.line,
            origin=origin,
        )

    def _read_checks(self, fields: Fields, name: str) -> list[Check]:
        before = len(self._problems.found)
        self._problems.found += unknown_keys(fields, _describe(name), KEYS)
        checks = list(self._every_case or [])
        for node in as_list(fields.get("checks")):
            with self._problems.collect():
                checks.append(self._checks.read(node))
        # Checks may be missing only because of a mistake that is already reported.
        if not checks and self._every_case is not None and len(self._problems.found) == before:
            self._add(fields, name, "has no checks", "give it checks, or add every_case")
        return checks

    def _with_files(self, origin: Origin) -> dict[str, Any]:
        """Reads the case's file:// variables. One that cannot be read stays as written, for a baseline."""
        variables = dict(origin.variables)
        for name, value in origin.variables.items():
            if name in ("input", "expected"):
                continue
            try:
                variables[name] = self._file_variables.resolve(value)
            except InputError as error:
                origin.unread_files = {**origin.unread_files, name: error.problems[0]}
        return variables

    def _set_variable(
        self, variables: dict[str, Any], name: str, value: Any, fields: Fields, origin: Origin
    ) -> None:
        if origin.variables.get(name, value) != value:
            message = f'the case has "{name}" both as a key and under vars'
            self._problems.tolerate(error_at(fields, message, "remove the one under vars, which is lost"))
        variables[name] = value

    def _adapt_columns(self, variables: dict[str, Any], check: Check, is_table_row: bool) -> None:
        """Gives a check its columns under its own spelling of their names, and with their lists read."""
        for name in with_roots(check.evaluator.placeholders):
            if name not in variables:
                key = column_key(name)
                column = next((other for other in variables if column_key(other) == key), None)
                if column is None:
                    continue
                variables[name] = variables[column]
            value = variables[name]
            is_cell = is_table_row and isinstance(value, str) and value is not self._defaults.get(name)
            if is_cell and name != "input":
                is_looked_into = any(each.startswith(f"{name}.") for each in check.evaluator.placeholders)
                variables[name] = cells.for_checks(value, is_looked_into)

    def _require_variables(
        self, variables: Mapping[str, Any], check: Check, written: WrittenCase, name: str
    ) -> None:
        for needed in sorted(check.evaluator.placeholders):
            if has_variable(variables, needed):
                continue
            if needed != "expected":
                remedy = suggest(needed, variables, "add it under vars")
            elif written.entry and "expected" not in written.entry.mapping:
                remedy = (
                    f"give it one, or name its column, as in {written.entry.edited('expected', 'COLUMN')}"
                )
            else:
                remedy = "give the case one"
            self._add(written.fields, name, f'has no "{needed}", which {check.name} needs', remedy)

    def _add(self, fields: Fields, name: str, complaint: str, remedy: str) -> None:
        message = f"{_describe(name)} {complaint}"
        self._problems.found.append(Problem(message, remedy, fields.path, fields.line, kind=complaint))


def _describe(name: str) -> str:
    return f'case "{name}"' if name else "the case"


def _read_id(node: Node | None) -> str:
    if node is None or is_blank(node):
        return ""
    name = as_text(node, "an id").strip()
    if len(name) > MAX_ID_CHARACTERS or "\n" in name:
        message = f"an id must be one line of at most {MAX_ID_CHARACTERS} characters"
        raise error_at(node, message, "use a short name, or leave the id out")
    return name


def _is_absent(node: Node | None) -> bool:
    """An export writes null for an empty field. In YAML or a table, someone typed the word."""
    if node is None:
        return True
    return is_blank(node) and (node == "" or node.path.lower().endswith(documents.JSON_ENDINGS))


def _read_turns(node: Node | None) -> tuple[Message, ...]:
    if node is None or _is_absent(node):
        return ()
    if isinstance(node, Text):
        return ({"role": "user", "content": str(node)},)
    if isinstance(node, Fields):
        part = next(iter(node), "text")
        remedy = f"quote it if it starts with {{; for a part of it, write {{file: ..., input: input.{part}}}"
        raise error_at(node, "input must be text or a list of turns", remedy)
    return tuple({"role": role, "content": str(text)} for role, text in map(read_message, node))
