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

    def validate(self, variables: Variables) -> None:
        self._code(variables)

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.template)

    def _code(self, variables: Variables) -> str:
        from prompttest.checks.language_id import known_languages

        written = filled(self.template, variables)
        # A region, as in pt-BR, cannot be told from a short answer.
        code = written.strip().lower().replace("_", "-").partition("-")[0]
        if code not in known_languages():
            remedy = "use a two-letter code, such as ar, de, en or hi"
            raise error_at(written, f'unknown language "{written}"', remedy)
        return code


KINDS = {"language": Language}
