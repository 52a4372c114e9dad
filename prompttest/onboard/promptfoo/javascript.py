"""Translates a JavaScript assertion into checks, where they give the same result on every answer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prompttest.onboard.checks import grouped, negated
from prompttest.onboard.new_suite import Untranslatable, Written
from prompttest.onboard.promptfoo import js_values as values
from prompttest.onboard.promptfoo.js_regex import regex_check
from prompttest.onboard.promptfoo.js_syntax import Syntax, parse
from prompttest.onboard.promptfoo.js_values import (
    Condition,
    Field,
    Length,
    Match,
    Output,
    Pattern,
    Pieces,
    TypeOf,
)

MAX_STEPS = 5_000
_TEXT_METHODS = {"includes": "contains", "startsWith": "starts_with", "endsWith": "ends_with"}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_CASES = {"toLowerCase": "lower", "toUpperCase": "upper"}


def _unknown(what: str) -> Untranslatable:
    return Untranslatable(f"no check means the same as {what}")


class _Translator:
    def __init__(self, variables: Mapping[str, Any], is_parsed: bool) -> None:
        self.names: dict[str, Any] = {"true": True, "false": False, "null": None}
        self.names |= {"output": Field() if is_parsed else Output(), "context": {"vars": dict(variables)}}
        # Where JavaScript would throw, the assertion fails. These checks fail on the same answers.
        self.guards: list[Written] = ["valid_json"] if is_parsed else []
        self.caveats: list[str] = []
        self._may_be_skipped = False
        self._steps = 0

    def _guard(self, check: Written) -> None:
        if check not in self.guards:
            if self._may_be_skipped:
                raise Untranslatable("it can throw on one branch only")
            self.guards.append(check)

    def condition(self, syntax: Syntax, must_hold: bool = False) -> Written:
        """`must_hold` means that the assertion fails whether this is false or throws."""
        if syntax.kind in ("&&", "||"):
            is_needed = must_hold and syntax.kind == "&&"
            left, before = self.condition(syntax.parts[0], is_needed), self._may_be_skipped
            self._may_be_skipped = before or not is_needed
            right = self.condition(syntax.parts[1], is_needed)
            self._may_be_skipped = before
            return grouped("all_of" if syntax.kind == "&&" else "any_of", [left, right])
        if not isinstance(value := self.value(syntax), Condition):
            raise Untranslatable("it gives a score or a value, not true or false")
        return value.check

    def value(self, syntax: Syntax) -> Any:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Untranslatable("it has too many parts")
        match syntax.kind, syntax.parts:
            case "literal", (literal,):
                return literal
            case "regex", (source, flags):
                return Pattern(source, flags)
            case "name", (name,):
                if name not in self.names:
                    raise _unknown(name)
                if isinstance(known := self.names[name], Condition):
                    # A constant that is used twice is written out twice.
                    self._steps += len(str(known.check)) // 10
                return known
            case "list", items:
                return [self.value(item) for item in items]
            case "&&" | "||", _:
                return Condition(self.condition(syntax))
            case "!", (inner,):
                if not isinstance(operand := self.value(inner), Condition | Match):
                    raise _unknown("! on this value")
                return Condition(negated(operand.check))
            case "typeof", (inner,) if isinstance(field := self.value(inner), Field):
                return TypeOf(field)
            case "member", (owner, key):
                return self._member(self.value(owner), self.value(key))
            case "call", (Syntax("member", (owner, Syntax("literal", (str(method),)))), *arguments):
                return self._call(owner, method, arguments)
            case operator, (left, right) if operator not in ("call", "arrow"):
                return Condition(self._comparison(self.value(left), operator, self.value(right)))
        raise _unknown("this use of a function or an operator")

    def _member(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, Output | Pieces) and key == "length":
            return Length(owner)
        if isinstance(owner, dict) and isinstance(key, str) and key in owner:
            return owner[key]
        if (
            isinstance(owner, Field)
            and key != "length"
            and (type(key) is str or (type(key) is int and key >= 0))
        ):
            self._guard({"json_value": {"path": owner.path}})
            return Field((*owner.steps, key))
        raise _unknown(f".{key} on this value" if isinstance(key, str) else "this index")

    def _call(self, written: Syntax, method: str, arguments: list[Syntax]) -> Any:
        owner = written.parts[0] if written.kind == "name" and written.parts[0] in ("JSON", "Array") else None
        if owner is None and method in ("every", "some") and [each.kind for each in arguments] == ["arrow"]:
            return Condition(self._over(self.value(written), method, *arguments[0].parts))
        is_global, owner = owner is not None, owner or self.value(written)
        match owner, method, [self.value(argument) for argument in arguments]:
            case "JSON", "parse", [Output(case=None)] if is_global:
                self._guard("valid_json")
                return Field()
            case "Array", "isArray", [Field() as field] if is_global:
                return Condition(values.field_has_type(field, "array"))
            case Output(), "trim", []:
                return replace(owner, trimmed=True)
            case Output(), "toLowerCase" | "toUpperCase", []:
                return replace(owner, case=_CASES[method])
            case str(), "toLowerCase" | "toUpperCase", []:
                return getattr(owner, _CASES[method])()
            case Output(), "includes" | "startsWith" | "endsWith", [str(text)]:
                return Condition(values.output_test(owner, _TEXT_METHODS[method], text))
            case Output(), "split", [str() | Pattern() as separator]:
                return Pieces(owner, separator)
            # With g, a pattern that is kept in a constant remembers where it last matched.
            case Pattern(source, flags), "test", [Output(False, None)] if (
                "g" not in flags or written.kind == "regex"
            ):
                return Condition(regex_check(source, flags))
            case Output(False, None), "match", [Pattern(source, flags)]:
                return Match(regex_check(source, flags))
            case list(), "includes", [Field() | Output() as found]:
                return Condition(grouped("any_of", [self._comparison(found, "===", item) for item in owner]))
            case Field(), "hasOwnProperty", [str(key)]:
                self._guard({"json_value": {"path": owner.path}})
                return Condition(values.field_has_key(owner, key))
        raise _unknown(f".{method}() on this value")

    def _over(self, items: Any, method: str, parameter: str, body: Syntax) -> Written:
        if not isinstance(items, list):
            raise _unknown(f".{method}() on a list in the answer")
        names, before, checks = self.names, self._may_be_skipped, []
        for item in items:
            self.names = {**names, parameter: item}
            checks.append(self.condition(body))
            self._may_be_skipped = True
        self.names, self._may_be_skipped = names, before
        return grouped("all_of" if method == "every" else "any_of", checks)

    def _comparison(self, left: Any, operator: str, right: Any) -> Written:
        if operator in ("!==", "!="):
            return negated(self._comparison(left, "=" + operator[1:], right))
        if isinstance(right, Output | Length | Field | TypeOf) and operator != "in":
            left, operator, right = right, _MIRRORED.get(operator, operator), left
        match left, operator, right:
            case Output(), "===" | "==", str():
                return values.output_test(left, "equals_exactly", right)
            case Match(check), "===" | "==", None:
                return negated(check)
            case Length(), _, int() | float() if operator != "in":
                if left.of == Output() and right > 1:
                    self.caveats.append(
                        "the length now counts an emoji as one character, where JavaScript counted two"
                    )
                return values.length_test(left, operator, right)
            case Field(), "===", str() | int() | float() | None:
                return values.field_equals(left, right)
            case Field(), "<" | "<=" | ">" | ">=", int() | float() if not isinstance(right, bool):
                close = f"{{json_value: {{path: '{left.path} {operator} `{right}`', equals: true}}}}"
                raise Untranslatable(
                    f"{operator} also takes text, true and null for numbers", f"for numbers only, add {close}"
                )
            case TypeOf(field), "===" | "==", str() if right != "array":
                return values.field_has_type(field, right)
            case str(), "in", Field():
                self._guard(values.field_holds(f"contains(['object', 'array'], type({right.path}))"))
                return values.field_has_key(right, left)
        raise _unknown(f"{operator} on these values")


def _fails_on_null(check: Any) -> bool:
    """Then no guard is needed against the answer `null`, whose fields JavaScript cannot read."""
    if "all_of" in check or "any_of" in check:
        return (any if "all_of" in check else all)(map(_fails_on_null, next(iter(check.values()))))
    return "json_value" in check


def translate_javascript(
    code: str, variables: Mapping[str, Any], is_parsed: bool, is_negated: bool
) -> tuple[Written, list[str]]:
    """The check, and the ways in which it differs. `is_parsed` means that `output` is the parsed answer."""
    translator = _Translator(variables, is_parsed)
    try:
        constants, result = parse(code)
        for name, syntax in constants:
            translator.names[name] = translator.value(syntax)
        check = translator.condition(Syntax("!", (result,)) if is_negated else result, must_hold=True)
    except RecursionError:
        raise Untranslatable("it is nested too deeply") from None
    guards = translator.guards
    if guards[1:] == [{"json_value": {"path": "@"}}] and _fails_on_null(check):
        guards = guards[:1]
    return grouped("all_of", [*guards, check]), translator.caveats
