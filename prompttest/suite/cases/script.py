"""What a case does after its first request: the user's later turns, and what the tools answer."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prompttest.checks.json_compare import example_of
from prompttest.core.ids import short_id
from prompttest.core.messages import Message
from prompttest.core.nodes import Text

DEFAULT_MAX_STEPS = 20


@dataclass(frozen=True)
class ToolRule:
    """One entry of `tool_results`, with a case's variables filled in."""

    # It knows its file and line.
    tool: Text
    # What the call's arguments must contain.
    when: dict[str, Any]
    content: str
    is_error: bool = False

    @cached_property
    def id(self) -> str:
        when = sorted(example_of(self.when).items())
        return short_id(self.tool, when, self.content, self.is_error)


@dataclass(frozen=True)
class Script:
    # Each is sent once the model has replied to the one before.
    later_turns: tuple[Message, ...] = ()
    # The case's own, and then the suite's. Without any, a run ends at the first tool call.
    rules: tuple[ToolRule, ...] = ()
    # Model calls for one reply.
    max_steps: int = DEFAULT_MAX_STEPS
    # The variables that were filled into the rules.
    placeholders: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def replies(self) -> int:
        return 1 + len(self.later_turns)

    @cached_property
    def rule_ids(self) -> dict[str, list[str]]:
        """By tool, because only the order of one tool's rules has a meaning."""
        by_tool: dict[str, list[str]] = {}
        for rule in self.rules:
            by_tool.setdefault(str(rule.tool), []).append(rule.id)
        return by_tool

    @cached_property
    def id(self) -> str | None:
        """None where a run is one request and its answer."""
        if not self.later_turns and not self.rules:
            return None
        max_steps = self.max_steps if self.rules else None
        return short_id(self.later_turns, sorted(self.rule_ids.items()), max_steps)


# The script of a case that is one request and its answer.
ONE_REQUEST = Script()
