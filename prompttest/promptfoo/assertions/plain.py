"""Assertions that need neither a model nor the user's code: on text, patterns, JSON and tool calls."""

import csv
import json
import re
from typing import Any

from prompttest.checks.json_compare import plain_typography
from prompttest.core import documents
from prompttest.core.nodes import Fields, Node, Text, as_count, as_fields, as_list, is_blank, typed
from prompttest.onboard.drafts import Untranslatable, Written, grouped, negated, text_check
from prompttest.promptfoo.assertions.assertion import Assertion
from prompttest.promptfoo.assertions.code import text_in_javascript
from prompttest.promptfoo.source import DOCUMENTS, is_file, render
from prompttest.promptfoo.transforms import TRIM

# JavaScript's \s takes in the no-break spaces that models like to write; RE2's does not.
_SPACES = r"\s\v\pZ\x{feff}"
_PIECE = re.compile(
    r"\\u\{\w+\}|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\.|\(\?<?[=!]|\(\?<|\(\?[^:]|\[\^?\]?|.", re.DOTALL
)

_PARSES = "(text) => { try { JSON.parse(text); return true; } catch { return false; } }"
# Every JSON object is, or holds, one with no other inside it.
_INNERMOST_OBJECTS = r"""text.match(/\{(?:[^{}"]|"(?:\\.|[^"\\])*")*\}/g) ?? []"""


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


def _note_typography(assertion: Assertion, texts: list[str]) -> None:
    """Notes a check that now also passes another form of one of its quotes or dashes."""
    if not assertion.is_negated and any(re.search("['\"-]", plain_typography(text)) for text in texts):
        assertion.note("curly and plain quotes are now equal, and so are en dashes and hyphens")


def _contains(assertion: Assertion) -> Written:
    texts, ignore_case = _texts(assertion), assertion.kind.startswith("i")
    wants_any = assertion.kind.endswith("-any")
    only_trims = set(assertion.transforms) == {TRIM} and all(text == text.strip() for text, _ in texts)
    if assertion.transforms and not only_trims and texts:
        answer = "text.toLowerCase()" if ignore_case else "text"
        tests = [f"{answer}.includes({_literal(text.lower() if ignore_case else text)})" for text, _ in texts]
        return text_in_javascript(assertion, (" || " if wants_any else " && ").join(tests))
    _note_typography(assertion, [text for text, _ in texts])
    checks = [text_check("contains", text, ignore_case, template) for text, template in texts]
    return assertion.signed(grouped("any_of" if wants_any else "all_of", checks))


def _starts_with(assertion: Assertion) -> Written:
    text, template = assertion.text(assertion.written_value)
    if assertion.transforms:
        return text_in_javascript(assertion, f"text.startsWith({_literal(text)})")
    _note_typography(assertion, [text])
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
            return assertion.signed(_as_re2(pattern, flags))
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


def _refuse(what: str) -> Untranslatable:
    return Untranslatable(f"its pattern has {what}")


def _escape(piece: str, in_class: bool) -> str:
    letter = piece[1]
    if letter == "u" and len(piece) > 2 and piece[2] != "{":
        if re.fullmatch(r"[dD][89a-fA-F]..", piece[2:]):
            raise _refuse("half of a UTF-16 pair")
        return rf"\x{{{piece[2:]}}}"
    if letter == "s":
        return _SPACES if in_class else f"[{_SPACES}]"
    if letter == "S" and not in_class:
        return f"[^{_SPACES}]"
    if letter in "dDwWnrtfv" or (letter in "bB" and not in_class):
        return piece
    if letter == "x" and len(piece) == 4:
        return piece
    if letter.isascii() and letter.isalnum():
        raise _refuse(f"{piece[:2]}, which RE2 reads otherwise or not at all")
    return piece if letter.isascii() and letter not in "/ \n" else letter


def _translate(source: str) -> str:
    source = re.sub(r"(?<!\\)\[(?:\\s\\S|\\S\\s|\^)\]", "\0", source)
    pieces, in_class = _PIECE.findall(source), False
    translated: list[str] = []
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
        if piece.startswith("\\") and len(piece) > 1:
            piece = _escape(piece, in_class)
        elif ord(piece[0]) > 0xFFFF and (in_class or following in ("*", "+", "?", "{")):
            raise _refuse("an emoji that JavaScript takes for two halves")
        elif in_class:
            in_class = not piece.endswith("]")
            piece = piece.replace("[", r"\[")
        elif piece.startswith("["):
            if piece.endswith("]"):
                raise _refuse("an empty class")
            in_class = True
        elif piece == "{" and not following.isdigit():
            # Or it would start a placeholder.
            piece = r"\{"
        elif piece == "(?<":
            piece = "(?P<"
        elif piece.startswith("(?"):
            raise _refuse(
                "a lookaround, which RE2 lacks" if piece[-1] in "=!" else "a flag that JavaScript refuses"
            )
        translated.append("(?s:.)" if piece == "\0" else piece)
    return "".join(translated)


def _as_re2(pattern: str, flags: str) -> Written:
    """Writes a `regex` check. Raises Untranslatable where RE2 would match otherwise."""
    modes = "".join(flag for flag in "ms" if flag in flags)
    check: dict[str, object] = {"regex": (f"(?{modes})" if modes else "") + _translate(pattern)}
    if "i" in flags:
        check["ignore_case"] = True
    return check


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
TEXT_READERS = {
    **{f"{case}contains{which}": _contains for case in ("", "i") for which in ("", "-any", "-all")},
    "starts-with": _starts_with,
    "equals": _equals,
    "regex": _regex,
    "word-count": _word_count,
}
PLAIN_READERS = {**TEXT_READERS, "is-json": _is_json, "contains-json": _contains_json}
