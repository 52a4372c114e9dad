"""Writing systems, and words in those that put no spaces between them."""

import unicodedata
from functools import cache
from itertools import groupby

# Rough averages. CJK is Chinese and Japanese.
LETTERS_PER_WORD = {"CJK": 1.5, "KHMER": 4, "LAO": 4, "MYANMAR": 4, "THAI": 4, "TIBETAN": 4}


@cache
def script_of(character: str) -> str | None:
    """The first word of a letter's Unicode name, such as LATIN. None for what is not a letter."""
    # Marks count because Indic vowels are marks, which `\w` and `isalpha` leave out.
    if unicodedata.category(character)[0] not in "LM":
        return None
    name = unicodedata.name(character, "UNKNOWN").removeprefix("HALFWIDTH ").split()[0]
    return "CJK" if name.startswith(("HIRAGANA", "KATAKANA", "IDEOGRAPHIC")) else name


def count_words(text: str) -> int:
    """Counts what stands between white space. In scripts without spaces, it goes by the letters."""
    return round(sum(map(_words_in, text.split())))


def _words_in(piece: str) -> float:
    if piece.isascii() or not any(script_of(character) in LETTERS_PER_WORD for character in piece):
        return 1
    words = 0.0
    for script, letters in groupby(piece, script_of):
        if script in LETTERS_PER_WORD:
            words += len(list(letters)) / LETTERS_PER_WORD[script]
        elif any(map(str.isalnum, letters)):
            words += 1
    return max(words, 1)
