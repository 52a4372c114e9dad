"""The `json_value` check."""

from dataclasses import dataclass
from typing import Any, Self

from prompttest.checks.check import CheckKind, Context, Subject, Variables, described
from prompttest.checks.equals import given_or_first, labels_among
from prompttest.checks.json_answer import as_json, short_json
from prompttest.checks.json_compare import (
    FromVariable,
    example_of,
    fill_json,
    matches,
    names_in_json,
    read_json,
)
from prompttest.checks.json_path import JsonPath
from prompttest.checks.normalise import IGNORE_CASE, IGNORE_FORMATTING, Normaliser
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, as_fields, require, show
from prompttest.core.text import well_formed

# Stands for a missing `equals`, since None is JSON's null.
_ANY_VALUE = object()
_TRUE_OR_FALSE_FUNCTIONS = ("contains", "starts_with", "ends_with")


@dataclass(frozen=True)
class JsonValue(CheckKind):
    path: JsonPath
    equals: Any
    normaliser: Normaliser

    schema = described(
        "The value at a JMESPath equals this one or, without `equals`, is not null.",
        {
            "type": "object",
            "properties": {"path": {"type": "string"}, "equals": {}},
            "required": ["path"],
            "additionalProperties": False,
        },
    )
    options = IGNORE_CASE | IGNORE_FORMATTING
    reads = "json"

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        fields = as_fields(node, "json_value", ("path", "equals"))
        path = JsonPath.read(require(fields, "path", "json_value", "order.status"))
        equals = read_json(fields["equals"]) if "equals" in fields else _ANY_VALUE
        return cls(path, equals, Normaliser.from_options(context.options))

    def failure(self, subject: Subject) -> str | None:
        try:
            found = self.path.find(subject.answer.text, subject.variables)
        except ValueError as error:
            return str(error)
        path = self.path.fill(subject.variables)
        if self.equals is _ANY_VALUE:
            return f"has no {path}" if found is None else None
        wanted = fill_json(self.equals, subject.variables)
        if matches(found, wanted, self.normaliser):
            return None
        return f"{path} is {short_json(found)}, not {short_json(example_of(wanted))}"

    def label(self, subject: Subject) -> str | None:
        labels = self._expected_labels(subject.variables)
        if not labels:
            return None
        try:
            found = self.path.find(subject.answer.text, subject.variables)
        except ValueError:
            return None
        # 1.0 matches an expected 1, and must count as that label.
        for label in labels:
            if matches(found, FromVariable([label]), self.normaliser):
                return self.normaliser.apply(label)
        return None if found is None else self.normaliser.apply(well_formed(show(found)))

    def expected_label(self, subject: Subject) -> str | None:
        labels = [self.normaliser.apply(label) for label in self._expected_labels(subject.variables)]
        return given_or_first(self.label(subject), labels)

    def normalised_label(self, label: str) -> str:
        return self.normaliser.apply(label)

    def validate(self, variables: Variables) -> None:
        """Without `equals`, false and an empty list would pass, because neither is null."""
        tree = self.path.compile(variables).parsed
        if self.equals is not _ANY_VALUE:
            return
        path = self.path.template
        is_question = tree["type"] == "function_expression" and tree["value"] in _TRUE_OR_FALSE_FUNCTIONS
        if is_question or tree["type"] in ("comparator", "not_expression"):
            raise input_error(f'the check passes even where "{path}" is false', "add equals: true")
        if tree["type"] == "filter_projection":
            raise input_error(
                f'the check passes even where "{path}" finds nothing', 'add " | [0]" to the path'
            )

    def describe(self) -> str:
        if self.equals is _ANY_VALUE:
            return self.path.template
        return f"{self.path.template} is {as_json(self.equals)}"

    @property
    def placeholders(self) -> frozenset[str]:
        return self.path.placeholders | names_in_json(self.equals)

    def _expected_labels(self, variables: Variables) -> list[str]:
        wanted = fill_json(self.equals, variables)
        if "expected" in self.variables and isinstance(wanted, FromVariable):
            return labels_among(wanted.choices)
        return []


KINDS = {"json_value": JsonValue}
