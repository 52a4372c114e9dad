"""The `regex` and `not_regex` checks."""

from dataclasses import dataclass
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
from prompttest.checks.normalise import IGNORE_CASE, Normaliser
from prompttest.checks.regex import Regex
from prompttest.core.nodes import Node


@dataclass(frozen=True)
class Matches(CheckKind):
    regex: Regex

    schema = described("An RE2 pattern matches somewhere in the answer.", SCALAR)
    options = IGNORE_CASE
    # Whether a match is a pass.
    wanted: ClassVar[bool] = True

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        ignore_case = Normaliser.from_options(context.options).ignore_case
        return cls(Regex.read(node, ignore_case, any_list=not cls.wanted))

    def failure(self, subject: Subject) -> str | None:
        searches = (
            self.regex.search(text, subject.variables) for text in subject.texts_to_search(self.wanted)
        )
        match = next(filter(None, searches), None)
        if bool(match) == self.wanted:
            return None
        pattern = quoted(self.regex.fill(subject.variables))
        return f"{quoted(match.group())} matches {pattern}" if match else f"does not match {pattern}"

    def normalised_label(self, label: str) -> str:
        return label.lower() if self.regex.ignore_case else label

    def validate(self, variables: Variables) -> None:
        self.regex.validate(variables)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        pattern = self.regex.compile(variables)
        choices = values.text_choices(self.placeholders, variables, self.regex.any_list)
        if not choices:
            return values.empty_variable(self.placeholders, passes=not self.wanted)
        empty = {name for choice in choices for name, text in choice.items() if values.is_empty(text)}
        if empty and (pattern.search("a a") or pattern.search("")):
            return values.empty_variable(empty, passes=self.wanted)
        if _matches_everything(pattern):
            return FixedResult(
                self.wanted,
                f"{quoted(self.regex.template)} also matches nothing at all, which every answer has",
                "write + for *, remove a stray |, or put the pattern between ^ and $",
            )
        return None

    @property
    def placeholders(self) -> frozenset[str]:
        return self.regex.placeholders


class DoesNotMatch(Matches):
    schema = described("An RE2 pattern matches nowhere in the answer.", SCALAR)
    wanted = False


def _matches_everything(pattern: Any) -> bool:
    """Whether it matches an empty span at the start or the end, whichever character stands beside it."""
    neighbours = ("a", ".", "\n")
    at_start = all(pattern.fullmatch(text, 0, 0) for text in neighbours)
    at_end = all(pattern.fullmatch(text, 1, 1) for text in neighbours)
    return at_start or at_end


KINDS = {"regex": Matches, "not_regex": DoesNotMatch}
