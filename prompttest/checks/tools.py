"""Checks of a run's tool calls: `calls_tool`, `calls_tools` and `max_tool_calls`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from prompttest.checks.check import (
    FLAG,
    NUMBER,
    TEXT,
    CheckKind,
    Context,
    FixedResult,
    Limit,
    Subject,
    Variables,
    described,
    option,
    quoted,
)
from prompttest.checks.json_answer import as_json, parse_strictly, short_json
from prompttest.checks.json_compare import EXACT, example_of, fill_json, matches, names_in_json, read_json
from prompttest.checks.values import filled, text_choices
from prompttest.core import placeholders
from prompttest.core.answer import ToolCall
from prompttest.core.errors import input_error
from prompttest.core.messages import json_object
from prompttest.core.nodes import (
    Fields,
    Node,
    Text,
    as_count,
    as_fields,
    as_flag,
    as_list,
    as_text,
    error_at,
    is_blank,
    require,
)
from prompttest.core.text import clip, plural
from prompttest.core.transcript import AnsweredCall

MAX_LISTED_CALLS = 200
_CALL = {
    "type": ["string", "object"],
    "properties": {
        "name": {"type": "string"},
        "arguments": {"type": "object"},
        "returns": {"type": ["string", "number", "object"]},
    },
    "required": ["name"],
    "additionalProperties": False,
}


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
    return _has_fields(arguments_of(call), wanted)


def _has_fields(given: dict[str, Any] | None, wanted: dict[str, Any]) -> bool:
    if given is None:
        return False
    return all(key in given and matches(given[key], value, EXACT) for key, value in wanted.items())


def describe_call(call: ToolCall) -> str:
    return f"{clip(call.name, 80)} with {clip(' '.join(call.arguments.split()) or '{}', 200)}"


@dataclass(frozen=True)
class CallsTool(CheckKind):
    name: Text
    arguments: dict[str, Any]
    # Text that its result contains, or fields that it has.
    returns: Text | dict[str, Any] | None = None

    schema = described("The model calls this tool, with at least these arguments.", _CALL)
    reads = None

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        arguments = {}
        returns = None
        if isinstance(node, Fields):
            fields = as_fields(node, "the call", ("name", "arguments", "returns"))
            if "returns" in fields:
                returns = _read_returns(fields["returns"])
            if "arguments" in fields:
                arguments = read_json(as_fields(fields["arguments"], "arguments"))
            node = require(fields, "name", "the call", "look_up_order")
        return cls(as_text(node, "the tool's name"), arguments, returns)

    def failure(self, subject: Subject) -> str | None:
        calls = subject.tool_calls
        return None if self.find(calls, subject.variables) else self.absence(calls, subject.variables)

    def find(self, calls: Sequence[ToolCall], variables: Variables) -> list[int]:
        """Gives the index of each call that is the wanted one."""
        return [index for index in self._made(calls, variables) if self._has_result(calls[index], variables)]

    def _made(self, calls: Sequence[ToolCall], variables: Variables) -> list[int]:
        names, wanted = self.tool_names(variables), fill_json(self.arguments, variables)
        return [i for i, call in enumerate(calls) if call.name in names and has_arguments(call, wanted)]

    def _has_result(self, call: ToolCall, variables: Variables) -> bool:
        if self.returns is None:
            return True
        if not isinstance(call, AnsweredCall):
            return False
        if isinstance(self.returns, str):
            wanted = placeholders.fill(self.returns, variables)
            # A result is often JSON, which escapes some characters.
            return wanted in call.result or wanted in as_json(json_object(call.result) or "")
        return _has_fields(json_object(call.result), fill_json(self.returns, variables))

    def absence(self, calls: Sequence[ToolCall], variables: Variables) -> str:
        """Says how calls that do not hold the wanted one fall short."""
        names = self.tool_names(variables)
        called = next((call.name for call in calls if call.name in names), None)
        if called is None:
            return f"does not call {' or '.join(names)}"
        if made := self._made(calls, variables):
            call = calls[made[-1]]
            if not isinstance(call, AnsweredCall):
                return f"calls {call.name}, but no result of it was seen"
            return (
                f"calls {call.name}, but it returns {clip(' '.join(call.result.split()), 300) or 'nothing'}"
            )
        wanted = fill_json(self.arguments, variables)
        missing = short_json(example_of(wanted)) if wanted else "valid JSON"
        return f"calls {called}, but not with {missing}"

    def validate(self, variables: Variables) -> None:
        for name in self.tool_names(variables) or [""]:
            if not re.fullmatch(r"[^\s(),|*{}]+", name):
                remedy = "write one name, as in look_up_order, with no brackets; for several, use any_of"
                raise input_error(f"no tool can be called {quoted(name)}", remedy)

    def describe(self) -> str:
        words = f"{self.name} with {as_json(self.arguments)}" if self.arguments else self.name
        return words if self.returns is None else f"{words} returning {as_json(self.returns)}"

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.name) | names_in_json([self.arguments, self.returns])

    def tool_names(self, variables: Variables) -> list[str]:
        names = placeholders.names_in(self.name)
        if not names:
            return [self.name]
        return [placeholders.fill(self.name, each) for each in text_choices(names, variables, any_list=False)]

    @property
    def min_tool_calls(self) -> int:
        return 1


@dataclass(frozen=True)
class CallsTools(CheckKind):
    wanted: tuple[CallsTool, ...]
    in_order: bool
    # The tools that may not be called beyond the list. None means all.
    no_other: tuple[CallsTool, ...] | None

    schema = described(
        "The model makes these calls in this order. A call that returned an error does not count.",
        {"anyOf": [_CALL, {"type": "array", "items": _CALL}]},
    )
    options = option("in_order", "False takes the calls in any order.", FLAG) | option(
        "no_other",
        "The tools that may not be called beyond the list, or true for all.",
        {"type": ["boolean", "string", "array"], "items": TEXT},
    )
    reads = None

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        wanted = tuple(CallsTool.read(item, context) for item in as_list(node))
        if len(wanted) > MAX_LISTED_CALLS:
            raise error_at(node, f"calls_tools lists over {MAX_LISTED_CALLS} calls", "list those that matter")
        in_order = "in_order" not in context.options or as_flag(context.options["in_order"], "in_order")
        return cls(wanted, in_order, _read_no_other(context.options.get("no_other")))

    def failure(self, subject: Subject) -> str | None:
        calls, variables = subject.successful_calls, subject.variables
        fitting = [each.find(calls, variables) for each in self.wanted]
        for each, indexes in zip(self.wanted, fitting, strict=True):
            if not indexes and each.find(subject.tool_calls, variables):
                return f"calls {_named(each, variables)}, but the call returns an error"
            if not indexes:
                return each.absence(subject.tool_calls, variables)
        taken = _in_any_order(fitting)
        if len(taken) < len(self.wanted):
            return f"calls {_named(self.wanted[len(taken)], variables)} less often than it is listed"
        if self.in_order:
            taken = _in_order(fitting)
        if len(taken) < len(self.wanted):
            earlier, later = (_named(self.wanted[len(taken) + step], variables) for step in (-1, 0))
            return f"calls {later} before {earlier}, and not after it"
        barred = [name for each in self.no_other or () for name in each.tool_names(variables)]
        for index, call in enumerate(calls):
            if index not in taken and (self.no_other is None or call.name in barred):
                return f"also calls {describe_call(call)}"
        return None

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        if not self.wanted and self.no_other == ():
            return FixedResult(True, "the list of calls is empty", "list some, or add no_other")
        return None

    def describe(self) -> str:
        return f"[{', '.join(each.describe() for each in self.wanted)}]"

    @property
    def parts(self) -> tuple[CallsTool, ...]:
        return (*self.wanted, *(self.no_other or ()))

    @property
    def min_tool_calls(self) -> int:
        return len(self.wanted)


def _read_returns(node: Node) -> Text | dict[str, Any]:
    if is_blank(node) or not node:
        raise error_at(node, "returns is empty", "write text that the result contains, or fields that it has")
    if isinstance(node, Fields):
        fields: dict[str, Any] = read_json(node)
        return fields
    return as_text(node, "returns")


def _read_no_other(node: Node | None) -> tuple[CallsTool, ...] | None:
    if isinstance(node, Text) and node.lower() in ("true", "false", "yes", "no"):
        return None if as_flag(node, "no_other") else ()
    return tuple(CallsTool(as_text(name, "a tool under no_other"), {}) for name in as_list(node))


def _named(wanted: CallsTool, variables: Variables) -> str:
    name = " or ".join(wanted.tool_names(variables))
    if not wanted.arguments:
        return name
    return f"{name} with {short_json(example_of(fill_json(wanted.arguments, variables)))}"


def _in_order(fitting: list[list[int]]) -> list[int]:
    """Gives each wanted call the earliest call after the one before, and stops where there is none."""
    taken: list[int] = []
    for indexes in fitting:
        later = [index for index in indexes if not taken or index > taken[-1]]
        if not later:
            break
        taken.append(later[0])
    return taken


def _in_any_order(fitting: list[list[int]]) -> list[int]:
    """Gives each wanted call a call of its own, and stops at the first for which none is left.

    A wanted call gives way where another call fits it too. This is bipartite matching by augmenting paths.
    """
    holders: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for index in fitting[wanted]:
            if index in tried:
                continue
            tried.add(index)
            if index not in holders or place(holders[index], tried):
                holders[index] = wanted
                return True
        return False

    for wanted in range(len(fitting)):
        if not place(wanted, set()):
            break
    return list(holders)


@dataclass(frozen=True)
class MaxToolCalls(CheckKind):
    limit: Text

    schema = described("The model makes at most this many tool calls, failed ones included.", NUMBER)
    reads = None

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        return cls(as_text(node, "max_tool_calls"))

    def failure(self, subject: Subject) -> str | None:
        count, limit = len(subject.tool_calls), self._limit(subject.variables)
        if count <= limit:
            return None
        return f"makes {plural(count, 'tool call')}; at most {limit:,} are allowed"

    def validate(self, variables: Variables) -> None:
        self._limit(variables)

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.limit)

    def limits(self, variables: Variables) -> list[Limit]:
        return [Limit("max_tool_calls", self._limit(variables), is_looser_when_higher=True)]

    def _limit(self, variables: Variables) -> int:
        return as_count(filled(self.limit, variables), "max_tool_calls")


KINDS: dict[str, type[CheckKind]] = {
    "calls_tool": CallsTool,
    "calls_tools": CallsTools,
    "max_tool_calls": MaxToolCalls,
}
