"""Which differences between two texts do not count."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Self

from prompttest.checks.check import FLAG, option
from prompttest.core.nodes import Fields, as_flag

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
