"""Reads `tool_results`: the rules by which a run's tool calls are answered."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prompttest.checks.json_compare import fill_json, names_in_json, read_json
from prompttest.checks.values import sole_name
from prompttest.core import placeholders
from prompttest.core.nodes import Node, Text, as_fields, as_list, error_at, errors_at, is_blank, show, typed
from prompttest.suite.cases.case import ToolRule
from prompttest.suite.cases.file_variables import FILE_PREFIX, FileVariables

RULE_KEYS = ("when", "returns", "error")


@dataclass(frozen=True)
class WrittenRule:
    """A rule that may still hold placeholders."""

    tool: Text
    when: dict[str, Any]
    result: Any
    is_error: bool
    # A file's text is sent as it is, whatever braces it has.
    is_file: bool

    @cached_property
    def placeholders(self) -> frozenset[str]:
        return names_in_json(self.when if self.is_file else [self.when, self.result])

    def for_case(self, variables: Mapping[str, Any]) -> ToolRule:
        """Raises InputError for a variable that the case lacks."""
        if not self.placeholders:
            return self._shared
        result = self.result if self.is_file else _filled(self.result, variables)
        return ToolRule(self.tool, fill_json(self.when, variables), show(result), self.is_error)

    @cached_property
    def _shared(self) -> ToolRule:
        return ToolRule(self.tool, self.when, show(self.result), self.is_error)


def read_rules(node: Node | None, files: FileVariables) -> tuple[WrittenRule, ...]:
    """Raises InputError."""
    if node is None or is_blank(node):
        return ()
    rules = []
    for name, entries in as_fields(node, "tool_results").items():
        tool = Text(name.strip(), node.path, getattr(name, "line", node.line))
        if not as_list(entries):
            raise error_at(tool, f'"{tool}" has no rule', "give it one, as in [{returns: {ok: true}}]")
        answers_all = False
        for entry in as_list(entries):
            if answers_all:
                message = f'this rule for "{tool}" is never reached, as the one before answers every call'
                raise error_at(entry, message, "put the rule without when last")
            rules.append(_read_rule(tool, entry, files))
            answers_all = not rules[-1].when
    return tuple(rules)


def _read_rule(tool: Text, node: Node, files: FileVariables) -> WrittenRule:
    fields = as_fields(node, f'a rule for "{tool}"', RULE_KEYS)
    is_error = "error" in fields
    if is_error == ("returns" in fields):
        message = f'a rule for "{tool}" needs either returns or error'
        raise error_at(fields, message, "write it as {when: {id: 7}, returns: shipped}")
    when = {}
    if not is_blank(fields.get("when")):
        when = read_json(as_fields(fields["when"], "when"))
    written = fields["error" if is_error else "returns"]
    if isinstance(written, Text) and written.startswith(FILE_PREFIX):
        with errors_at(written):
            return WrittenRule(tool, when, files.resolve(written), is_error, is_file=True)
    if is_error and isinstance(typed(written), bool | None):
        raise error_at(fields, "error takes the text that the model is shown", "write error: No such order.")
    # A result that is one number is sent as it was typed: 1.10, and not 1.1.
    result = str(written) if isinstance(written, Text) else read_json(written)
    return WrittenRule(tool, when, result, is_error, is_file=False)


def _filled(value: Any, variables: Mapping[str, Any]) -> Any:
    """Fills in a result. Text that is one placeholder becomes the value itself, also a list or a number."""
    if isinstance(value, dict):
        return {placeholders.fill(key, variables): _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    name = sole_name(value)
    return placeholders.look_up(name, variables) if name else placeholders.fill(value, variables)
