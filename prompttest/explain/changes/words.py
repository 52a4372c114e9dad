"""Splits text into words, with or without spaces between them."""

import re
from functools import lru_cache
from itertools import pairwise

from prompttest.explain.changes import filler

_IDEOGRAPHS = "\u3005\u3041-\u30fa\u30fc\u3400-\u9fff"
# Thai, Lao, Myanmar and Khmer.
_UNSPACED_ALPHABETS = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3"
_UNSPACED = _IDEOGRAPHS + _UNSPACED_ALPHABETS
# \w leaves out the vowel marks of Hebrew, Arabic and the Indic scripts.
_MARKS = "\u0300-\u036f\u05b0-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u200c"
_LETTER = rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])"
_LETTERS = rf"(?:[^\W{_UNSPACED}]++|[{_MARKS}]++)++"
_WORD = rf"{_LETTERS}(?:['’-]{_LETTERS})*+"

LETTER = re.compile(_LETTER)
UNSPACED = re.compile(f"[{_UNSPACED}]")
# A word, or one character of a script without spaces.
TOKEN = re.compile(rf"{_WORD}|[{_UNSPACED}]")
_WORD_OR_BREAK = re.compile(rf"{_WORD}|[^\w ]|[{_UNSPACED}]+")
_IDEOGRAPH_RUN = re.compile(f"[{_IDEOGRAPHS}]{{2,}}")
_ALPHABET_RUN = re.compile(f"[{_UNSPACED_ALPHABETS}]{{5,}}")
_THAI_FILLER = re.compile("|".join(filler.THAI))
SENTENCE_END = re.compile(r"[.!?]\s+|[\n。！？।؟]\s*")


def terms_in(text: str) -> set[str]:
    """Gives a lower-case text's words and pairs of words, without the filler.

    Where no spaces show the words, two ideographs or five letters in a row stand in for one.
    """
    tokens = _WORD_OR_BREAK.findall(text)
    content = {token for token in set(tokens) if _has_meaning(token)}
    # "30 days" and "not eligible" say something of their own, and "the parcel" does not.
    paired = content | {token for token in set(tokens) if token.isdigit() or token in filler.NEGATIONS}
    terms = content | {
        f"{first} {second}"
        for first, second in pairwise(tokens)
        if first in paired and second in paired and (first in content or second in content)
    }
    if not text.isascii():
        for run in _IDEOGRAPH_RUN.findall(text):
            terms.update(filter(_ideographs_have_meaning, _slices(run, 2)))
        for run in _ALPHABET_RUN.findall(_THAI_FILLER.sub(" ", text)):
            terms.update(_slices(run, 5))
    return terms


def position_of(phrase: str, text: str) -> int:
    """Finds where the phrase first stands as whole words, or gives -1."""
    start = text.find(phrase)
    while start >= 0:
        if not _splits_word(text, start) and not _splits_word(text, start + len(phrase)):
            break
        start = text.find(phrase, start + 1)
    return start


def _splits_word(text: str, position: int) -> bool:
    return bool(position and LETTER.match(text, position - 1) and LETTER.match(text, position))


def _slices(run: str, length: int) -> set[str]:
    return {run[start : start + length] for start in range(len(run) - length + 1)}


@lru_cache(maxsize=65_536)
def _has_meaning(token: str) -> bool:
    return bool(LETTER.match(token)) and not filler.is_filler(token)


@lru_cache(maxsize=65_536)
def _ideographs_have_meaning(pair: str) -> bool:
    is_hiragana = all("\u3041" <= character <= "\u309f" for character in pair)
    return not is_hiragana and filler.CHARACTERS.isdisjoint(pair)
