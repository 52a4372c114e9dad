"""Checks that look for a text in the answer."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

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
from prompttest.checks.json_compare import IGNORE_CASE, IGNORE_FORMATTING, Normaliser, is_only_typography
from prompttest.core import placeholders
from prompttest.core.nodes import Node, Text, error_at


def read_text(node: Node) -> Text:
    template = values.read_template(node, "the text of a check")
    if not template:
        raise error_at(node, "the check has no text to look for", "add it, in quotes if it starts with #")
    return template


@dataclass(frozen=True)
class _TextSearch(CheckKind):
    template: Text
    normaliser: Normaliser

    options = IGNORE_CASE | IGNORE_FORMATTING
    # Whether finding the text is a pass.
    wanted: ClassVar[bool] = True
    complaint: ClassVar[str]

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        template = read_text(node)
        values.refuse_final_line_break(template, "write |- for | and >- for >; to match one, use a pattern")
        return cls(template, Normaliser.from_options(context.options))

    @abstractmethod
    def finds(self, answer: str, text: str) -> bool: ...

    def failure(self, subject: Subject) -> str | None:
        texts = self._texts(subject.variables)
        said = subject.texts_to_search(self.wanted)
        found = [text for text in texts if any(self._is_in(each, text) for each in said)]
        if bool(found) == self.wanted:
            return None
        return f"{self.complaint} {' or '.join(map(quoted, (found[:1] or texts)[:5]))}"

    def normalised_label(self, label: str) -> str:
        return self.normaliser.apply(label)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        texts = self._texts(variables)
        if not texts:
            return values.empty_variable(self.placeholders, passes=not self.wanted)
        if self.placeholders and any(map(values.is_empty, texts)):
            return values.empty_variable(self.placeholders, passes=self.wanted)
        for text in texts:
            if self._is_in("", text):
                cause = f"nothing is left of {quoted(text)} without its formatting"
                return FixedResult(self.wanted, cause, "remove ignore_formatting")
        return None

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.template)

    def _texts(self, variables: Variables) -> list[str]:
        choices = values.text_choices(self.placeholders, variables, any_list=not self.wanted)
        return [placeholders.fill(self.template, choice) for choice in choices]

    def _is_in(self, answer: str, text: str) -> bool:
        normaliser = self.normaliser
        if is_only_typography(text):
            normaliser = replace(normaliser, ignore_typography=False)
        return self.finds(normaliser.apply(answer), normaliser.apply(text))


class Contains(_TextSearch):
    schema = described("The answer contains this text.", SCALAR)
    complaint = "does not contain"

    def finds(self, answer: str, text: str) -> bool:
        return text in answer


class NotContains(Contains):
    schema = described("The answer does not contain this text.", SCALAR)
    wanted = False
    complaint = "contains"


class StartsWith(_TextSearch):
    schema = described("The answer starts with this text.", SCALAR)
    complaint = "does not start with"

    def finds(self, answer: str, text: str) -> bool:
        return answer.startswith(text)


class EndsWith(_TextSearch):
    schema = described("The answer ends with this text.", SCALAR)
    complaint = "does not end with"

    def finds(self, answer: str, text: str) -> bool:
        return answer.endswith(text)


KINDS = {"contains": Contains, "not_contains": NotContains, "starts_with": StartsWith, "ends_with": EndsWith}
