"""A loaded suite. Nothing here reads a file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from prompttest.checks.judge import judge_id
from prompttest.checks.score import GIVES_AN_ANSWER, Score
from prompttest.core.messages import Message
from prompttest.core.serialize import short_id
from prompttest.models.types import Model, Request
from prompttest.prompts.prompt import Prompt
from prompttest.stats.rule import Rule
from prompttest.suite.application import Application, ApplicationRequest
from prompttest.suite.cases.case import Case, cells_as_text
from prompttest.suite.cases.cells import read_collections
from prompttest.suite.cases.columns import with_roots
from prompttest.suite.cases.ids import with_ids

__all__ = ["AnyRequest", "Case", "Configuration", "KnownFailures", "Suite"]

AnyRequest = Request | ApplicationRequest


@dataclass(frozen=True)
class KnownFailures:
    """The cases that are known to fail on the accepted version: by their ids, and as a share of all.

    The share covers no critical case.
    """

    ids: frozenset[str] = frozenset()
    share: float = 0.0


@dataclass(frozen=True)
class Configuration:
    prompt: Prompt
    model: Model | Application

    @cached_property
    def id(self) -> str:
        return short_id(self.prompt.content_id, self.model.id, self.application and self.application.code)

    @property
    def application(self) -> Application | None:
        return self.model if isinstance(self.model, Application) else None

    @cached_property
    def placed_variables(self) -> frozenset[str]:
        """The variables that the prompt reads, whole or in part."""
        return with_roots(self.prompt.variables)

    def request(self, turns: tuple[Message, ...], variables: Mapping[str, Any]) -> AnyRequest:
        """Builds a case's first request. Raises InputError where the prompt cannot be filled in.

        Its messages only name the attached files. The case has their content, and the runner hands it on.
        """
        variables = self.prompt.with_own_files(cells_as_text(variables))
        values = read_collections(self.prompt, self.placed_variables, turns, variables)
        messages = self.prompt.render(turns, values)
        if isinstance(self.model, Model):
            return Request(self.model, messages, tools=self.prompt.tools)
        # The application must not be handed the answer.
        handed = {name: value for name, value in variables.items() if name != "expected"}
        return ApplicationRequest(self.model, messages, handed, self.prompt.tools)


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
    known_failures: KnownFailures = KnownFailures()
    # The rise that `cost` and `latency` may have, as a share.
    budget: Mapping[str, float] = field(default_factory=dict)
    # The names under the model's `params` in the suite itself. None where it has no `params`.
    own_params: frozenset[str] | None = None
    # The line of each top-level key.
    lines: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A derived id rests on what the case sends, which is known only with the prompt and the model.
        if not all(case.id for case in self.cases):
            configuration = self.configuration
            gets_all = configuration.application or configuration.prompt.reads_all_variables
            placed = None if gets_all else configuration.placed_variables
            object.__setattr__(self, "cases", with_ids(self.cases, placed))

    @property
    def has_team_tests(self) -> bool:
        """Then its cases are known only once the tests have run."""
        application = self.configuration.application
        return application is not None and application.tests is not None

    @property
    def scores(self) -> tuple[Score, ...]:
        """Those under `scores`. Every case has them all."""
        return self.cases[0].scores if self.cases else ()

    @property
    def has_only_scores(self) -> bool:
        return bool(self.scores) and all(case.checks == (GIVES_AN_ANSWER,) for case in self.cases)

    @cached_property
    def uses_judge(self) -> bool:
        return any(case.criteria for case in self.cases)

    @cached_property
    def simulator(self) -> Model | None:
        """The model that plays the user, if a case needs one."""
        return next((case.script.simulation.model for case in self.cases if case.script.simulation), None)

    @cached_property
    def check_functions(self) -> list[str]:
        """The user's own functions that its checks call, as `path:name`."""
        checks = [check for case in self.cases for check in case.checks_and_scores]
        return sorted({function for check in checks for function in check.evaluator.functions})

    @property
    def models(self) -> list[Model | Application]:
        """The one under test, and the judge and the simulator if a case needs them."""
        helpers = (self.judge if self.uses_judge else None, self.simulator)
        return [self.configuration.model, *filter(None, helpers)]

    def texts(self) -> Iterator[str]:
        """What its prompt, tools, cases and checks say."""
        prompt = self.configuration.prompt
        yield from (part.text for part in prompt.parts)
        yield from (tool.text for tool in prompt.tools)
        for case in self.cases:
            yield from (turn["content"] for turn in (*case.turns, *case.script.later_turns))
            yield from (value for value in case.variables.values() if isinstance(value, str))
            yield from (check.name for check in case.checks_and_scores)

    @cached_property
    def test_set_id(self) -> str:
        judge = judge_id(self.judge) if self.judge and self.uses_judge else None
        simulator = [self.simulator.id] if self.simulator else []
        cases = sorted((case.id, case.content_id) for case in self.cases)
        tolerances = sorted((score.name, score.tolerance) for score in self.scores)
        return short_id(cases, self.rule.identity(), judge, *simulator, *tolerances)
