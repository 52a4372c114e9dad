"""Checks that compare text. Both sides are compared in NFC."""

import operator
import unicodedata
from collections.abc import Callable

from prompttest import placeholders
from prompttest.checks.check import SCALAR, Context, Kind, Subject, Test, quoted
from prompttest.nodes import Node, Text, as_flag, as_text, error_at


def comparable(text: str, ignore_case: bool) -> str:
    if ignore_case:
        text = unicodedata.normalize("NFD", text).casefold()
    return unicodedata.normalize("NFC", text)


def _comparison(
    holds: Callable[[str, str], bool], complaint: str, description: str, trims: bool = False
) -> Kind:
    def read(node: Node, context: Context) -> Test:
        template, ignore_case = as_text(node, "the text of a check"), context.ignore_case
        if not template:
            raise error_at(node, "the check has no text to look for", "add it, in quotes if it starts with #")

        def failure(subject: Subject) -> str | None:
            answer, wanted = subject.answer.text, placeholders.fill(template, subject.variables)
            if trims:
                answer, wanted = answer.strip(), wanted.strip()
            if holds(comparable(answer, ignore_case), comparable(wanted, ignore_case)):
                return None
            return f"{complaint} {quoted(wanted)}"

        return Test(failure, placeholders.names_in(template))

    return Kind(read, {**SCALAR, "description": description}, takes_ignore_case=True)


EQUALS = _comparison(
    operator.eq, "is not", "The answer is this text, white space around it aside.", trims=True
)


def _read_equals_expected(node: Node, context: Context) -> Test:
    require_true(node, "equals_expected")
    return EQUALS.read(Text("{expected}"), context)


def require_true(node: Node, kind: str) -> None:
    if node != "" and not as_flag(node, kind):
        raise error_at(node, f"{kind} cannot be false", f"remove the check, or write not: {kind}")


KINDS = {
    "contains": _comparison(operator.contains, "does not contain", "The answer contains this text."),
    "not_contains": _comparison(
        lambda answer, text: text not in answer, "contains", "The answer does not contain this text."
    ),
    "starts_with": _comparison(str.startswith, "does not start with", "The answer starts with this text."),
    "ends_with": _comparison(str.endswith, "does not end with", "The answer ends with this text."),
    "equals": EQUALS,
    "equals_exactly": _comparison(operator.eq, "is not exactly", "The answer is this text, white space too."),
    "equals_expected": Kind(
        _read_equals_expected,
        {"const": True, "description": "The answer is the case's `expected`, white space around it aside."},
        takes_ignore_case=True,
    ),
}
