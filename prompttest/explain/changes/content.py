"""Traits of what an answer says: phrases, labels, its language, and values that it repeats from its case."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from prompttest.checks.language_id import identify
from prompttest.core import placeholders
from prompttest.explain.changes import words
from prompttest.explain.changes.answers import ComparedAnswer, Paired, lower
from prompttest.explain.changes.traits import (
    EMAIL_ADDRESS,
    MAX_QUOTED_CHARACTERS,
    Shift,
    SuggestedCheck,
    Topic,
    Trait,
    matches,
    quote,
)
from prompttest.explain.changes.words import is_stop_word
from prompttest.gate.result import CaseResult

MAX_LABEL_CHARACTERS = 30
# A phrase takes in the next word if this share of the answers that hold its first word go on like that.
MIN_SUPPORT = 0.85

_NEXT = re.compile(rf" ?(?:{words.TOKEN.pattern})")
_NOT_A_LETTER = r"[^\pL\pM\pN_]"

# How much of an answer its language is read from.
MAX_LANGUAGE_CHARACTERS = 200
MIN_LANGUAGE_CHARACTERS = 12
MAX_SENTENCES = 6
# Two answers that share more of their words are in one language.
MAX_SHARED_WORDS = 0.2

LANGUAGE_NAMES = {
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

MAX_VALUE_CHARACTERS = 200
# Of each message and variable, when looking for identifiers.
MAX_READ_CHARACTERS = 2_000

_PART = re.compile(r"[A-Za-z]+|\d+|.")
_CANDIDATE = re.compile(r"[A-Za-z\d]++(?:[-_/.@][A-Za-z\d]++)*+")
_SIGN_OF_IDENTIFIER = re.compile(r"@|\d.*\d.*\d|[A-Z].*\d.*\d")
_WORD_BEFORE = re.compile(rf"({words.TOKEN.pattern}) #?$")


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

    def value(self, answer: ComparedAnswer) -> int:
        return self.position(answer) >= 0

    def position(self, answer: ComparedAnswer) -> int:
        # A script without capitals spares us lowering every answer.
        has_case = self.text != self.text.upper()
        return words.position_of(self.text, answer.lowered if has_case else answer.prose)

    def predicate(self, shift: Shift) -> str:
        return f"say {self.name}"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return sorted(words.terms_in(self.text))

    def check(self, shift: Shift) -> SuggestedCheck | None:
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

    def grown(self, answers: list[ComparedAnswer]) -> "Phrase":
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
class GivesLabel(Trait):
    """An answer so short that it is one choice among few."""

    text: str
    topic = Topic.LABEL

    def value(self, answer: ComparedAnswer) -> int:
        return answer.text.strip() == self.text

    def position(self, answer: ComparedAnswer) -> int:
        return 0 if self.value(answer) else -1

    def predicate(self, shift: Shift) -> str:
        return f"say just {quote(self.text)}"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return [self.text, "expected"]


def labels_of(answer: ComparedAnswer) -> list[Trait]:
    text = answer.text.strip()
    if 0 < len(text) <= MAX_LABEL_CHARACTERS and answer.json is None and _is_few_words(text):
        return [GivesLabel(text)]
    return []


def _is_few_words(text: str) -> bool:
    return len(text.split()) <= 3 and len(words.UNSPACED.findall(text)) <= 6


def _extended(phrase: str, texts: list[str], needed: float, forwards: bool) -> str:
    """Adds words on one side. A stop word stays at that end only where it closes or opens the clause."""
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
        if words.UNSPACED.search(neighbour) or not is_stop_word(neighbour.strip()):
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


@dataclass(frozen=True)
class Language(Trait):
    code: str
    topic = Topic.LANGUAGE

    def value(self, answer: ComparedAnswer) -> int:
        return _language_of(answer) == self.code

    def predicate(self, shift: Shift) -> str:
        predicate, other = (
            f"use {LANGUAGE_NAMES[self.code]}",
            LANGUAGE_NAMES.get(_language_of(shift.lacking)),
        )
        if other is None:
            return predicate
        return f"{predicate} instead of {other}" if shift.rose else f"{predicate} ({other} instead)"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return ["language", f"in {self.code},", f"not {self.code}"]

    def check(self, shift: Shift) -> SuggestedCheck | None:
        """Asks for a language only where all inputs are in it too: else an answer in another may be right."""
        code = _language_of(shift.lacking) if shift.rose else self.code
        texts = [answer.prose for answer in shift.answers.baseline]
        texts += [turn["content"] for each in shift.answers.cases for turn in each.case.turns]
        if code in LANGUAGE_NAMES and all(_identify(text, code) in (code, "") for text in texts):
            return {"language": code}
        return None


def differs_in_language(unit: Paired) -> bool:
    """Whether one language took another's place in some run. It treats both versions alike."""
    # Otherwise an answer that shrank to one word would seem to have left its language.
    if any(len(answer.prose) < MIN_LANGUAGE_CHARACTERS for answer in (*unit.baseline, *unit.candidate)):
        return False
    # The language model is slow to load, so it is not asked about answers with many words in common.
    before, after = (list(map(_vocabulary, answers)) for answers in (unit.baseline, unit.candidate))
    if not _has_stranger(before, after) and not _has_stranger(after, before):
        return False
    return any(map(_share_no_language, unit.baseline, unit.candidate))


def _share_no_language(one: ComparedAnswer, other: ComparedAnswer) -> bool:
    """Goes by the sentences that differ, so that one added sentence in another language does not count."""
    ones, others = (set(words.SENTENCE_END.split(each.prose)[:MAX_SENTENCES]) for each in (one, other))
    first = {_identify(text[:MAX_LANGUAGE_CHARACTERS], "en") for text in ones - others} - {""}
    second = {_identify(text[:MAX_LANGUAGE_CHARACTERS], "en") for text in others - ones} - {""}
    return bool(first and second) and first.isdisjoint(second)


def _vocabulary(answer: ComparedAnswer) -> set[str]:
    return set(words.TOKEN.findall(answer.lowered[:MAX_LANGUAGE_CHARACTERS]))


def _has_stranger(own: list[set[str]], others: list[set[str]]) -> bool:
    """Whether one of these answers has hardly a word in common with the other version's."""
    known = set().union(*others)
    return any(len(each & known) < MAX_SHARED_WORDS * min(len(each), len(known)) for each in own)


def languages_of(answer: ComparedAnswer) -> list[Trait]:
    code = _language_of(answer)
    return [Language(code)] if code in LANGUAGE_NAMES else []


def _language_of(answer: ComparedAnswer) -> str:
    return _identify(answer.prose[:MAX_LANGUAGE_CHARACTERS], "en")


@lru_cache(maxsize=65_536)
def _identify(text: str, expected: str) -> str:
    return identify(text, expected) or ""


@dataclass(frozen=True)
class Variable(Trait):
    variable: str
    topic = Topic.REPEATED_VALUE

    def applies_to(self, answer: ComparedAnswer) -> bool:
        return bool(self._wanted(answer.case))

    def value(self, answer: ComparedAnswer) -> int:
        return self.position(answer) >= 0 or self._is_in_json(answer)

    def position(self, answer: ComparedAnswer) -> int:
        wanted = self._wanted(answer.case)
        return answer.lowered.find(wanted) if wanted else -1

    def predicate(self, shift: Shift) -> str:
        example = quote(str(shift.having.case.variables[self.variable]))
        if self.variable == "input":
            return f"repeat the input, such as {example}"
        return f"repeat the variable {quote(self.variable)}, such as {example}"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return [str(answer.case.variables[self.variable]), f"{{{self.variable}}}"]

    def check(self, shift: Shift) -> SuggestedCheck | None:
        template = f"{{{self.variable}}}"
        values = [self._wanted(each.case) for each in shift.answers.cases]
        if not all(values):
            return None
        # A held-out case may lack the variable, and the suite would not load. JSON may escape the value.
        is_safe = not shift.answers.has_held_out and "\\" not in shift.having.text
        if is_safe and placeholders.names_in(template) == {self.variable}:
            required = {"contains": template, "ignore_case": True}
            return shift.guard(required, {"not_contains": template, "ignore_case": True})
        return _pattern_check(
            [str(each.case.variables[self.variable]) for each in shift.answers.cases], shift
        )

    def _wanted(self, case: CaseResult) -> str:
        """Gives the value in lower case, or "" where an answer could hold it by chance, or hardly at all."""
        value = case.variables.get(self.variable)
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            return ""
        text = unicodedata.normalize("NFC", str(value))
        shortest = 3 if text.isascii() and not text.isdigit() else 2
        return lower(text) if shortest <= len(text) <= MAX_VALUE_CHARACTERS else ""

    def _is_in_json(self, answer: ComparedAnswer) -> bool:
        """A number in JSON is no part of the prose."""
        wanted = self._wanted(answer.case)
        return answer.json is not None and wanted[-1:].isdigit() and wanted in answer.text


@dataclass(frozen=True)
class Identifier(Trait):
    """A number, code or address of one form, in the input or in a variable."""

    # Such as "a-9" for A-52037.
    form: str
    topic = Topic.REPEATED_VALUE

    def applies_to(self, answer: ComparedAnswer) -> bool:
        return bool(self._wanted(answer.case))

    def value(self, answer: ComparedAnswer) -> int:
        return bool(self._repeated(answer))

    def position(self, answer: ComparedAnswer) -> int:
        repeated = self._repeated(answer)
        return answer.prose.find(repeated) if repeated else -1

    def predicate(self, shift: Shift) -> str:
        value = self._repeated(shift.having)
        noun = "email address" if self.form == "@" else "number"
        if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            noun = "date"
        return f"repeat the {noun} from the input, such as {quote(self.introduced_by(shift.having) + value)}"

    def introduced_by(self, answer: ComparedAnswer) -> str:
        """Gives the word before the repeated value in the input, as in "order #", or else nothing."""
        value = self._repeated(answer)
        for text in _texts(answer.case):
            before = _WORD_BEFORE.search(text.partition(value)[0][-40:]) if value in text else None
            if before and not is_stop_word(before[1].lower()):
                return before[0]
        return ""

    def clues(self, answer: ComparedAnswer) -> list[str]:
        # A score is named for the number, and a check in code reads it from the input.
        return [*self._wanted(answer.case), self.introduced_by(answer).rstrip(" #"), "vars.input"]

    def check(self, shift: Shift) -> SuggestedCheck | None:
        values = [self._wanted(each.case) for each in shift.answers.cases]
        if not all(values):
            return None
        return _pattern_check([value for own in values for value in own], shift)

    def _wanted(self, case: CaseResult) -> list[str]:
        return [value for text in _texts(case) for value in _identifiers(text).get(self.form, ())]

    def _repeated(self, answer: ComparedAnswer) -> str:
        return next((value for value in self._wanted(answer.case) if value in answer.text), "")


def repeated_values_of(answer: ComparedAnswer) -> list[Trait]:
    case = answer.case
    traits: list[Trait] = [Variable(name) for name in case.variables if name != "expected"]
    traits += {Identifier(form) for text in _texts(case) for form in _identifiers(text)}
    return [trait for trait in traits if trait.value(answer)]


def _texts(case: CaseResult) -> list[str]:
    texts = [turn.get("content") for turn in case.turns]
    texts += [value for name, value in case.variables.items() if name not in ("input", "expected")]
    return [str(text)[:MAX_READ_CHARACTERS] for text in texts if text]


@lru_cache(maxsize=65_536)
def _identifiers(text: str) -> dict[str, list[str]]:
    """Finds a text's identifiers, by their form."""
    found = defaultdict(list)
    for value in dict.fromkeys(_CANDIDATE.findall(text)):
        if len(value) <= 60 and not value.isalpha() and _SIGN_OF_IDENTIFIER.search(value):
            found[_form(value)].append(value)
    return dict(found)


def _form(value: str) -> str:
    if "@" in value:
        return "@"
    form = re.sub(r"\d+", "9", re.sub("[A-Za-z]+", "a", value))
    # Letters and digits in any order are one kind of code.
    return re.sub("a9a[a9]*|9a9[a9]*", "x", form)


def _pattern_check(values: list[str], shift: Shift) -> SuggestedCheck | None:
    """Offers a pattern for all these values, unless it also matches what else the answers hold."""
    pattern = _pattern_for(set(values))
    if not pattern or not shift.breaks_habit:
        return None
    before = sum(matches(pattern, answer) for answer in shift.answers.baseline)
    if shift.rose:
        return {"not_regex": pattern} if before == shift.baseline else None
    after = sum(matches(pattern, answer) for answer in shift.answers.candidate)
    is_telling = before >= shift.baseline and before - after >= (shift.baseline - shift.candidate) / 2
    return {"regex": pattern} if is_telling else None


def _pattern_for(values: set[str]) -> str | None:
    forms = set(map(_form, values))
    if forms == {"@"}:
        return EMAIL_ADDRESS
    parts = [_PART.findall(value) for value in values]
    if len(forms) > 1 or not re.search("[9x]", min(forms)):
        return None
    if "x" in min(forms):
        parts = [re.findall(r"[^\W_]+|.", value) for value in values]
    if len(set(map(len, parts))) > 1:
        return None
    return "".join(_pattern_for_part(set(column)) for column in zip(*parts, strict=True))


def _pattern_for_part(parts: set[str]) -> str:
    characters = "".join(parts)
    if len(parts) == 1 and not any(map(str.isdigit, characters)):
        return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", characters)
    if characters.isdigit():
        kind = r"\d" if characters.isascii() else r"\pN"
    elif characters.isalpha():
        kind = "[A-Za-z]"
    else:
        kind = r"\w"
    shortest, longest = min(map(len, parts)), max(map(len, parts))
    return f"{kind}{{{shortest}}}" if shortest == longest else f"{kind}{{{shortest},{longest}}}"
