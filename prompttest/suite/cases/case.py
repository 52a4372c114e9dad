"""One case of a suite."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prompttest.checks.check import Check
from prompttest.core.errors import Problem
from prompttest.core.ids import short_id
from prompttest.core.media import Media, MediaStore
from prompttest.core.messages import Message, media_in
from prompttest.core.nodes import CellList, CellMapping
from prompttest.prompts.prompt import as_written
from prompttest.suite.cases.columns import with_roots
from prompttest.suite.cases.entry import FileEntry
from prompttest.suite.cases.script import ONE_REQUEST, Script


@dataclass(slots=True)
class Origin:
    """How a case was written. Only its derived id and the messages about it depend on this."""

    # None for a case in the suite itself.
    entry: FileEntry | None = None
    # The case's own variables, with each file:// unread.
    variables: Mapping[str, Any] = field(default_factory=dict)
    # Whether `expected` is a chat log's last reply, which nobody wrote for a check.
    is_chat_log: bool = False
    has_derived_id: bool = False
    # The case's own `conversation`, `attach` and `tool_results`, as plain values.
    agent_keys: Mapping[str, Any] = field(default_factory=dict)
    # Why a variable's file could not be read, by the variable's name.
    unread_files: Mapping[str, Problem] = field(default_factory=dict)
    # What reading tolerated, and what it left out. A suite's first case holds them for the whole suite.
    mistakes: tuple[Problem, ...] = ()
    notes: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class Case:
    id: str
    # Those of the first request.
    turns: tuple[Message, ...]
    # The suite's and the case's own, with `expected` and a one-message `input`.
    variables: Mapping[str, Any]
    checks: tuple[Check, ...]
    critical: bool = False
    held_out: bool = False
    group: str | None = None
    path: str = ""
    line: int = 0
    origin: Origin = field(default_factory=Origin, compare=False, repr=False)
    script: Script = ONE_REQUEST
    # Holds the content of the attached files. A suite's cases share one.
    media_store: MediaStore = field(default_factory=MediaStore, compare=False, repr=False)

    @property
    def media(self) -> list[Media]:
        """The attached files, of all turns."""
        return media_in((*self.turns, *self.script.later_turns))

    @cached_property
    def criteria(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(criterion for check in self.checks for criterion in check.evaluator.criteria)
        )

    @property
    def checked_variables(self) -> frozenset[str]:
        """The variables that its checks and its tool results name."""
        in_checks = [check.evaluator.placeholders for check in self.checks]
        return with_roots(self.script.placeholders.union(*in_checks))

    @property
    def steps_per_run(self) -> int:
        """The likely number of model calls: one for each reply, and one for each tool call."""
        script = self.script
        if not script.rules:
            return script.replies
        wanted = max((check.evaluator.min_tool_calls for check in self.checks), default=0)
        return min(script.replies + max(wanted, script.replies), script.replies * script.max_steps)

    @property
    def calls_per_run(self) -> int:
        """With the judge's. Exact unless tools are answered."""
        return self.steps_per_run + len(self.criteria)

    @cached_property
    def content_id(self) -> str:
        checks = sorted(check.id for check in self.checks)
        variables = sorted((name, as_written(value)) for name, value in cells_as_text(self.variables).items())
        script = [self.script.id] if self.script.id else []
        return short_id(self.turns, variables, checks, self.critical, self.held_out, *script)


def cells_as_text(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Puts each cell's text back where the checks read it as a list or a mapping."""
    return {
        name: value.text if isinstance(value, CellList | CellMapping) else value
        for name, value in variables.items()
    }
