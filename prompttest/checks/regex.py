"""The `regex` and `not_regex` checks. RE2 takes linear time, so no pattern can hang the gate."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

from prompttest.checks import values
from prompttest.checks.check import (
    SCALAR,
    CheckKind,
    Context,
    FixedResult,
    Subject,
    Variables,
    described,
    quoted,
)
from prompttest.checks.json_compare import IGNORE_CASE, Normaliser
from prompttest.core import placeholders
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, Text, as_text, error_at, errors_at
from prompttest.core.text import well_formed

_REMEDIES = {
    r"\(\?<?[=!]": "RE2 has no lookaround; use not_regex or all_of beside a plain pattern",
    r"\\[1-9]": "RE2 has no backreferences; spell the alternatives out",
    r"\\u": r"write \x{e9} for \u00e9",
    r"\\Z": r"write \z for \Z",
}
# Quoted text, \p{L} and \x{e9}, any other escape, and classes. No brace in these starts a placeholder.
_ESCAPE_OR_CLASS = r"\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^{}]*+\}|\\.|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]?"
_PIECE = re.compile(rf"{placeholders.PATH_PLACEHOLDER.pattern}|{_ESCAPE_OR_CLASS}", re.DOTALL)
_DOLLAR_AMOUNT = re.compile(rf"(?P<dollar>\$(?=[\w{{]|\\d|\[0-9))|{_ESCAPE_OR_CLASS}", re.DOTALL)
_JAVASCRIPT_LITERAL = re.compile(r"/((?:\\.|[^/\\])++)/([gimsuy]{0,4})")
_DOUBLED_BACKSLASH = re.compile(r"(?<!\\)\\\\[dsw][*+{]|\A\\\\b.*\\\\b\Z")
_OTHER_LETTER = r"[^\W\x00-\x7f]"
_BOUNDARY_AT_OTHER_LETTER = re.compile(rf"\A\\b(\(\?:)?{_OTHER_LETTER}|{_OTHER_LETTER}\)?\\b\Z")


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str, ignore_case: bool = False) -> Any:
    """Raises InputError for a pattern that RE2 does not take."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.case_sensitive = not ignore_case
    try:
        return re2.compile(unicodedata.normalize("NFC", pattern), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        remedies = (remedy for sign, remedy in _REMEDIES.items() if re.search(sign, pattern))
        remedy = next(remedies, "patterns use RE2's syntax; put \\ before a literal ( [ * + or ?")
        raise input_error(f"bad pattern {quoted(pattern)}: {cause}", remedy) from None


def escaped(text: str) -> str:
    """A pattern that matches just this text."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]|\A/", r"\\\g<0>", text).replace("\n", r"\n")


@dataclass(frozen=True)
class Regex:
    template: str
    ignore_case: bool = False
    # Whether any variable that is a list stands for one of its items. `expected` always does.
    any_list: bool = False

    @classmethod
    def read(cls, node: Node, ignore_case: bool = False, any_list: bool = False) -> Self:
        source = as_text(node, "a pattern")
        _refuse_misspellings(source)
        regex = cls(str(source), ignore_case, any_list)
        with errors_at(node):
            regex.compile(dict.fromkeys(regex.placeholders, "x"))
        return regex

    @cached_property
    def placeholders(self) -> frozenset[str]:
        return frozenset(filter(None, map(placeholders.name_of, _PIECE.finditer(self.template))))

    def fill(self, variables: Variables) -> str:
        """Puts each variable in as literal text. Raises InputError."""
        if not self.placeholders:
            return self.template
        choices = values.text_choices(self.placeholders, variables, self.any_list)

        def replacement(piece: re.Match[str]) -> str:
            name = placeholders.name_of(piece)
            if not name:
                return piece[0]
            texts = list(dict.fromkeys(escaped(choice[name]) for choice in choices))
            is_repeated = re.match(r"[*+?]|\{\d", self.template[piece.end() :])
            if len(texts) == 1 and not is_repeated:
                return texts[0]
            return f"(?:{'|'.join(texts)})"

        return _PIECE.sub(replacement, self.template)

    def compile(self, variables: Variables) -> Any:
        return compile_pattern(self.fill(variables), self.ignore_case)

    def search(self, text: str, variables: Variables) -> Any:
        return self.compile(variables).search(unicodedata.normalize("NFC", well_formed(text)))

    def validate(self, variables: Variables) -> None:
        self.compile(variables)
        pattern = self.fill(variables)
        if _BOUNDARY_AT_OTHER_LETTER.search(pattern):
            raise input_error(
                f"\\b knows only ASCII letters, so {quoted(pattern)} misses the word",
                r"write (?:^|\PL) for \b before a word, and (?:\PL|$) after it",
            )


def _refuse_misspellings(source: Text) -> None:
    """Refuses patterns that are valid, but do not match what they were written for."""
    if not source:
        raise error_at(source, "the pattern is empty", "add it, in single quotes")
    if "\b" in source:
        raise error_at(source, "in double quotes, \\b is a backspace", "put the pattern in single quotes")
    values.refuse_final_line_break(source, r"write |- for | and >- for >; to match one, write \n")
    literal = _JAVASCRIPT_LITERAL.fullmatch(source)
    if literal:
        flags = "".join(flag for flag in "ims" if flag in literal[2])
        edited = f"(?{flags}){literal[1]}" if flags else literal[1]
        remedy = f"write '{edited}'; if the slashes are meant, write '\\{source}'"
        raise error_at(source, f"the slashes of {quoted(source)} would be looked for in the answer", remedy)
    if _DOUBLED_BACKSLASH.search(source):
        edited = source.replace("\\\\", "\\")
        remedy = rf"write '{edited}'; if one is meant, write [\\]"
        raise error_at(source, f"{quoted(source)} looks for a backslash in the answer", remedy)
    if any(piece["dollar"] for piece in _DOLLAR_AMOUNT.finditer(source)):
        raise error_at(source, f"in {quoted(source)}, $ is the end of the answer", r"write \$ for the sign")


@dataclass(frozen=True)
class Matches(CheckKind):
    regex: Regex

    schema = described("An RE2 pattern matches somewhere in the answer.", SCALAR)
    options = IGNORE_CASE
    # Whether a match is a pass.
    wanted: ClassVar[bool] = True

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        ignore_case = Normaliser.from_options(context.options).ignore_case
        return cls(Regex.read(node, ignore_case, any_list=not cls.wanted))

    def failure(self, subject: Subject) -> str | None:
        searches = (
            self.regex.search(text, subject.variables) for text in subject.texts_to_search(self.wanted)
        )
        match = next(filter(None, searches), None)
        if bool(match) == self.wanted:
            return None
        pattern = quoted(self.regex.fill(subject.variables))
        return f"{quoted(match.group())} matches {pattern}" if match else f"does not match {pattern}"

    def normalised_label(self, label: str) -> str:
        return label.lower() if self.regex.ignore_case else label

    def validate(self, variables: Variables) -> None:
        self.regex.validate(variables)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        pattern = self.regex.compile(variables)
        choices = values.text_choices(self.placeholders, variables, self.regex.any_list)
        if not choices:
            return values.empty_variable(self.placeholders, passes=not self.wanted)
        empty = {name for choice in choices for name, text in choice.items() if values.is_empty(text)}
        if empty and (pattern.search("a a") or pattern.search("")):
            return values.empty_variable(empty, passes=self.wanted)
        if _matches_everything(pattern):
            return FixedResult(
                self.wanted,
                f"{quoted(self.regex.template)} also matches nothing at all, which every answer has",
                "write + for *, remove a stray |, or put the pattern between ^ and $",
            )
        return None

    @property
    def placeholders(self) -> frozenset[str]:
        return self.regex.placeholders


class DoesNotMatch(Matches):
    schema = described("An RE2 pattern matches nowhere in the answer.", SCALAR)
    wanted = False


def _matches_everything(pattern: Any) -> bool:
    """Whether it matches an empty span at the start or the end, whichever character stands beside it."""
    neighbours = ("a", ".", "\n")
    at_start = all(pattern.fullmatch(text, 0, 0) for text in neighbours)
    at_end = all(pattern.fullmatch(text, 1, 1) for text in neighbours)
    return at_start or at_end


KINDS = {"regex": Matches, "not_regex": DoesNotMatch}
