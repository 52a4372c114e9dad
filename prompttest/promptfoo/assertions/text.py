"""Assertions about the answer's text."""

import csv
import json
import re
from typing import Any

from prompttest.core.nodes import Fields, Node, Text, as_count, as_fields, as_list
from prompttest.onboard.checks import grouped, text_check
from prompttest.onboard.new_suite import Untranslatable, Written
from prompttest.promptfoo.assertions.assertion import Assertion
from prompttest.promptfoo.assertions.code import text_in_javascript
from prompttest.promptfoo.assertions.js_regex import as_re2
from prompttest.promptfoo.source import DOCUMENTS, render
from prompttest.promptfoo.transforms import TRIM


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _texts(assertion: Assertion) -> list[tuple[str, str | None]]:
    """Gives each text that `contains` and its kin look for, with its template."""
    if not assertion.kind.endswith(("-any", "-all")):
        return [assertion.text(assertion.written_value)]
    value = assertion.value
    if not isinstance(value, Text):
        return [assertion.text(item) for item in as_list(value)]
    line = assertion.text(value)[0].replace("\n", " ")
    return [(cell.strip(), None) for cell in next(csv.reader([line], skipinitialspace=True), [])]


def _contains(assertion: Assertion) -> Written:
    texts, ignore_case = _texts(assertion), assertion.kind.startswith("i")
    wants_any = assertion.kind.endswith("-any")
    only_trims = set(assertion.transforms) == {TRIM} and all(text == text.strip() for text, _ in texts)
    if assertion.transforms and not only_trims and texts:
        answer = "text.toLowerCase()" if ignore_case else "text"
        tests = [f"{answer}.includes({_literal(text.lower() if ignore_case else text)})" for text, _ in texts]
        return text_in_javascript(assertion, (" || " if wants_any else " && ").join(tests))
    checks = [text_check("contains", text, ignore_case, template) for text, template in texts]
    return assertion.signed(grouped("any_of" if wants_any else "all_of", checks))


def _starts_with(assertion: Assertion) -> Written:
    text, template = assertion.text(assertion.written_value)
    if assertion.transforms:
        return text_in_javascript(assertion, f"text.startsWith({_literal(text)})")
    return assertion.signed(text_check("starts_with", text, template=template))


def _equals(assertion: Assertion) -> Written:
    if not isinstance(assertion.value, Text):
        return _equals_json(assertion)
    text, template = assertion.text(assertion.written_value)
    if assertion.transforms:
        return text_in_javascript(assertion, f"text === {_literal(text)}")
    return assertion.signed(text_check("equals_exactly", text, template=template))


def _equals_json(assertion: Assertion) -> Written:
    written = assertion.written_value
    value = assertion.scope.source.copy_of(written)
    # promptfoo fills in the texts of a list, but not those of a mapping.
    if isinstance(value, list) and not (isinstance(written, Text) and written.endswith(DOCUMENTS)):
        value = [render(item, assertion.scope.variables) if isinstance(item, str) else item for item in value]
    check = assertion.within_transformed({"json_value": {"path": "@", "equals": value}})
    return assertion.signed({"all_of": ["valid_json", check]})


def _regex(assertion: Assertion) -> Written:
    pattern, flags = assertion.text(assertion.value)[0], ""
    leading_flags = re.match(r"\(\?([ims]+)\)", pattern)
    if leading_flags:
        assertion.note(f"{leading_flags[0]} now works; promptfoo failed every answer for it")
        pattern, flags = pattern[leading_flags.end() :], leading_flags[1]
    if not assertion.transforms:
        try:
            return assertion.signed(as_re2(pattern, flags))
        except Untranslatable:
            pass
    arguments = ", ".join(map(_literal, filter(None, [pattern, flags])))
    return text_in_javascript(assertion, f"new RegExp({arguments}).test(text)")


def _word_count(assertion: Assertion) -> Written:
    value = assertion.value
    bounds: dict[str, Node] = {"min": value, "max": value}
    if isinstance(value, Fields):
        bounds = dict(as_fields(value, "its value", ("min", "max")))
    counts = {side: as_count(node, side) for side, node in bounds.items()}
    checks: list[Written] = [
        assertion.within_transformed({f"{side}_words": count})
        for side, count in counts.items()
        if (side, count) != ("min", 0)
    ]
    return assertion.signed(grouped("all_of", checks))


READERS = {
    **{f"{case}contains{which}": _contains for case in ("", "i") for which in ("", "-any", "-all")},
    "starts-with": _starts_with,
    "equals": _equals,
    "regex": _regex,
    "word-count": _word_count,
}
