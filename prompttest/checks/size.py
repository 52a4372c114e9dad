"""Checks on how long an answer is, and how long it took."""

from dataclasses import dataclass
from typing import ClassVar, Self

from prompttest.checks.check import (
    CheckKind,
    Context,
    FixedResult,
    Limit,
    Subject,
    Variables,
    described,
)
from prompttest.checks.json_compare import EXACT
from prompttest.checks.language_id import count_words
from prompttest.checks.values import filled
from prompttest.core import placeholders
from prompttest.core.nodes import Node, Text, as_count, as_number, as_text

_COUNT = {"type": ["integer", "string"], "minimum": 0}


@dataclass(frozen=True)
class _Bound(CheckKind):
    limit: Text

    unit: ClassVar[str]
    is_maximum: ClassVar[bool]
    is_about_form = True

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        return cls(as_text(node, f"the number of {cls.unit}"))

    def failure(self, subject: Subject) -> str | None:
        text, limit = subject.answer.text, self._limit(subject.variables)
        size = count_words(text) if self.unit == "words" else len(EXACT.apply(text))
        if self.is_maximum and size > limit:
            return f"has {size} {self.unit}; at most {limit} are wanted"
        if not self.is_maximum and size < limit:
            return f"has {size} {self.unit}; at least {limit} are wanted"
        return None

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        if self._limit(variables) == 0 and not self.is_maximum:
            return FixedResult(True, f"every answer has at least 0 {self.unit}", "raise it, or remove it")
        return None

    def limits(self, variables: Variables) -> list[Limit]:
        name = next(key for key, kind in KINDS.items() if kind is type(self))
        return [Limit(name, self._limit(variables), is_looser_when_higher=self.is_maximum)]

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.limit)

    def _limit(self, variables: Variables) -> int:
        return as_count(filled(self.limit, variables), f"the number of {self.unit}")


class MaxWords(_Bound):
    schema = described("At most this many words.", _COUNT)
    unit, is_maximum = "words", True


class MinWords(_Bound):
    schema = described("At least this many words.", _COUNT)
    unit, is_maximum = "words", False


class MaxLength(_Bound):
    schema = described("At most this many characters.", _COUNT)
    unit, is_maximum = "characters", True


class MinLength(_Bound):
    schema = described("At least this many characters.", _COUNT)
    unit, is_maximum = "characters", False


@dataclass(frozen=True)
class MaxLatency(CheckKind):
    # No variable, because calls are scheduled by this limit before any answer is checked.
    seconds: float

    schema = described("The call took at most this long.", {"type": "number", "exclusiveMinimum": 0})
    reads = None
    is_about_form = True

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        return cls(as_number(node, "max_latency_seconds"))

    def failure(self, subject: Subject) -> str | None:
        if subject.answer.seconds <= self.seconds:
            return None
        return f"took {subject.answer.seconds:g} s; at most {self.seconds:g} s are allowed"

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        if self.seconds == 0:
            return FixedResult(False, "no call takes 0 seconds", "raise the limit, or remove the check")
        return None

    def limits(self, variables: Variables) -> list[Limit]:
        return [Limit("max_latency_seconds", self.seconds, is_looser_when_higher=True)]

    @property
    def is_timed(self) -> bool:
        return True


KINDS: dict[str, type[CheckKind]] = {
    "max_words": MaxWords,
    "min_words": MinWords,
    "max_length": MaxLength,
    "min_length": MinLength,
    "max_latency_seconds": MaxLatency,
}
