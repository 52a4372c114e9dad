"""What a JavaScript expression may stand for, and the check that a test on it comes to."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from prompttest.core import placeholders
from prompttest.onboard.checks import escaped, grouped, negated, text_check
from prompttest.onboard.new_suite import Untranslatable, Written
from prompttest.onboard.promptfoo.js_regex import NOT_SPACE, SPACE


@dataclass(frozen=True)
class Output:
    """The answer, perhaps trimmed or put in one letter case."""

    trimmed: bool = False
    # "lower" or "upper".
    case: str | None = None


@dataclass(frozen=True)
class Pattern:
    source: str
    flags: str


@dataclass(frozen=True)
class Pieces:
    """The answer, split at a character or at white space."""

    of: Output
    separator: str | Pattern


@dataclass(frozen=True)
class Length:
    of: Output | Pieces


@dataclass(frozen=True)
class Field:
    """A value in the parsed answer."""

    steps: tuple[str | int, ...] = ()

    @property
    def path(self) -> str:
        names = (s if re.fullmatch(r"[A-Za-z_]\w*", str(s), re.ASCII) else json.dumps(s) for s in self.steps)
        written = (
            f"[{s}]" if isinstance(s, int) else f".{n}" for s, n in zip(self.steps, names, strict=True)
        )
        return "".join(written).removeprefix(".") or "@"


@dataclass(frozen=True)
class TypeOf:
    of: Field


@dataclass(frozen=True)
class Match:
    """Null unless the check passes. promptfoo refuses it as a result, so it is no Condition."""

    check: Written


@dataclass(frozen=True)
class Condition:
    check: Written


def output_test(output: Output, kind: str, text: str) -> Written:
    """`kind` is contains, starts_with, ends_with or equals_exactly."""
    if output.case and getattr(text, output.case)() != text:
        raise Untranslatable(f'"{text}" is never found in an answer in {output.case} case', "correct it")
    if output.trimmed and text != text.strip():
        raise Untranslatable("it looks for white space at the edge of a trimmed answer")
    if output.trimmed and text and kind != "contains":
        start, end = (
            ("" if kind == "ends_with" else f"^{SPACE}*"),
            ("" if kind == "starts_with" else f"{SPACE}*$"),
        )
        if kind == "equals_exactly" and "regex" not in text_check(kind, text, bool(output.case)):
            return {"equals": text, **({"ignore_case": True} if output.case else {})}
        return {"regex": start + escaped(text) + end, **({"ignore_case": True} if output.case else {})}
    return text_check(kind, text, bool(output.case))


def _at_least(length: Length, count: int) -> Written:
    measured = length.of
    if isinstance(measured, Output):
        if count == 1 and measured.trimmed:
            return {"regex": NOT_SPACE}
        if measured != Output():
            raise Untranslatable("it measures a changed answer", "use min_length or max_length")
        return {"min_length": max(count, 0)}
    if not 1 < count <= 1_000:
        raise Untranslatable("its bound is out of a pattern's range", "use min_words or max_words")
    if measured.separator == Pattern(r"\s+", ""):
        if measured.of.trimmed:
            return {"min_words": count}
        # Unlike a word count, this takes white space at either end for one more word.
        return {"regex": f"^{NOT_SPACE}*(?:{SPACE}+{NOT_SPACE}+){{{count - 2}}}{SPACE}"}
    if isinstance(measured.separator, str) and len(measured.separator) == 1 and measured.of == Output():
        sign = rf"\x{{{ord(measured.separator):x}}}"
        return {"regex": f"^(?:[^{sign}]*{sign}){{{count - 1}}}"}
    raise Untranslatable("it counts pieces in a way that no check does", "use min_words or max_words")


def length_test(length: Length, operator: str, bound: float) -> Written:
    if operator in ("===", "=="):
        return grouped("all_of", [length_test(length, ">=", bound), length_test(length, "<=", bound)])
    check = _at_least(length, math.ceil(bound) if operator in (">=", "<") else math.floor(bound) + 1)
    if operator in (">", ">="):
        return check
    assert isinstance(check, dict)
    (kind, count), *_ = check.items()
    return {kind.replace("min_", "max_"): count - 1} if kind.startswith("min_") else negated(check)


def field_holds(question: str) -> Written:
    return {"json_value": {"path": question, "equals": True}}


def field_equals(field: Field, value: Any) -> Written:
    if value is None:
        raise Untranslatable("it tells null from a missing field", "use json_schema")
    if isinstance(value, str) and placeholders.names_in(value):
        raise Untranslatable("its text would be read as a placeholder")
    return {"json_value": {"path": field.path, "equals": value}}


def field_has_type(field: Field, name: Any) -> Written:
    if name not in ("string", "number", "boolean", "array"):
        raise Untranslatable(f"it asks for the type {name}", "use json_schema")
    return {"json_value": {"path": f"type({field.path})", "equals": name}}


def field_has_key(field: Field, key: str) -> Written:
    name = json.dumps(key).replace("`", "\\`")
    return field_holds(f"type({field.path}) == 'object' && contains(keys({field.path}), `{name}`)")
