"""Parses the little JavaScript that assertions are commonly written in. Nothing is ever run."""

import re
from dataclasses import dataclass
from typing import Any

from prompttest.core.text import clip, well_formed
from prompttest.onboard.new_suite import Untranslatable

MAX_CHARACTERS = 10_000
_SKIPPED = re.compile(r"(?:\s+|//.*|/\*(?s:.*?)\*/)*+")
_WORD = re.compile(r"[A-Za-z_$][\w$]*")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?![\w.])")
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|`(?:[^`\\$]|\\.|\$(?!\{))*+`""")
_REGEX = re.compile(r"/((?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++)/([a-z]*)")
_ARROW = re.compile(r"(?:\(\s*([A-Za-z_$][\w$]*)\s*\)|([A-Za-z_$][\w$]*))\s*=>")
_DECLARATION = re.compile(r"(?:const|let|var)\s+([A-Za-z_$][\w$]*)\s*=")
# Loosest first.
_OPERATORS = [re.compile(signs) for signs in (r"\|\|", "&&", "[=!]==?", r"[<>]=?|in\b")]
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "v": "\v", "b": "\b"}


@dataclass(frozen=True)
class Syntax:
    """`kind` is an operator, or literal, regex, name, list, member, call or arrow."""

    kind: str
    parts: tuple[Any, ...]


def _unescaped(match: re.Match[str]) -> str:
    if digits := match[1] or match[2] or match[3]:
        return chr(min(int(digits, 16), 0x10FFFF))
    if match[4] in "0123456789ux":
        raise Untranslatable(f"it has the escape {match[0]}")
    return _ESCAPES.get(match[4], match[4])


class _Parser:
    def __init__(self, code: str) -> None:
        self._code, self._position = code, 0

    def take(self, pattern: re.Pattern[str] | str) -> re.Match[str] | None:
        skipped = _SKIPPED.match(self._code, self._position)
        match = re.compile(pattern).match(self._code, skipped.end() if skipped else self._position)
        if match:
            self._position = match.end()
        return match

    def expect(self, pattern: re.Pattern[str] | str) -> re.Match[str]:
        if not (match := self.take(pattern)):
            rest = " ".join(self._code[self._position :].split())
            raise Untranslatable(
                f'it cannot be translated from "{clip(rest, 30)}" on' if rest else "it ends early"
            )
        return match

    def expression(self, level: int = 0) -> Syntax:
        if level == len(_OPERATORS):
            return self._unary()
        left = self.expression(level + 1)
        while operator := self.take(_OPERATORS[level]):
            left = Syntax(operator[0], (left, self.expression(level + 1)))
        return left

    def _unary(self) -> Syntax:
        if operator := self.take(r"!|typeof\b"):
            return Syntax(operator[0], (self._unary(),))
        value = self._primary()
        while sign := self.take(r"[.\[(]"):
            if sign[0] == ".":
                value = Syntax("member", (value, Syntax("literal", (self.expect(_WORD)[0],))))
            elif sign[0] == "[":
                value = Syntax("member", (value, self.expression()))
                self.expect(r"\]")
            else:
                value = Syntax("call", (value, *self._list(r"\)")))
        return value

    def _list(self, closing: str) -> list[Syntax]:
        items = []
        while not self.take(closing):
            items.append(self.expression())
            self.expect(f",|(?={closing})")
        return items

    def _primary(self) -> Syntax:
        if match := self.take(_ARROW):
            return Syntax("arrow", (match[1] or match[2], self.expression()))
        if match := self.take(_STRING):
            escape = r"\\(?:u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,6})\}|x([0-9a-fA-F]{2})|(.))"
            return Syntax("literal", (well_formed(re.sub(escape, _unescaped, match[0][1:-1])),))
        if match := self.take(_NUMBER):
            return Syntax("literal", (float(match[0]) if "." in match[0] else int(match[0]),))
        if match := self.take(_REGEX):
            return Syntax("regex", (match[1], match[2]))
        if self.take(r"\["):
            return Syntax("list", tuple(self._list(r"\]")))
        if self.take(r"\("):
            inner = self.expression()
            self.expect(r"\)")
            return inner
        return Syntax("name", (self.expect(_WORD)[0],))


def parse(code: str) -> tuple[list[tuple[str, Syntax]], Syntax]:
    """The constants that it declares, and what it returns."""
    if len(code) > MAX_CHARACTERS:
        raise Untranslatable("it is a long program")
    parser, constants = _Parser(code), []
    while declaration := parser.take(_DECLARATION):
        constants.append((declaration[1], parser.expression()))
        parser.take(";")
    if "\n" in code.rstrip():
        # A line break after `return` ends the statement.
        if not parser.take(r"return\b(?![ \t]*(?:\n|//))"):
            raise Untranslatable("it is more than constants and a return")
    elif parser.take(r"return\b"):
        raise Untranslatable("promptfoo itself cannot run one line that has a return", "remove the return")
    result = parser.expression()
    parser.take(";")
    parser.expect(r"\Z")
    return constants, result
