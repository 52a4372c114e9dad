"""The `number` check."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from prompttest.checks import values
from prompttest.checks.check import (
    NUMBER,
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
from prompttest.checks.numerals import find_numerals, meanings
from prompttest.core import placeholders
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, Text, as_number, as_text
from prompttest.core.text import some


@dataclass(frozen=True)
class Number(CheckKind):
    template: Text
    tolerance: Text

    schema = described("The answer holds this number, however it is grouped.", NUMBER)
    options = option("tolerance", "How far off the number may be, either way.", NUMBER)

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        tolerance = context.options.get("tolerance", Text("0"))
        return cls(as_text(node, "the number"), as_text(tolerance, "tolerance"))

    def failure(self, subject: Subject) -> str | None:
        wanted = self._wanted(subject.variables)
        tolerance = self._tolerance(subject.variables)
        numerals = find_numerals(subject.answer.text)

        def is_wanted(number: Decimal) -> bool:
            return any(abs(number - each) <= tolerance for each in wanted)

        # The language is asked for only where it could settle the matter.
        close = {each for each in numerals if is_wanted(each.value) or is_wanted(each.other_value)}
        if any(is_wanted(number) for each in close for number in meanings(each, subject.answer.text)):
            return None
        description = " or ".join(map(str, wanted[:5]))
        if tolerance:
            description += f" ± {tolerance}"
        if not numerals:
            return f"has no number; {description} is wanted"
        found = list(dict.fromkeys(numeral.spelling for numeral in numerals))
        return f"has {some(found, 5)}, not {description}"

    def normalised_label(self, label: str) -> str:
        return " ".join(str(numeral.value.normalize()) for numeral in find_numerals(label))

    def limits(self, variables: Variables) -> list[Limit]:
        return [Limit("tolerance", float(self._tolerance(variables)), is_looser_when_higher=True)]

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        self._tolerance(variables)
        if not self._wanted(variables):
            return values.empty_variable(placeholders.names_in(self.template), passes=False)
        return None

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.template) | placeholders.names_in(self.tolerance)

    def _wanted(self, variables: Variables) -> list[Decimal]:
        """Reads the value as an answer is read, so a spreadsheet's cell may say $4,183.50."""
        names = placeholders.names_in(self.template)
        wanted = []
        for choice in values.text_choices(names, variables, any_list=False):
            text = placeholders.fill(self.template, choice)
            if names and values.is_empty(text):
                continue
            numerals = find_numerals(text)
            if len(numerals) != 1:
                raise input_error(f"{quoted(text)} is not one number", "write digits, as in 4183.5")
            wanted.append(numerals[0].value)
        return wanted

    def _tolerance(self, variables: Variables) -> Decimal:
        text = values.filled(self.tolerance, variables)
        as_number(text, "tolerance")
        # Not through a float, which would put 1.1 more than 0.1 away from 1.
        return Decimal(text)


KINDS = {"number": Number}
