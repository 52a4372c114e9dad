"""Checks that compare the whole answer with a text, or with a variable's JSON."""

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
from prompttest.checks.json_answer import parse_leniently, parse_strictly, short_json
from prompttest.checks.json_compare import FromVariable, fill_json, matches
from prompttest.checks.normalise import IGNORE_CASE, IGNORE_FORMATTING, Normaliser
from prompttest.checks.text import read_text
from prompttest.core import placeholders
from prompttest.core.nodes import Node, Text, show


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
        labels = [self._normalised(label) for label in labels_among(self._choices(subject.variables))]
        return given_or_first(self._normalised(subject.answer.text), labels)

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


def labels_among(choices: list[Any]) -> list[str]:
    return [show(choice) for choice in choices if not isinstance(choice, list | dict)]


def given_or_first(given: str | None, labels: list[str]) -> str | None:
    if given in labels:
        return given
    return labels[0] if labels else None


def _without_whole_list(choices: list[Any]) -> list[Any]:
    if len(choices) > 1 and choices[-1] == choices[:-1]:
        return choices[:-1]
    return choices


KINDS = {"equals": Equals, "equals_exactly": EqualsExactly, "equals_expected": EqualsExpected}
