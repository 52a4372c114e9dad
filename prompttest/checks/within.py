"""`within`, which points a check at a part of the answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from prompttest.checks.check import (
    Evaluator,
    FixedResult,
    Measurement,
    Subject,
    Unreadable,
    Variables,
    quoted,
)
from prompttest.checks.json_answer import JsonPath, as_json
from prompttest.checks.json_compare import Normaliser, without_emphasis
from prompttest.checks.judge import PartCriterion
from prompttest.checks.regex import Regex
from prompttest.core.nodes import Fields, as_fields, error_at
from prompttest.core.text import well_formed

SCHEMA = {
    "type": "object",
    "description": "Checks only a part of the answer: a pattern's first group, or the value at a JMESPath.",
    "properties": {"regex": {"type": "string"}, "json": {"type": "string"}},
    "additionalProperties": False,
    "minProperties": 1,
    "maxProperties": 1,
}


@dataclass(frozen=True)
class RegexPart:
    source: Regex
    normaliser: Normaliser

    def find(self, answer: str, variables: Variables) -> str:
        """Gives the first group of the first match, or the match if it has none. Raises ValueError."""
        match = self.source.search(answer, variables)
        # Only as a second try, because `([A-D])` in any case would take the first "a" for the answer.
        if not match and self.normaliser.ignore_formatting:
            answer = without_emphasis(answer)
            match = self.source.search(answer, variables)
        if not match and self.normaliser.ignore_case:
            match = replace(self.source, ignore_case=True).search(answer, variables)
        if match:
            for part in match.groups() or [match.group()]:
                if part is not None:
                    return str(part)
        raise ValueError(f"has no part that matches {quoted(self.source.fill(variables))}")


@dataclass(frozen=True)
class JsonPart:
    source: JsonPath
    # Whether a string keeps its quotes, for a check that reads JSON.
    keeps_quotes: bool

    def find(self, answer: str, variables: Variables) -> str:
        """Gives the value at the path as text. Raises ValueError."""
        value = self.source.find(answer, variables)
        if value is None:
            raise ValueError(f"has no {self.source.fill(variables)}")
        if isinstance(value, str) and not self.keeps_quotes:
            return well_formed(value)
        return as_json(value)


@dataclass(frozen=True)
class Within(Evaluator):
    inner: Evaluator
    part: RegexPart | JsonPart

    @classmethod
    def around(cls, test: Evaluator, options: Fields) -> Self:
        """Points a test at the part that its `within` names."""
        fields = as_fields(options["within"], "within", ("regex", "json"))
        if len(fields) != 1:
            raise error_at(fields, "within takes either regex or json", "write it as in {json: order.status}")
        if not _reads_answer_text(test):
            raise error_at(fields, "within has no effect on a check of tool calls or time", "remove it")
        if "json" in fields:
            return cls(test, JsonPart(JsonPath.read(fields["json"]), keeps_quotes=_reads_only_json(test)))
        return cls(test, RegexPart(Regex.read(fields["regex"]), Normaliser.from_options(options)))

    def failure(self, subject: Subject) -> str | None:
        return self._apply(subject, lambda part: Measurement(self.inner.failure(part))).failure

    def measure(self, subject: Subject) -> Measurement:
        return self._apply(subject, self.inner.measure)

    def _apply(self, subject: Subject, test: Callable[[Subject], Measurement]) -> Measurement:
        try:
            narrowed = self._narrowed(subject)
        except ValueError as error:
            return Measurement(Unreadable(error))
        judgements = {
            inner: subject.judgements[outer]
            for inner, outer in zip(self.inner.criteria, self.criteria, strict=True)
        }
        found = test(replace(narrowed, judgements=judgements))
        if found.failure is None or isinstance(found.failure, Unreadable):
            return found
        return replace(found, failure=f"{found.failure} (the part is {quoted(narrowed.answer.text)})")

    def label(self, subject: Subject) -> str | None:
        try:
            return self.inner.label(self._narrowed(subject))
        except ValueError:
            return None

    def expected_label(self, subject: Subject) -> str | None:
        try:
            return self.inner.expected_label(self._narrowed(subject))
        except ValueError:
            return self.inner.expected_label(_with_text(subject, ""))

    def validate(self, variables: Variables) -> None:
        self.part.source.compile(variables)
        self.inner.validate(variables)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        result = self.inner.fixed_result(variables)
        # `regex: '.*'` within a path still says that the part is there. An empty variable is a mistake.
        if result and result.passes and not self.inner.placeholders:
            return None
        return result

    @property
    def parts(self) -> tuple[Evaluator, ...]:
        return (self.inner,)

    @property
    def placeholders(self) -> frozenset[str]:
        return self.inner.placeholders | self.part.source.placeholders

    @property
    def criteria(self) -> tuple[str, ...]:
        return self._criteria

    @cached_property
    def _criteria(self) -> tuple[str, ...]:
        place = self.part.source.template
        return tuple(PartCriterion.of(criterion, place, self.part.find) for criterion in self.inner.criteria)

    def _narrowed(self, subject: Subject) -> Subject:
        return _with_text(subject, self.part.find(subject.answer.text, subject.variables))


def _with_text(subject: Subject, text: str) -> Subject:
    return replace(subject, answer=replace(subject.answer, text=text), is_part=True)


def _reads_answer_text(test: Evaluator) -> bool:
    return any(map(_reads_answer_text, test.parts)) if test.parts else test.reads is not None


def _reads_only_json(test: Evaluator) -> bool:
    return all(map(_reads_only_json, test.parts)) if test.parts else test.reads == "json"
