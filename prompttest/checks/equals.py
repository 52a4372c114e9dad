"""Checks that compare the answer, or a value in its JSON, with what is expected."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from prompttest.checks import values
from prompttest.checks.check import (
    SCALAR,
    CheckKind,
    Context,
    FixedResult,
    Subject,
    Variables,
    described,
    quoted,
)
from prompttest.checks.json_answer import JsonPath, as_json, parse_leniently, parse_strictly, short_json
from prompttest.checks.json_compare import (
    IGNORE_CASE,
    IGNORE_FORMATTING,
    FromVariable,
    Normaliser,
    example_of,
    fill_json,
    matches,
    names_in_json,
    read_json,
)
from prompttest.checks.text import read_text
from prompttest.core import placeholders
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, Text, as_fields, require, show
from prompttest.core.text import well_formed

# Stands for a missing `equals`, since None is JSON's null.
_ANY_VALUE = object()
_TRUE_OR_FALSE_FUNCTIONS = ("contains", "starts_with", "ends_with")


@dataclass(frozen=True)
class Equals(CheckKind):
    template: Text
    normaliser: Normaliser
    # An empty answer fails every check, but a part of an answer may rightly be empty.
    may_be_empty: bool

    schema = described("The answer is this text, white space around it aside.", SCALAR)
    options = IGNORE_CASE | IGNORE_FORMATTING
    exactly: ClassVar[bool] = False

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        normaliser = replace(Normaliser.from_options(context.options), ignore_typography=not cls.exactly)
        return cls(read_text(node), normaliser, "within" in context.options)

    def failure(self, subject: Subject) -> str | None:
        choices = self._choices(subject.variables)
        if any(self._is(subject.answer.text, choice) for choice in choices):
            return None
        listed = " or ".join(map(self._shown, _without_whole_list(choices)[:5]))
        return f"is not exactly {listed}" if self.exactly else f"is not {listed}"

    def label(self, subject: Subject) -> str | None:
        if self.expected_label(subject) is None:
            return None
        return self._normalised(subject.answer.text)

    def expected_label(self, subject: Subject) -> str | None:
        if "expected" not in self.variables:
            return None
        labels = [self._normalised(label) for label in _labels_among(self._choices(subject.variables))]
        return _given_or_first(self._normalised(subject.answer.text), labels)

    def normalised_label(self, label: str) -> str:
        return self._normalised(label)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        texts = [show(choice) for choice in self._choices(variables)]
        if self.may_be_empty or any(text.strip() for text in texts):
            return None
        if self.placeholders:
            return values.empty_variable(self.placeholders, passes=False)
        return FixedResult(False, "an empty answer fails every check", "write the text that the answer is")

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.template)

    def _choices(self, variables: Variables) -> list[Any]:
        if self.exactly and self.template != self.template.strip():
            return [placeholders.fill(self.template, variables)]
        wanted = fill_json(self.template, variables)
        return wanted.choices if isinstance(wanted, FromVariable) else [wanted]

    def _is(self, answer: str, wanted: Any) -> bool:
        if self._normalised(answer) == self._normalised(show(wanted)):
            return True
        if self.exactly or not self.placeholders:
            return False
        # In a spreadsheet's cell, JSON is text. Text is never looked for inside a code fence.
        parse = parse_strictly if isinstance(wanted, str) else parse_leniently
        try:
            found = parse(answer)
        except ValueError:
            return False
        return isinstance(found, list | dict) and matches(found, FromVariable([wanted]), self.normaliser)

    def _normalised(self, text: str) -> str:
        text = self.normaliser.apply(text)
        return text if self.exactly else text.strip()

    def _shown(self, choice: Any) -> str:
        if isinstance(choice, list | dict):
            return short_json(choice)
        return quoted(show(choice) if self.exactly else show(choice).strip())


class EqualsExactly(Equals):
    schema = described("The answer is this text, white space and typography too.", SCALAR)
    options = IGNORE_CASE
    exactly = True


class EqualsExpected(Equals):
    schema = described("The answer is the case's `expected`, or one of them.", {"const": True})

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        values.require_true(node, "equals_expected")
        return super().read(Text("{expected}"), context)

    def describe(self) -> str:
        return ""


def _labels_among(choices: list[Any]) -> list[str]:
    return [show(choice) for choice in choices if not isinstance(choice, list | dict)]


def _given_or_first(given: str | None, labels: list[str]) -> str | None:
    if given in labels:
        return given
    return labels[0] if labels else None


def _without_whole_list(choices: list[Any]) -> list[Any]:
    if len(choices) > 1 and choices[-1] == choices[:-1]:
        return choices[:-1]
    return choices


@dataclass(frozen=True)
class JsonValue(CheckKind):
    path: JsonPath
    equals: Any
    normaliser: Normaliser

    schema = described(
        "The value at a JMESPath equals this one or, without `equals`, is not null.",
        {
            "type": "object",
            "properties": {"path": {"type": "string"}, "equals": {}},
            "required": ["path"],
            "additionalProperties": False,
        },
    )
    options = IGNORE_CASE | IGNORE_FORMATTING
    reads = "json"

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        fields = as_fields(node, "json_value", ("path", "equals"))
        path = JsonPath.read(require(fields, "path", "json_value", "order.status"))
        equals = read_json(fields["equals"]) if "equals" in fields else _ANY_VALUE
        return cls(path, equals, Normaliser.from_options(context.options))

    def failure(self, subject: Subject) -> str | None:
        try:
            found = self.path.find(subject.answer.text, subject.variables)
        except ValueError as error:
            return str(error)
        path = self.path.fill(subject.variables)
        if self.equals is _ANY_VALUE:
            return f"has no {path}" if found is None else None
        wanted = fill_json(self.equals, subject.variables)
        if matches(found, wanted, self.normaliser):
            return None
        return f"{path} is {short_json(found)}, not {short_json(example_of(wanted))}"

    def label(self, subject: Subject) -> str | None:
        labels = self._expected_labels(subject.variables)
        if not labels:
            return None
        try:
            found = self.path.find(subject.answer.text, subject.variables)
        except ValueError:
            return None
        # 1.0 matches an expected 1, and must count as that label.
        for label in labels:
            if matches(found, FromVariable([label]), self.normaliser):
                return self.normaliser.apply(label)
        return None if found is None else self.normaliser.apply(well_formed(show(found)))

    def expected_label(self, subject: Subject) -> str | None:
        labels = [self.normaliser.apply(label) for label in self._expected_labels(subject.variables)]
        return _given_or_first(self.label(subject), labels)

    def normalised_label(self, label: str) -> str:
        return self.normaliser.apply(label)

    def validate(self, variables: Variables) -> None:
        """Without `equals`, false and an empty list would pass, because neither is null."""
        tree = self.path.compile(variables).parsed
        if self.equals is not _ANY_VALUE:
            return
        path = self.path.template
        is_question = tree["type"] == "function_expression" and tree["value"] in _TRUE_OR_FALSE_FUNCTIONS
        if is_question or tree["type"] in ("comparator", "not_expression"):
            raise input_error(f'the check passes even where "{path}" is false', "add equals: true")
        if tree["type"] == "filter_projection":
            raise input_error(
                f'the check passes even where "{path}" finds nothing', 'add " | [0]" to the path'
            )

    def describe(self) -> str:
        if self.equals is _ANY_VALUE:
            return self.path.template
        return f"{self.path.template} is {as_json(self.equals)}"

    @property
    def placeholders(self) -> frozenset[str]:
        return self.path.placeholders | names_in_json(self.equals)

    def _expected_labels(self, variables: Variables) -> list[str]:
        wanted = fill_json(self.equals, variables)
        if "expected" in self.variables and isinstance(wanted, FromVariable):
            return _labels_among(wanted.choices)
        return []


KINDS: dict[str, type[CheckKind]] = {
    "equals": Equals,
    "equals_exactly": EqualsExactly,
    "equals_expected": EqualsExpected,
    "json_value": JsonValue,
}
