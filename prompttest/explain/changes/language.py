"""The language of an answer. Filler words and scripts give a quick guess, and the model settles the rest."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from prompttest.explain.changes import filler, words
from prompttest.explain.changes.cases import Answer, Paired
from prompttest.explain.changes.trait import Check, Shift, Topic, Trait

# Only so much of an answer is read.
MAX_CHARACTERS = 200
MIN_CHARACTERS = 12

# Scripts go by the first word of their letters' Unicode names.
_BY_SCRIPT = {
    "BENGALI": "bn",
    "CJK": "zh",
    "GREEK": "el",
    "HANGUL": "ko",
    "HEBREW": "he",
    "HIRAGANA": "ja",
    "KATAKANA": "ja",
    "TAMIL": "ta",
    "THAI": "th",
}
_NAMES = {
    "ar": "Arabic",
    "bn": "Bengali",
    "ca": "Catalan",
    "cs": "Czech",
    "da": "Danish",
    "de": "German",
    "el": "Greek",
    "en": "English",
    "es": "Spanish",
    "fa": "Persian",
    "fi": "Finnish",
    "fr": "French",
    "he": "Hebrew",
    "hi": "Hindi",
    "id": "Indonesian",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "mr": "Marathi",
    "nl": "Dutch",
    "no": "Norwegian",
    "pl": "Polish",
    "pt": "Portuguese",
    "ru": "Russian",
    "sv": "Swedish",
    "ta": "Tamil",
    "th": "Thai",
    "tr": "Turkish",
    "uk": "Ukrainian",
    "ur": "Urdu",
    "vi": "Vietnamese",
    "zh": "Chinese",
}


@dataclass(frozen=True)
class Language(Trait):
    code: str
    topic = Topic.LANGUAGE

    def value(self, answer: Answer) -> int:
        return _language_of(answer) == self.code

    def predicate(self, shift: Shift) -> str:
        predicate, other = f"use {_NAMES[self.code]}", _NAMES.get(_language_of(shift.lacking) or "")
        if other is None:
            return predicate
        return f"{predicate} instead of {other}" if shift.rose else f"{predicate} ({other} instead)"

    def clues(self, answer: Answer) -> list[str]:
        return ["language", f"in {self.code},", f"not {self.code}"]

    def check(self, shift: Shift) -> Check | None:
        """Only a suite that was all in one language can ask for it in every case."""
        code = _language_of(shift.lacking) if shift.rose else self.code
        matching = sum(_language_of(answer) == code for answer in shift.answers.baseline)
        return {"language": code} if code in _NAMES and matching >= 0.95 * shift.total else None


def can_tell_language(unit: Paired) -> bool:
    """Otherwise an answer that shrank to one word would seem to have left its language."""
    return all(len(answer.prose) >= MIN_CHARACTERS for answer in (*unit.baseline, *unit.candidate))


def languages_of(answer: Answer) -> list[Trait]:
    """Guesses without loading the language model."""
    code = _guess(answer.prose[:MAX_CHARACTERS])
    return [Language(code)] if code else []


def _language_of(answer: Answer) -> str | None:
    start = answer.prose[:MAX_CHARACTERS]
    return _guess(start) or _identify(start)


@lru_cache(maxsize=65_536)
def _identify(text: str) -> str | None:
    from prompttest.checks.language_id import identify

    return identify(text, "en")


@lru_cache(maxsize=65_536)
def _guess(text: str) -> str | None:
    """Gives None unless one language is clearly ahead."""
    tokens = text.split()
    votes = Counter([code for token in tokens for code in _votes(token)])
    if votes["ja"]:
        votes["ja"] += votes.pop("zh", 0)
    (code, most), (_, second) = [*votes.most_common(2), ("", 0), ("", 0)][:2]
    if most >= max(2, 0.12 * len(tokens)) and most >= 1.3 * second:
        return code
    return None


@lru_cache(maxsize=65_536)
def _votes(token: str) -> tuple[str, ...]:
    """Gives the languages that the text between two spaces speaks for, once for each word in it."""
    votes = []
    for word in words.TOKEN.findall(token.lower().replace("’", "'")):
        code = _language_of_script(word[0])
        if code:
            votes.append(code)
        else:
            votes += [code for code, known in filler.BY_LANGUAGE.items() if word in known]
    return tuple(votes)


@lru_cache(maxsize=8_192)
def _language_of_script(letter: str) -> str | None:
    return _BY_SCRIPT.get(unicodedata.name(letter, "").partition(" ")[0])
