"""Compares JSON from an answer with a value that a suite writes, which may hold placeholders."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any, Self

from prompttest.checks.check import FLAG, Variables, option
from prompttest.checks.json_answer import parse_strictly
from prompttest.checks.values import read_template, sole_name
from prompttest.core import placeholders
from prompttest.core.nodes import Fields, Items, Node, Text, as_flag, error_at, show, typed

IGNORE_CASE = option("ignore_case", "Upper and lower case are the same.", FLAG)
IGNORE_FORMATTING = option("ignore_formatting", "Emphasis and final punctuation do not count.", FLAG)
_FULL_AND_HALF_WIDTH = map(chr, range(0xFF01, 0xFFEF))
# Not all of NFKC, which would also take 10² for 102. An em dash is no hyphen, and suites ban it by name.
_TYPOGRAPHIC_VARIANTS = str.maketrans(
    {
        **{form: unicodedata.normalize("NFKC", form) for form in _FULL_AND_HALF_WIDTH},
        **dict.fromkeys("‘’‚‛ʼ", "'"),
        **dict.fromkeys("“”„‟", '"'),
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
        **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2008\u2009\u200a\u202f\u205f\u3000", " "),
        **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
        "…": "...",
    }
)
_BOLD = re.compile(r"\*\*(?P<text>[^*\s][^*\n]*+)\*\*")
# Only marks in pairs, and none inside a word: `A*`, `2*3*4` and `order_id` keep theirs.
_EMPHASIS = (
    re.compile(r"(?<!`)`(?P<text>[^`\n]++)`"),
    _BOLD,
    re.compile(r"(?<![A-Za-z0-9])\*(?P<text>[^*\s][^*\n]*+)(?<!\s)\*(?![A-Za-z0-9])"),
    # Again, for bold text that had italics in it.
    _BOLD,
    re.compile(r"(?<!\w)(_{1,3})(?P<text>[^_\s](?:[^_\n]|(?<=\w)_(?=[^\W_]))*+)\1(?!\w)"),
)
_FINAL_PUNCTUATION = ".,;:!?。、،؟۔।"


def plain_typography(text: str) -> str:
    """Replaces curly quotes, no-break spaces, full-width forms and the like with their plain forms."""
    return text if text.isascii() else text.translate(_TYPOGRAPHIC_VARIANTS)


def is_only_typography(text: str) -> bool:
    """Whether the text is nothing but such variants, as in a check that bans curly quotes."""
    signs = [sign for sign in text if sign != " "]
    return bool(signs) and all(ord(sign) in _TYPOGRAPHIC_VARIANTS and not sign.isalnum() for sign in signs)


def without_emphasis(text: str) -> str:
    for pattern in _EMPHASIS:
        text = pattern.sub(r"\g<text>", text)
    return text


@dataclass(frozen=True)
class Normaliser:
    """Brings both sides of a comparison into one form. That is always Unicode NFC."""

    ignore_case: bool = False
    ignore_formatting: bool = False
    ignore_typography: bool = True

    @classmethod
    def from_options(cls, options: Fields) -> Self:
        return cls(
            ignore_case=as_flag(options.get("ignore_case"), "ignore_case"),
            ignore_formatting=as_flag(options.get("ignore_formatting"), "ignore_formatting"),
        )

    def apply(self, text: str) -> str:
        if self.ignore_typography:
            text = plain_typography(text)
        if self.ignore_formatting:
            text = without_emphasis(text).strip().rstrip(_FINAL_PUNCTUATION).rstrip()
        if self.ignore_case:
            text = unicodedata.normalize("NFD", text).casefold()
        return unicodedata.normalize("NFC", text)


EXACT = Normaliser(ignore_typography=False)


@dataclass(frozen=True)
class FromVariable:
    """What a placeholder stands for. A spreadsheet has no types, so 5521 and "5521" both match it."""

    # Any one of these matches.
    choices: list[Any]


def read_json(node: Node) -> Any:
    """Reads a JSON value that may hold placeholders at any depth."""
    if isinstance(node, Items):
        return [read_json(item) for item in node]
    if isinstance(node, Text):
        return typed(read_template(node, "a value"))
    if list(node.values()) == [""] and typed(node) == dict.fromkeys(node):
        (name,) = node
        raise error_at(node, f"without quotes, {{{name}}} is a mapping", f'write "{{{name}}}"')
    return {str(key): read_json(value) for key, value in node.items()}


def names_in_json(written: Any) -> frozenset[str]:
    if isinstance(written, dict):
        return names_in_json([*written, *written.values()])
    if isinstance(written, list):
        return frozenset().union(*map(names_in_json, written))
    return placeholders.names_in(written) if isinstance(written, str) else frozenset()


def fill_json(written: Any, variables: Variables) -> Any:
    """Puts a `FromVariable` in the place of each text with a placeholder. Raises InputError."""
    if isinstance(written, dict):
        return {
            placeholders.fill(key, variables): fill_json(item, variables) for key, item in written.items()
        }
    if isinstance(written, list):
        return [fill_json(item, variables) for item in written]
    names = names_in_json(written)
    if not names:
        return written
    name = sole_name(written)
    if name:
        value = placeholders.look_up(name, variables)
        if name == "expected" and isinstance(value, list):
            # An answer that is the whole list is right too, as where a model extracts items.
            return FromVariable([*value, value])
        return FromVariable([value])
    if "expected" in names and isinstance(variables.get("expected"), list):
        return FromVariable(
            [placeholders.fill(written, {**variables, "expected": item}) for item in variables["expected"]]
        )
    return FromVariable([placeholders.fill(written, variables)])


def example_of(wanted: Any) -> Any:
    """One plain JSON value that matches, for messages."""
    if isinstance(wanted, FromVariable):
        return wanted.choices[0] if wanted.choices else None
    if isinstance(wanted, dict):
        return {key: example_of(item) for key, item in wanted.items()}
    if isinstance(wanted, list):
        return [example_of(item) for item in wanted]
    return wanted


def matches(found: Any, wanted: Any, normaliser: Normaliser, in_variable: bool = False) -> bool:
    """JSON equality: the order of keys does not count, and true is not 1."""
    if isinstance(wanted, FromVariable):
        return any(_matches_variable(found, choice, normaliser) for choice in wanted.choices)
    if isinstance(found, str) and isinstance(wanted, str):
        return normaliser.apply(found) == normaliser.apply(wanted)
    if isinstance(found, list) and isinstance(wanted, list):
        pairs = zip(found, wanted, strict=False)
        return len(found) == len(wanted) and all(matches(*pair, normaliser, in_variable) for pair in pairs)
    if isinstance(found, dict) and isinstance(wanted, dict):
        if found.keys() != wanted.keys():
            return False
        return all(matches(found[key], wanted[key], normaliser, in_variable) for key in found)
    if in_variable and isinstance(wanted, str) and show(_meaning(wanted)) != wanted:
        # Variables keep 4183.50 and TRUE as text, for the sake of their spelling.
        wanted = _meaning(wanted)
    return isinstance(found, bool) == isinstance(wanted, bool) and bool(found == wanted)


def _matches_variable(found: Any, value: Any, normaliser: Normaliser) -> bool:
    if isinstance(found, str):
        value = show(value)
    elif isinstance(value, str) and isinstance(found, list | dict):
        try:
            value = parse_strictly(value)
        except ValueError:
            return False
    elif isinstance(value, str):
        value = _meaning(value)
    return matches(found, value, normaliser, in_variable=True)


def _meaning(text: str) -> Any:
    return typed(Text(text, plain=True))
