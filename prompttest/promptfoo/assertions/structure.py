"""Assertions about JSON in the answer, and about tool calls."""

import json
import re
from typing import Any

from prompttest.core import documents
from prompttest.core.nodes import Fields, Text, as_fields, as_list, is_blank, typed
from prompttest.onboard.checks import grouped, negated
from prompttest.onboard.new_suite import Untranslatable, Written
from prompttest.promptfoo.assertions.assertion import Assertion
from prompttest.promptfoo.assertions.code import text_in_javascript
from prompttest.promptfoo.source import DOCUMENTS, is_file
from prompttest.promptfoo.transforms import TRIM

_PARSES = "(text) => { try { JSON.parse(text); return true; } catch { return false; } }"
# Every JSON object is, or holds, one with no other inside it.
_INNERMOST_OBJECTS = r"""text.match(/\{(?:[^{}"]|"(?:\\.|[^"\\])*")*\}/g) ?? []"""


def _schema(assertion: Assertion) -> str | dict[str, Any]:
    """Gives the path of the schema's file, or else the schema."""
    source, written, node = assertion.scope.source, assertion.written_value, assertion.value
    if isinstance(node, Text):
        node = documents.parse_yaml(assertion.text(node)[0], node.path, node.line)
    schema: dict[str, Any] = typed(as_fields(node, "its schema"))
    # These keywords mean something else in the draft that promptfoo assumes.
    needs_draft = "$schema" not in schema and re.search(r'"items": \[|"dependencies": \{', json.dumps(schema))
    if isinstance(written, Text) and is_file(written):
        if written.endswith(DOCUMENTS) and not needs_draft:
            return source.from_suite(source.paths(written)[0])
        source.note_copy(written)
    if needs_draft:
        return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
    return schema


def _is_json(assertion: Assertion) -> Written:
    if not is_blank(assertion.fields.get("value")):
        # json_schema alone would also look inside a code fence.
        schema = assertion.within_transformed({"json_schema": _schema(assertion)})
        return assertion.signed({"all_of": ["valid_json", schema]})
    if set(assertion.transforms) - {TRIM}:
        return text_in_javascript(assertion, f"[text].every({_PARSES})")
    return assertion.signed("valid_json")


def _contains_json(assertion: Assertion) -> Written:
    if is_blank(assertion.fields.get("value")):
        assertion.note("contains-json now wants real JSON; promptfoo also took YAML, and unclosed braces")
        return text_in_javascript(assertion, f"({_INNERMOST_OBJECTS}).some({_PARSES})")
    if assertion.is_negated or set(assertion.transforms) - {TRIM}:
        raise Untranslatable("no check means the same", "write it as a javascript check")
    assertion.note("contains-json now reads from the first { to the last }; promptfoo tried each object")
    return {"json_schema": _schema(assertion), "within": {"regex": r"(?s)\{.*\}"}}


def _calls(names: list[str]) -> list[Written]:
    return [{"calls_tool": name} for name in names]


def _valid_call(assertion: Assertion) -> Written:
    names = list(assertion.scope.provider.tool_names)
    if not names:
        raise Untranslatable("the provider names no tools", "use calls_tool")
    assertion.note("the call must name a tool and have valid JSON, but is not held to the tool's schema")
    return assertion.signed(grouped("any_of", _calls(names)))


def _exact_calls(assertion: Assertion) -> Written:
    if assertion.threshold not in (None, 1):
        raise Untranslatable("no check gives an F1 score", "use calls_tool, in any_of")
    texts = [assertion.text(item)[0] for item in as_list(assertion.value)]
    wanted = [name.strip() for text in texts for name in text.split(",")]
    others = [name for name in assertion.scope.provider.tool_names if name not in wanted]
    assertion.note("a call that is not wanted fails only if its tool is one that the provider lists")
    return assertion.signed(grouped("all_of", [*_calls(wanted), *map(negated, _calls(others))]))


def _tool_used(assertion: Assertion) -> Written:
    if isinstance(assertion.value, Fields):
        raise Untranslatable("it has a pattern or a count", "use calls_tool and max_tool_calls")
    names = [assertion.text(item)[0] for item in as_list(assertion.value)]
    assertion.note("the tool is now looked for among the model's calls, not in a trace")
    return assertion.signed(grouped("any_of" if assertion.is_negated else "all_of", _calls(names)))


TOOL_READERS = {
    "is-valid-openai-tools-call": _valid_call,
    "is-valid-openai-function-call": _valid_call,
    "is-valid-function-call": _valid_call,
    "tool-call-f1": _exact_calls,
    "trajectory:tool-used": _tool_used,
}
READERS = {"is-json": _is_json, "contains-json": _contains_json, **TOOL_READERS}
