"""Makes a Case from the keys of one written case. A new key of a case is read here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from prompttest.checks.check import Check
from prompttest.checks.reply import on_reply
from prompttest.checks.score import GIVES_AN_ANSWER, Score
from prompttest.core import placeholders
from prompttest.core.errors import InputError, Problem, Problems, suggest
from prompttest.core.nodes import (
    Fields,
    Node,
    as_count,
    as_fields,
    as_flag,
    as_list,
    as_text,
    as_typed,
    error_at,
    errors_at,
    is_blank,
    require,
    typed,
    unknown_keys,
)
from prompttest.models.types import Model
from prompttest.repo.files import Files
from prompttest.suite.cases import cells, columns
from prompttest.suite.cases.case import ONE_REQUEST, Case, Origin, Script, Simulation
from prompttest.suite.cases.columns import AGENT_KEYS, has_variable, with_roots
from prompttest.suite.cases.conversation import Conversation, is_absent, read_conversation
from prompttest.suite.cases.file_variables import Attachments, FileVariables, read_variables
from prompttest.suite.cases.records import WrittenCase
from prompttest.suite.cases.tool_results import WrittenRule, read_rules
from prompttest.suite.check_reader import CheckReader
from prompttest.suite.tables import column_key

KEYS = (*columns.KEYS, *AGENT_KEYS)
MAX_ID_CHARACTERS = 200
DEFAULT_MAX_TURNS = 8
MAX_TURNS = 50


@dataclass(frozen=True)
class CaseDefaults:
    """What the suite gives to all of its cases."""

    # None where it is itself broken.
    every_case: list[Check] | None
    variables: Mapping[str, Any]
    rules: tuple[WrittenRule, ...]
    max_steps: int
    # The simulator, or else the judge.
    simulator: Model | None = None
    # None where one is broken.
    scores: tuple[Score, ...] | None = ()


class CaseBuilder:
    def __init__(self, files: Files, checks: CheckReader, problems: Problems, defaults: CaseDefaults) -> None:
        self._checks, self._problems, self._defaults = checks, problems, defaults
        self._attachments = Attachments(files, checks.suite_path)
        self._file_variables = FileVariables(files, checks.suite_path)

    def build(self, written: WrittenCase) -> Case:
        """Raises InputError, or adds to the problems and goes on. The id is empty where none is written."""
        fields = written.fields
        name = _read_id(fields.get("id"))
        unknown = unknown_keys(fields, _describe(name), KEYS)
        self._problems.found += unknown
        conversation = read_conversation(fields, self._attachments)
        checks = self._read_checks(fields, name, conversation, has_unknown_keys=bool(unknown))
        origin = Origin(written.entry, read_variables(fields.get("vars")), written.is_chat_log, not name)
        origin.agent_keys = {key: typed(fields[key]) for key in AGENT_KEYS if key in fields}
        variables = {**self._defaults.variables, **self._with_files(origin)}
        if conversation.input is not None:
            self._set_variable(variables, "input", conversation.input, fields, origin)
        if not is_absent(fields.get("expected")):
            self._set_variable(variables, "expected", as_typed(fields["expected"]), fields, origin)
        scores = self._defaults.scores or ()
        for check in (*checks, *(score.check for score in scores)):
            if written.entry and check.evaluator.variables:
                self._adapt_columns(variables, check, written.is_table_row)
            self._require_variables(variables, check, written, name)
        group = fields.get("group")
        return Case(
            id=name,
            turns=tuple(conversation.turns),
            variables=variables,
            checks=tuple({check.name + check.id: check for check in checks}.values()),
            critical=as_flag(fields.get("critical"), "critical"),
            held_out=as_flag(fields.get("held_out"), "held_out"),
            group=None if group is None or is_blank(group) else as_text(group, "a group").strip(),
            path=fields.path,
            line=fields.line,
            origin=origin,
            script=self._with_simulation(self._script(fields, conversation, variables), fields, variables),
            media_store=self._attachments.store,
            scores=scores,
        )

    def _script(self, fields: Fields, conversation: Conversation, variables: Mapping[str, Any]) -> Script:
        own = read_rules(fields.get("tool_results"), self._file_variables)
        if not own and not self._defaults.rules and not conversation.later_turns:
            return ONE_REQUEST
        # A suite's rule needs no variables from a case whose own rule answers every call of that tool.
        answered = {rule.tool for rule in own if not rule.when}
        written = [*own, *(rule for rule in self._defaults.rules if rule.tool not in answered)]
        names = frozenset[str]().union(*(rule.placeholders for rule in written))
        for name in sorted(names):
            if not has_variable(variables, name):
                remedy = suggest(name, variables, "add it under vars; text in a variable keeps its braces")
                raise error_at(fields, f'the case has no "{name}", which tool_results needs', remedy)
        with errors_at(fields):
            rules = tuple(rule.for_case(variables) for rule in written)
        return Script(tuple(conversation.later_turns), rules, self._defaults.max_steps, names)

    def _with_simulation(self, script: Script, fields: Fields, variables: Mapping[str, Any]) -> Script:
        if is_blank(fields.get("simulate")):
            return script
        written = as_fields(fields["simulate"], "simulate", ("goal", "max_turns"))
        if script.later_turns:
            raise error_at(
                written, "the case has both simulate and later turns", "keep only its first, as input"
            )
        if not self._defaults.simulator:
            remedy = "add simulator: {provider: ..., name: ...}, or a judge"
            raise error_at(written, "simulate needs a model to play the user", remedy)
        goal = as_text(require(written, "goal", "simulate", "Book a table for two."), "the goal")
        max_turns = DEFAULT_MAX_TURNS
        if "max_turns" in written:
            max_turns = as_count(written["max_turns"], "max_turns", 2, MAX_TURNS)
        with errors_at(goal):
            simulation = Simulation(placeholders.fill(goal, variables), max_turns, self._defaults.simulator)
        return replace(
            script, simulation=simulation, placeholders=script.placeholders | placeholders.names_in(goal)
        )

    def _read_checks(
        self, fields: Fields, name: str, conversation: Conversation, has_unknown_keys: bool
    ) -> list[Check]:
        before = len(self._problems.found)
        checks = []
        for number, node in conversation.checks:
            with self._problems.collect():
                checks.append(on_reply(self._checks.read(node), number))
        checks += self._defaults.every_case or []
        for node in as_list(fields.get("checks")):
            with self._problems.collect():
                checks.append(self._checks.read(node))
        if not checks and self._defaults.scores != ():
            return [GIVES_AN_ANSWER]
        # Checks may be missing only because of a mistake that is already reported.
        is_broken = (
            has_unknown_keys or self._defaults.every_case is None or len(self._problems.found) > before
        )
        if not checks and not is_broken:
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
            is_cell = (
                is_table_row and isinstance(value, str) and value is not self._defaults.variables.get(name)
            )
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
