"""The `number` check, which finds the numbers in a text however they are grouped."""

import re
from collections.abc import Iterator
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
from prompttest.checks.json_compare import plain_typography
from prompttest.core import placeholders
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, Text, as_number, as_text
from prompttest.core.text import some

MAX_NUMERAL_CHARACTERS = 100
# Fewer words do not show a language surely enough to read 5,000 as 5.
MIN_WORDS = 3

# Arabic's and LaTeX's separators.
_OTHER_SEPARATORS = {"٬": "'", "٫": ".", "{,}": ",", "\\,": " "}
_LIST_MARKER = re.compile(r"^ *+\d{1,2}[.)] (?=\S)", re.MULTILINE)
_DATE_OR_TIME = re.compile(
    r"(?<!\d)(?:\d{4}-\d\d-\d\d|\d{1,4}/\d\d?/\d{2,4}|\d\d?:\d\d(?::\d\d)?)(?!\d)",
)
_NUMERAL = re.compile(
    r"""
    (?P<minus> (?<![A-Za-z\d%)\]°-]) - [$€£¥₹]? )?
    (?P<digits>
        (?: (?!0)\d{1,3} (?:[ '_]\d{3}(?!\d))++ | \d++ | (?<![\w.)])(?=\.\d) )
        (?:[.,]\d++)*+
    )
    (?P<exponent> [eE][-+]?\d{1,3} (?!\w) )?
    """,
    re.VERBOSE,
)
# A number glued to letters is part of a name such as B5 or H2O, unless they are a currency's.
_END_OF_NAME = re.compile(r"(?<![A-Z]{2})(?<!\bR(?=s))[A-Za-z]\Z")
_PLAIN = re.compile(r"\d*(\.\d+)?")
# Groups of two are Indian, as in 12,34,567.
_GROUPED_BY_COMMAS = re.compile(r"(?!0)\d{1,3}(,\d\d)*(,\d{3})+(\.\d+)?")
_GROUPED_BY_POINTS = re.compile(r"(?!0)\d{1,3}(\.\d{3})+(,\d+)?")
_DECIMAL_COMMA = re.compile(r"\d+,\d+")
_DECIMAL_POINT_LANGUAGES = {"ar", "bn", "en", "he", "hi", "ja", "ko", "ms", "sw", "ta", "th", "ur", "zh"}


@dataclass(frozen=True)
class Numeral:
    spelling: str
    value: Decimal
    # What 4,183 and 4.183 mean to those who write a decimal comma. For all other forms it is `value`.
    other_value: Decimal


def find_numerals(text: str) -> list[Numeral]:
    """Gives each number that stands as a whole. Dates, times, versions and list markers are none."""
    text = plain_typography(text)
    for separator, usual in _OTHER_SEPARATORS.items():
        text = text.replace(separator, usual)
    if len(_LIST_MARKER.findall(text)) > 1:
        text = _LIST_MARKER.sub("", text)
    text = _DATE_OR_TIME.sub(";", text)
    return [numeral for match in _NUMERAL.finditer(text) for numeral in _read(match)]


def meanings(numeral: Numeral, text: str) -> list[Decimal]:
    """What a numeral may mean in this text. Only one such as 4.183 depends on the text's language."""
    if numeral.value == numeral.other_value:
        return [numeral.value]
    from prompttest.checks.language_id import identify

    language = identify(text, "en")
    # Undetermined text is nearest to English.
    if language in _DECIMAL_POINT_LANGUAGES or language == "und":
        return [numeral.value]
    fraction, grouped = sorted([numeral.value, numeral.other_value], key=abs)
    if sum(word[0].isalpha() for word in text.split()) < MIN_WORDS:
        return [numeral.value, grouped]
    # Writers of these languages use both styles, but hardly write 5 with three zeros after it.
    return [grouped] if fraction == int(fraction) else [fraction, grouped]


def _read(match: re.Match[str]) -> Iterator[Numeral]:
    before = match.string[max(0, match.start() - 3) : match.start()]
    if len(match[0]) > MAX_NUMERAL_CHARACTERS or _END_OF_NAME.search(before):
        return
    sign = "-" if match["minus"] else ""
    exponent = match["exponent"] or ""
    digits = re.sub("[ '_]", "", match["digits"])
    for readings in _readings(digits, in_brackets=before.endswith("[")):
        usual, other = (Decimal(sign + reading + exponent) for reading in readings)
        yield Numeral(match[0], usual, other)
        sign = ""


def _readings(digits: str, in_brackets: bool) -> list[tuple[str, str]]:
    """For each number in a run of digits, points and commas: its usual meaning, and the other one."""
    with_point = digits.replace(",", "")
    with_comma = digits.replace(".", "").replace(",", ".")
    has_one_separator = digits.count(",") + digits.count(".") == 1
    if _GROUPED_BY_COMMAS.fullmatch(digits):
        return [(with_point, with_comma if has_one_separator else with_point)]
    if _GROUPED_BY_POINTS.fullmatch(digits):
        return [(with_point if has_one_separator else with_comma, with_comma)]
    if _DECIMAL_COMMA.fullmatch(digits) and not in_brackets:
        return [(with_comma, with_comma)]
    # One number, or a list such as 1,2,3.
    return [(item, item) for item in digits.split(",") if _PLAIN.fullmatch(item)]


@dataclass(frozen=True)
class NumberCheck(CheckKind):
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


KINDS = {"number": NumberCheck}
