"""What a check is, and what it may look at."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

from prompttest.core.answer import Answer, ToolCall
from prompttest.core.errors import InputError, Problem
from prompttest.core.messages import Message
from prompttest.core.nodes import Fields, Node, Text
from prompttest.core.placeholders import look_up, top_level
from prompttest.core.text import clip
from prompttest.core.transcript import Step, calls_in

Variables = Mapping[str, Any]

# JSON Schemas for editors.
TEXT = {"type": "string"}
NUMBER = {"type": ["number", "string"]}
SCALAR = {"type": ["string", "number", "boolean"]}
FLAG = {"type": ["boolean", "string", "integer"]}


@dataclass(frozen=True, slots=True)
class Judgement:
    passed: bool
    reason: str
    # Where the judge was given a scale. There is no pass mark then, and `passed` is True.
    score: float | None = None


@dataclass(frozen=True, slots=True)
class Measurement:
    """What a test makes of an answer, with the number that it went by, if any."""

    failure: str | None
    number: float | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Subject:
    """One answer, with what its case knows."""

    answer: Answer
    turns: tuple[Message, ...] = ()
    variables: Variables = field(default_factory=dict)
    # By criterion, as `Evaluator.criteria` gives them.
    judgements: Mapping[str, Judgement] = field(default_factory=dict)
    call_code: Callable[..., tuple[Any, float]] | None = None
    # What the run added to the conversation before the answer: tool calls, their results and earlier turns.
    messages: tuple[Message, ...] = ()
    # Each reply of the conversation as a subject of its own. Its `turns` are all that came before it.
    replies: tuple["Subject", ...] = ()
    # The calls to the model that led to it.
    steps: tuple[Step, ...] = ()
    # Whether the check stands under `not`, and whether `within` has cut the answer down to a part.
    is_negated: bool = False
    is_part: bool = False
    # It is measured for a score, so a number needs no verdict beside it.
    is_scored: bool = False

    def texts_to_search(self, is_wanted: bool) -> list[str]:
        """Gives the texts in which a check looks for something.

        What is wanted must be in the answer. What is banned may be nowhere in the reply, since the user also
        reads what the assistant says beside a tool call.
        """
        texts = [self.answer.text]
        if is_wanted != self.is_negated or self.is_part:
            return texts
        for message in reversed(self.messages):
            if message["role"] == "user":
                break
            if message["role"] == "assistant" and message["content"]:
                texts.append(message["content"])
        return texts

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every call that the run made. Those in a written history are not among them."""
        return [*calls_in(self.messages, with_results=True), *self.answer.tool_calls]

    @property
    def successful_calls(self) -> list[ToolCall]:
        """The run's calls, without those that returned an error."""
        return [*calls_in(self.messages, with_failed=False, with_results=True), *self.answer.tool_calls]


class Unreadable(str):
    """The reason for a failure where the answer could not even be tested. `not` keeps it a failure."""


@dataclass(frozen=True)
class FixedResult:
    """The result of a test that gives every answer the same one, with the cause and the edit to make."""

    passes: bool
    cause: str
    remedy: str

    @property
    def problem(self) -> Problem:
        return Problem(f"the check cannot {'fail' if self.passes else 'pass'}: {self.cause}", self.remedy)


@dataclass(frozen=True)
class Limit:
    """A number in a check that says how strict it is."""

    # As a suite writes it: `max_words`, `tolerance`.
    name: str
    value: float
    is_looser_when_higher: bool


@dataclass(frozen=True, eq=False)
class CheckCode:
    """A function of the user's own that a check calls, with the files that it reads."""

    # `file.py:name`, from the repository's root.
    function: str
    # Its file's text, which the check's id is made from.
    source: str
    # Its other files: the modules that it imports, and `depends_on`. To edit one is to edit the check.
    files: frozenset[str]
    # Given any path in its version: the text of code, or else an id of the file's content.
    content_of: Callable[[str], str]
    # Given the files that it was seen to read: why it may not, or None.
    objection: Callable[[list[str]], str | None]


class Evaluator(ABC):
    """A check without its name. Only `failure` must be defined; the rest is for those that need more."""

    # What of the answer it tests: "text", "json", or None if neither. `within` goes by this.
    reads: ClassVar[str | None] = "text"

    @abstractmethod
    def failure(self, subject: Subject) -> str | None:
        """Gives the reason why the answer fails, or None if it passes."""

    def measure(self, subject: Subject) -> Measurement:
        return Measurement(self.failure(subject))

    def label(self, subject: Subject) -> str | None:
        """What the answer says in the place of `expected`, normalised as it is compared.

        None if the test compares no label with `expected`, or if the answer lacks that part.
        """
        return None

    def expected_label(self, subject: Subject) -> str | None:
        """The label that `label` should be. Of several, it is the one that was given, or else the first."""
        return None

    def normalised_label(self, label: str) -> str:
        """Gives all the spellings of `expected` that the test takes for one a single form."""
        for part in self.parts:
            if "expected" in part.variables:
                label = part.normalised_label(label)
        return label

    def validate(self, variables: Variables) -> None:
        """Raises InputError where the test cannot run with these values."""
        for part in self.parts:
            part.validate(variables)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        """The result, if with these values it does not depend on the answer. May raise InputError."""
        return None

    def mistakes(self, variables: Variables) -> list[Problem]:
        """What keeps the test from working for a case with these variables. The caller adds the place."""
        if not self.depends_on_case:
            return []
        try:
            for name in sorted(self.placeholders):
                look_up(name, variables)
            self.validate(variables)
            fixed = self.fixed_result(variables)
        except InputError as error:
            return [Problem(problem.message, problem.help) for problem in error.problems]
        return [fixed.problem] if fixed else []

    @property
    def parts(self) -> tuple["Evaluator", ...]:
        """The tests that this one is made of. It needs all that they need."""
        return ()

    @property
    def placeholders(self) -> frozenset[str]:
        """The names that it fills in, as written: `order`, `policy.word`."""
        return frozenset().union(*(part.placeholders for part in self.parts))

    @cached_property
    def variables(self) -> frozenset[str]:
        """The top-level variables that a case must have. `expected` and `input` count as variables."""
        return frozenset(map(top_level, self.placeholders))

    @property
    def reads_any_variable(self) -> bool:
        """Whether it is handed all the variables, so that none of them can be called unused."""
        return any(part.reads_any_variable for part in self.parts)

    @cached_property
    def depends_on_case(self) -> bool:
        return bool(self.variables) or self.reads_any_variable

    @property
    def criteria(self) -> tuple[str, ...]:
        """What the judge must be asked before `failure` is called."""
        return tuple(dict.fromkeys(criterion for part in self.parts for criterion in part.criteria))

    @property
    def own_code(self) -> tuple[CheckCode, ...]:
        """The user's functions that it calls."""
        return tuple(code for part in self.parts for code in part.own_code)

    @cached_property
    def functions(self) -> tuple[str, ...]:
        """Their names, as `file.py:name`."""
        return tuple(dict.fromkeys(code.function for code in self.own_code))

    def tool_names(self, variables: Variables) -> list[str]:
        """The tools that it names. May raise InputError."""
        return [name for part in self.parts for name in part.tool_names(variables)]

    def limits(self, variables: Variables) -> list[Limit]:
        """Its limits, thresholds and tolerances. May raise InputError."""
        return [limit for part in self.parts for limit in part.limits(variables)]

    @property
    def is_about_form(self) -> bool:
        """Whether it tests length, time, language or format. With a simulated user, each reply must pass."""
        return bool(self.parts) and all(part.is_about_form for part in self.parts)

    @property
    def min_tool_calls(self) -> int:
        """About how many tool calls it takes to pass, for estimates."""
        return max((part.min_tool_calls for part in self.parts), default=0)

    @property
    def waits_for_process(self) -> bool:
        """Whether `failure` waits for another process, and so must not run on the event loop."""
        return bool(self.functions) or any(part.waits_for_process for part in self.parts)

    @property
    def is_timed(self) -> bool:
        """Whether it looks at how long the answer took."""
        return any(part.is_timed for part in self.parts)


class CheckKind(Evaluator):
    """A test that a suite names by a key, such as `contains`. Each is a small dataclass."""

    # JSON Schema of the key's value, with a description, for editors.
    schema: ClassVar[dict[str, Any]]
    # The keys that may stand beside it, each with its JSON Schema.
    options: ClassVar[dict[str, Any]] = {}

    @classmethod
    @abstractmethod
    def read(cls, node: Node, context: "Context") -> Self:
        """Builds the test from the key's value. Raises InputError."""

    def describe(self) -> str | None:
        """Words the value for the check's name. With None, it is shown as written."""
        return None

    @property
    def identity(self) -> tuple[Any, ...] | None:
        """What the check's id is made from, if its value only names that: a file, or other checks."""
        return None


@dataclass(frozen=True)
class Check:
    # Different checks of a suite have different names.
    name: str
    # A hash of what it means, whatever it is called.
    id: str
    evaluator: Evaluator
    # Such as `contains`. Checks of one kind are also compared together, across cases.
    kind: str
    # Records in format 1 list failures under this name, where it is not `name`.
    format_1_name: str | None = None


class Context(Protocol):
    """What a kind of check may ask for while it is being read."""

    @property
    def options(self) -> Fields:
        """The keys beside the kind's own, such as `ignore_case`."""

    def nested(self, node: Node) -> Check:
        """Reads a check that stands inside this one."""

    def document(self, path: Text) -> Node:
        """Reads a YAML or JSON file, by its path from the suite."""

    def function(self, reference: Text) -> CheckCode:
        """Reads `file.py:name`, with the check's `depends_on`."""


def described(description: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    return {**schema, "description": description}


def option(name: str, description: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    """One entry of `CheckKind.options`. Join several with `|`."""
    return {name: described(description, schema)}


def quoted(text: str) -> str:
    return f'"{clip(text, 80)}"'
