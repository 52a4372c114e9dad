"""Reads a suite's cases: inline, or from YAML, JSON, JSON Lines and spreadsheet files."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from prompttest import limits
from prompttest.checks.check import Check
from prompttest.errors import Problems, input_error, suggest
from prompttest.models.types import Message
from prompttest.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_fields,
    as_flag,
    as_list,
    as_text,
    as_typed,
    blaming,
    error_at,
    is_blank,
    require,
    unknown_keys,
)
from prompttest.suite import documents, tables
from prompttest.suite.check_reader import CheckReader
from prompttest.suite.files import Files, relative_to
from prompttest.suite.formats.messages import read_message
from prompttest.suite.types import SUFFIXES, Case

KEYS = ("id", "input", "checks", "expected", "vars", "critical", "held_out", "group")
DRAFT_SUFFIX = ".drafts.yaml"


def read_variables(node: Node | None) -> dict[str, Any]:
    return {} if node is None or is_blank(node) else as_typed(as_fields(node, "vars"))


class CaseReader:
    def __init__(
        self,
        files: Files,
        checks: CheckReader,
        problems: Problems,
        every_case: list[Check] | None,
        variables: Mapping[str, Any],
        used_variables: frozenset[str],
    ) -> None:
        """`every_case` is None where it is itself broken. `used_variables` gives columns their spelling."""
        self._files, self._checks, self._problems = files, checks, problems
        self._every_case, self._variables = every_case, variables
        self._spellings = {tables.column_key(name): name for name in (*variables, *sorted(used_variables))}

    def read(self, node: Node | None) -> tuple[Case, ...]:
        cases: dict[str, Case] = {}
        for number, entry in enumerate(self._entries(node)):
            if number >= limits.CASES:
                raise error_at(
                    node, f"the suite has over {limits.CASES:,} cases", "split it into several suites"
                )
            with self._problems.collect():
                case = self._case(as_fields(entry, "a case"))
                if first := cases.get(case.id):
                    remedy = f"it is first used at {first.path}:{first.line}; give each case its own id"
                    raise error_at(entry, f'duplicate id "{case.id}"', remedy)
                cases[case.id] = case
        return tuple(cases.values())

    def _entries(self, node: Node | None) -> Iterator[Node]:
        seen = set()
        for entry in as_list(node):
            if not isinstance(entry, Text):
                yield entry
                continue
            with self._problems.collect(), blaming(entry):
                pattern = relative_to(self._checks.suite_path, entry)
                for path in self._files.glob(pattern):
                    if path in seen or (path != pattern and path.endswith((DRAFT_SUFFIX, *SUFFIXES))):
                        continue
                    seen.add(path)
                    with self._problems.collect():
                        yield from self._file(path)

    def _file(self, path: str) -> list[Node]:
        if path.lower().endswith((".xlsx", ".xls", ".ods", ".numbers")):
            raise input_error(f"{path} is a workbook", 'save the sheet as "CSV UTF-8", and name that file')
        text = self._files.text(path)
        if path.lower().endswith(tables.ENDINGS):
            return [
                self._from_row(as_fields(row, "a row"))
                for row in tables.parse_table(text, path, KEYS, self._column)
            ]
        document = documents.parse(text, path, self._problems)
        if isinstance(document, Fields) and list(document) == ["cases"]:
            document = document["cases"]
        return as_list(document)

    def _column(self, header: str) -> str:
        key = tables.column_key(header)
        return key if key in KEYS else self._spellings.get(key, key)

    def _from_row(self, row: Fields) -> Fields:
        case, variables = Fields(row.path, row.line), Fields(row.path, row.line)
        for key, cell in row.items():
            if key not in KEYS:
                self._refuse_near_miss(key)
                # An empty cell leaves the suite's value in place.
                if cell != "" or key not in self._variables:
                    variables[key] = cell
            elif isinstance(cell, Text) and cell.strip():
                with self._problems.collect():
                    case[key] = _from_cell(key, cell)
        variables.update(as_fields(case["vars"], "vars") if "vars" in case else {})
        case["vars"] = variables
        return case

    def _refuse_near_miss(self, column: str) -> None:
        """A misspelled `critical` would pass for a variable, and its cases would lose their protection."""
        if column not in self._spellings.values():
            self._spellings[column] = column
            for key, sign in (
                ("critical", r"(is_)?cr[it]{2,4}[cal]{2,4}\W*"),
                ("checks", r"ch[eck]{2,4}s?\W*"),
            ):
                if re.fullmatch(sign, column):
                    self._problems.add(error_at(column, f'unknown column "{column}"', suggest(key, [key])))

    def _case(self, fields: Fields) -> Case:
        name = as_text(require(fields, "id", "a case", "DEL-004"), "an id").strip()
        if not name or len(name) > 200 or "\n" in name:
            raise error_at(fields, "an id must be one line of 1 to 200 characters", "use a short name")
        what, before = f'case "{name}"', len(self._problems.found)
        self._problems.found += unknown_keys(fields, what, KEYS)
        checks = list(self._every_case or [])
        for node in as_list(fields.get("checks")):
            with self._problems.collect():
                checks.append(self._checks.read(node))
        if not checks and self._every_case is not None and len(self._problems.found) == before:
            self._problems.add(error_at(fields, f"{what} has no checks", "give it checks, or add every_case"))

        variables = {**self._variables, **read_variables(fields.get("vars"))}
        turns = () if _is_json_null(fields.get("input")) else _turns(fields.get("input"))
        if len(turns) == 1 and isinstance(fields["input"], Text):
            variables["input"] = turns[0]["content"]
        expected = fields.get("expected")
        if (
            expected is not None
            and not (expected == "" and is_blank(expected))
            and not _is_json_null(expected)
        ):
            variables["expected"] = as_typed(expected)
        for check in checks:
            for needed in check.test.variables - variables.keys():
                if (column := tables.column_key(needed)) in variables and fields.path.lower().endswith(
                    tables.ENDINGS
                ):
                    variables[needed] = variables[column]
        with self._problems.collect():
            _require_variables(checks, variables, fields, what)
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
        )


def _require_variables(checks: list[Check], variables: Mapping[str, Any], fields: Fields, what: str) -> None:
    for check in checks:
        for name in sorted(check.test.variables):
            if name not in variables:
                remedy = (
                    "give the case one"
                    if name == "expected"
                    else suggest(name, variables, "add it under vars")
                )
                raise error_at(fields, f'{what} has no "{name}", which {check.name} needs', remedy)


def _is_json_null(node: Node | None) -> bool:
    """An export writes null for an empty field. In YAML or a table, someone typed the word."""
    return node is not None and is_blank(node) and node.path.lower().endswith((".json", ".jsonl", ".ndjson"))


def _turns(node: Node | None) -> tuple[Message, ...]:
    if node is None or (node == "" and is_blank(node)):
        return ()
    if isinstance(node, Text):
        return ({"role": "user", "content": str(node)},)
    if isinstance(node, Fields):
        raise error_at(node, "input must be text or a list of turns", "put it in quotes if it starts with {")
    return tuple({"role": role, "content": str(text)} for role, text in map(read_message, node))


def _from_cell(key: str, cell: Text) -> Node:
    """`checks` holds names apart by commas, semicolons or line breaks. It and `vars` may also hold YAML."""
    if key == "vars":
        return documents.parse_yaml(cell, cell.path, cell.line)
    if key != "checks":
        return cell
    if ":" not in cell and not cell.lstrip().startswith(("[", "- ")):
        names = Items(cell.path, cell.line)
        names.extend(Text(name, cell.path, cell.line) for name in re.split(r"[,;|\n]", cell) if name.strip())
        return names
    if cell.lstrip().startswith(("[", "{", "- ")):
        return documents.parse_yaml(cell, cell.path, cell.line)
    checks = Items(cell.path, cell.line)
    checks.extend(
        documents.parse_yaml(line, cell.path, cell.line) for line in cell.split("\n") if line.strip()
    )
    return checks
