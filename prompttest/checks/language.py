"""The `language` check."""

from dataclasses import dataclass
from typing import Self

from prompttest.checks.check import TEXT, CheckKind, Context, Subject, Variables, described
from prompttest.checks.values import filled
from prompttest.core import placeholders
from prompttest.core.nodes import Node, Text, as_text, error_at


@dataclass(frozen=True)
class Language(CheckKind):
    template: Text

    schema = described("The answer is in this ISO 639-1 language.", TEXT)

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        return cls(as_text(node, "the language"))

    def failure(self, subject: Subject) -> str | None:
        from prompttest.checks.language_id import identify

        wanted = self._code(subject.variables)
        found = identify(subject.answer.text, wanted)
        return None if found == wanted else f"is in {found or 'no language'}, not {wanted}"

    def normalised_label(self, label: str) -> str:
        return _without_region(label)

    def validate(self, variables: Variables) -> None:
        self._code(variables)

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.template)

    def _code(self, variables: Variables) -> str:
        from prompttest.checks.language_id import known_languages

        written = filled(self.template, variables)
        code = _without_region(written)
        if code not in known_languages():
            remedy = "use a two-letter code, such as ar, de, en or hi"
            raise error_at(written, f'unknown language "{written}"', remedy)
        return code


def _without_region(code: str) -> str:
    """A region, as in pt-BR, cannot be told from a short answer."""
    return code.strip().lower().replace("_", "-").partition("-")[0]


KINDS = {"language": Language}
