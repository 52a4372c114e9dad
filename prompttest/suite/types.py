"""A loaded suite. Nothing here reads a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prompttest.checks.check import Check
from prompttest.checks.judge import judge_id
from prompttest.hashing import short_id
from prompttest.models.types import Message, Model, Request
from prompttest.stats.rule import Rule
from prompttest.suite.prompt import Prompt, as_written

SUFFIXES = (".prompttest.yaml", ".prompttest.yml")


@dataclass(frozen=True)
class Case:
    id: str
    turns: tuple[Message, ...]
    # The suite's and the case's own, with `expected` and a one-message `input`.
    variables: Mapping[str, Any]
    checks: tuple[Check, ...]
    critical: bool = False
    held_out: bool = False
    group: str | None = None
    path: str = ""
    line: int = 0

    @cached_property
    def criteria(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(criterion for check in self.checks for criterion in check.test.criteria))

    @property
    def calls_per_run(self) -> int:
        return 1 + len(self.criteria)

    @cached_property
    def content_id(self) -> str:
        checks = sorted(check.id for check in self.checks)
        variables = sorted((name, as_written(value)) for name, value in self.variables.items())
        return short_id(self.turns, variables, checks, self.critical, self.held_out)


@dataclass(frozen=True)
class Configuration:
    prompt: Prompt
    model: Model

    @cached_property
    def id(self) -> str:
        return short_id(self.prompt.content_id, self.model.settings, self.model.code)

    def request(self, turns: tuple[Message, ...], variables: Mapping[str, Any]) -> Request:
        """Raises InputError where the prompt cannot be filled in."""
        messages = self.prompt.render(turns, variables)
        if not self.model.is_application:
            return Request(self.model, messages)
        variables = self.prompt.with_own_files(variables)
        # The application must not be handed the answer.
        return Request(self.model, messages, {k: v for k, v in variables.items() if k != "expected"})


@dataclass(frozen=True)
class Suite:
    name: str
    path: str
    configuration: Configuration
    cases: tuple[Case, ...]
    rule: Rule = field(default_factory=Rule)
    judge: Model | None = None
    version: str | None = None
    reason: str | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    depends_on: tuple[str, ...] = ()
    # The line of each top-level key.
    lines: Mapping[str, int] = field(default_factory=dict)

    @property
    def uses_judge(self) -> bool:
        return any(case.criteria for case in self.cases)

    @cached_property
    def test_set_id(self) -> str:
        judge = judge_id(self.judge) if self.judge and self.uses_judge else None
        return short_id(
            sorted((case.id, case.content_id) for case in self.cases), self.rule.identity(), judge
        )
