"""One assertion of one test, with all that is needed to read it."""

import re
from dataclasses import dataclass
from typing import Any

from prompttest.core import placeholders
from prompttest.core.nodes import Fields, Node, Text, as_number, as_text, require, show, typed
from prompttest.onboard.drafts import Untranslatable, Written, negated, unused
from prompttest.promptfoo.adapters.checks import CheckAdapters
from prompttest.promptfoo.source import (
    DOCUMENTS,
    FileValue,
    ImportedProvider,
    Source,
    UserScript,
    has_logic,
    is_file,
    render,
)
from prompttest.promptfoo.transforms import PARSE, TOOL_CALLS, json_path_of


@dataclass(frozen=True)
class AssertionScope:
    """What all assertions of a test share."""

    source: Source
    provider: ImportedProvider
    adapters: CheckAdapters
    # An assertion whose text is in a file adds a variable for it.
    variables: dict[str, Any]
    transforms: tuple[str, ...]
    # The test's keys, over those of defaultTest.
    test: dict[str, Node]


@dataclass(frozen=True)
class Assertion:
    scope: AssertionScope
    fields: Fields
    # The type, without `not-`.
    kind: str
    is_negated: bool
    # The provider's, the test's and its own, in order.
    transforms: tuple[str, ...]

    @property
    def written_value(self) -> Node:
        return self.scope.source.resolve(require(self.fields, "value", "it", "some text"))

    @property
    def value(self) -> Node:
        """The value, or what the file holds that it names."""
        return self.scope.source.load(self.written_value)

    @property
    def threshold(self) -> float | None:
        if "threshold" not in self.fields:
            return None
        return as_number(self.fields["threshold"], "threshold", low=-float("inf"))

    def note(self, difference: str) -> None:
        self.scope.source.notes.add(self.fields, difference, "see whether that matters for your answers")

    def signed(self, check: Written) -> Written:
        return negated(check) if self.is_negated else check

    def text(self, node: Node) -> tuple[str, str | None]:
        """Gives the text for this case, and a template if our placeholders give the same."""
        source, variables = self.scope.source, self.scope.variables
        if isinstance(node, Text) and is_file(node) and not node.endswith(DOCUMENTS):
            value = source.file_value(source.paths(node)[0])
            return str(value), f"{{{self._variable_for(value)}}}"
        template = as_text(source.load(node), "its value")
        number = typed(template)
        if isinstance(number, float):
            # JavaScript prints the number, not its spelling.
            return show(int(number) if number.is_integer() else number), None
        text = render(template, variables)
        has_only_texts = all(isinstance(variables.get(name), str) for name in placeholders.names_in(template))
        if has_only_texts and not has_logic(template) and placeholders.fill(template, variables) == text:
            return text, str(template)
        return text, None

    def _variable_for(self, value: FileValue) -> str:
        """Gives the file a variable, through which a check reads it in place."""
        name = unused("assertion_file", set(self.scope.variables), "_")
        self.scope.variables[name] = value
        return name

    def script_of(self, transform: str) -> UserScript:
        source = self.scope.source
        return source.script(Text(transform, source.config.path, self.fields.line))

    def code_of(self, transform: str) -> str:
        if not is_file(transform):
            return transform
        return self.scope.source.files.text(self.script_of(transform).path)

    def transforms_before(self, code: str, reads_fields: bool) -> tuple[str, ...]:
        """Gives the transforms, after a step that parses the answer where promptfoo hands over an object.

        `code` is the assertion's own, and `reads_fields` whether it treats the answer as an object.
        """
        provider = self.scope.provider
        if TOOL_CALLS in self.transforms:
            return self.transforms
        if self.transforms:
            code = self.code_of(self.transforms[0])
            reads_fields = reads_fields_in_javascript(code) or reads_fields_in_python(code)
        parses_itself = "JSON.parse(output" in code or "json.loads(output" in code
        if not parses_itself and (provider.parses_answers or (provider.is_application and reads_fields)):
            return (PARSE, *self.transforms)
        return self.transforms

    def within_transformed(self, check: dict[str, Any]) -> dict[str, Any]:
        """Points a check that runs no code at the part of the answer that the transforms pick."""
        path = json_path_of(self.transforms_before("", reads_fields=False))
        if path is None:
            reason = "it tests what a transform makes of the answer"
            raise Untranslatable(reason, "point the check at that part with within")
        return check if path == "@" else {**check, "within": {"json": path}}


def reads_fields_in_javascript(code: str) -> bool:
    """Whether the code reads a key of `output` that no text has. A name with `(` after it is a method."""
    return bool(re.search(r"""\boutput(?:\??\.(?!length\b)\w++(?!\s*\()|\[["'])|\}\s*=\s*output\b""", code))


def reads_fields_in_python(code: str) -> bool:
    return bool(re.search(r"""\boutput(\[["']|\.get\()""", code))
