"""The `calls_tool` check."""

import re
from dataclasses import dataclass
from typing import Any, Self

from prompttest.checks.check import CheckKind, Context, Subject, Variables, described, quoted
from prompttest.checks.json_answer import as_json, parse_strictly, short_json
from prompttest.checks.json_compare import example_of, fill_json, matches, names_in_json, read_json
from prompttest.checks.normalise import EXACT
from prompttest.checks.values import text_choices
from prompttest.core import placeholders
from prompttest.core.answer import ToolCall
from prompttest.core.errors import input_error
from prompttest.core.nodes import Fields, Node, Text, as_fields, as_text, require


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """Parses a call's arguments. Empty text and null mean none; None means that they are no JSON object."""
    try:
        arguments = parse_strictly(call.arguments.strip() or "null")
    except ValueError:
        return None
    if arguments is None:
        return {}
    return arguments if isinstance(arguments, dict) else None


def has_arguments(call: ToolCall, wanted: dict[str, Any]) -> bool:
    """Whether the call has at least these. Code reads them, so a typographic variant is another value."""
    given = arguments_of(call)
    if given is None:
        return False
    return all(key in given and matches(given[key], value, EXACT) for key, value in wanted.items())


@dataclass(frozen=True)
class CallsTool(CheckKind):
    name: Text
    arguments: dict[str, Any]

    schema = described(
        "The model calls this tool, with at least these arguments.",
        {
            "type": ["string", "object"],
            "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
            "required": ["name"],
            "additionalProperties": False,
        },
    )
    reads = None

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        arguments = {}
        if isinstance(node, Fields):
            fields = as_fields(node, "calls_tool", ("name", "arguments"))
            if "arguments" in fields:
                arguments = read_json(as_fields(fields["arguments"], "arguments"))
            node = require(fields, "name", "calls_tool", "look_up_order")
        return cls(as_text(node, "the tool's name"), arguments)

    def failure(self, subject: Subject) -> str | None:
        names = self._names(subject.variables)
        calls = [call for call in subject.answer.tool_calls if call.name in names]
        if not calls:
            return f"does not call {' or '.join(names)}"
        wanted = fill_json(self.arguments, subject.variables)
        if any(has_arguments(call, wanted) for call in calls):
            return None
        missing = short_json(example_of(wanted)) if wanted else "valid JSON"
        return f"calls {calls[0].name}, but not with {missing}"

    def validate(self, variables: Variables) -> None:
        for name in self._names(variables) or [""]:
            if not re.fullmatch(r"[^\s(),|*{}]+", name):
                remedy = "write one name, as in look_up_order, with no brackets; for several, use any_of"
                raise input_error(f"no tool can be called {quoted(name)}", remedy)

    def describe(self) -> str:
        return f"{self.name} with {as_json(self.arguments)}" if self.arguments else self.name

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.name) | names_in_json(self.arguments)

    def _names(self, variables: Variables) -> list[str]:
        choices = text_choices(placeholders.names_in(self.name), variables, any_list=False)
        return [placeholders.fill(self.name, choice) for choice in choices]


KINDS = {"calls_tool": CallsTool}
