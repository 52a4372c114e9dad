"""Words and phrases that came or went, and short answers as a whole."""

import re
from collections import Counter
from dataclasses import dataclass

from prompttest.explain.changes import words
from prompttest.explain.changes.cases import Answer
from prompttest.explain.changes.filler import is_filler
from prompttest.explain.changes.trait import MAX_QUOTED_CHARACTERS, Check, Shift, Topic, Trait, quote

MAX_LABEL_CHARACTERS = 30
# A phrase takes in the next word if this share of the answers that hold its first word go on like that.
MIN_SUPPORT = 0.85

_NEXT = re.compile(rf" ?(?:{words.TOKEN.pattern})")
_NOT_A_LETTER = r"[^\pL\pM\pN_]"


@dataclass(frozen=True)
class Phrase(Trait):
    # In lower case.
    text: str
    # As an answer writes it.
    spelling: str = ""
    topic = Topic.PHRASE

    @property
    def name(self) -> str:
        return quote(self.spelling or self.text)

    def value(self, answer: Answer) -> int:
        return self.position(answer) >= 0

    def position(self, answer: Answer) -> int:
        # A script without capitals spares us lowering every answer.
        has_case = self.text != self.text.upper()
        return words.position_of(self.text, answer.lowered if has_case else answer.prose)

    def predicate(self, shift: Shift) -> str:
        return f"say {self.name}"

    def clues(self, answer: Answer) -> list[str]:
        return sorted(words.terms_in(self.text))

    def check(self, shift: Shift) -> Check | None:
        if not shift.breaks_habit:
            return None
        # A check reads the text as it is: inside longer words, and with JSON's keys and escapes.
        text = self.spelling.lower()
        if sum(text in answer.text.lower() for answer in shift.answers.baseline) == shift.baseline:
            return {"not_contains" if shift.rose else "contains": self.spelling, "ignore_case": True}
        if shift.having.json is not None or words.UNSPACED.search(text):
            return None
        pattern = f"(^|{_NOT_A_LETTER}){self.spelling}($|{_NOT_A_LETTER})"
        return {"not_regex" if shift.rose else "regex": pattern, "ignore_case": True}

    def grown(self, answers: list[Answer]) -> "Phrase":
        """Extends it to the whole phrase that these answers, which all hold it, have in common."""
        text, needed = self.text, MIN_SUPPORT * len(answers)
        for forwards in (True, False):
            text = _extended(text, [answer.lowered for answer in answers], needed, forwards)
        spellings: Counter[str] = Counter()
        for answer in answers:
            start = words.position_of(text, answer.lowered)
            if start >= 0:
                spellings[answer.prose[start : start + len(text)]] += 1
        return Phrase(text, max(spellings, key=spellings.__getitem__))


@dataclass(frozen=True)
class Label(Trait):
    """An answer so short that it is one choice among few."""

    text: str
    topic = Topic.LABEL

    def value(self, answer: Answer) -> int:
        return answer.text.strip() == self.text

    def position(self, answer: Answer) -> int:
        return 0 if self.value(answer) else -1

    def predicate(self, shift: Shift) -> str:
        return f"say just {quote(self.text)}"

    def clues(self, answer: Answer) -> list[str]:
        return [self.text, "expected"]


def labels_of(answer: Answer) -> list[Trait]:
    text = answer.text.strip()
    if 0 < len(text) <= MAX_LABEL_CHARACTERS and answer.json is None and _is_few_words(text):
        return [Label(text)]
    return []


def _is_few_words(text: str) -> bool:
    return len(text.split()) <= 3 and len(words.UNSPACED.findall(text)) <= 6


def _extended(phrase: str, texts: list[str], needed: float, forwards: bool) -> str:
    """Adds words on one side. Filler stays at that end only where it closes or opens the clause."""
    trimmed = phrase
    while True:
        neighbours = Counter(_neighbour(phrase, text, forwards) for text in texts)
        del neighbours[None]
        neighbour, count = neighbours.most_common(1)[0]
        if neighbour is None or count < needed or len(phrase + neighbour) > MAX_QUOTED_CHARACTERS:
            return trimmed
        if not neighbour:
            return phrase
        phrase = phrase + neighbour if forwards else neighbour + phrase
        if words.UNSPACED.search(neighbour) or not is_filler(neighbour.strip()):
            trimmed = phrase


def _neighbour(phrase: str, text: str, forwards: bool) -> str | None:
    """Gives the word beside the phrase with its space, "" at a clause's end, or None without the phrase."""
    start = words.position_of(phrase, text)
    if start < 0:
        return None
    if forwards:
        match = _NEXT.match(text, start + len(phrase))
        return match[0] if match else ""
    # Words are built alike from either end, so the same pattern reads backwards.
    match = _NEXT.match(text[max(0, start - MAX_QUOTED_CHARACTERS) : start][::-1])
    return match[0][::-1] if match else ""
