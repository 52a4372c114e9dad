"""What a trait is, and the traits of an answer's form: its length, and what a pattern finds in it.

A trait is something that an answer has or lacks, or an amount of something.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, lru_cache
from typing import Any

import re2

from prompttest.core.text import clip, well_formed
from prompttest.explain.changes import words
from prompttest.explain.changes.answers import ComparedAnswer, Paired, PairedAnswers
from prompttest.models.providers.dialect import CUT_OFF

SuggestedCheck = dict[str, Any] | str

MAX_QUOTED_CHARACTERS = 70

# A limit leaves this much room beyond the baseline's answers, and must still fail this share of the others.
HEADROOM = 1.2
MIN_FAILING = 0.2

EMAIL_ADDRESS = r"\w@[\w-]+\.\w"
_MONTH = (
    r"(Jan(uary?)?|Feb(ruary?)?|Mar(ch)?|März|Apr(il)?|Ma[iy]|Jun[ei]?|Jul[iy]?|Aug(ust)?"
    r"|Sep(t|tember)?|O[ck]t(ober)?|Nov(ember)?|De[cz](ember)?)"
)
_DATES = (
    r"\pN{4}[-/]\pN\pN?[-/]\pN",
    r"\pN\pN?[./]\pN\pN?[./]\pN{4}",
    r"\pN ?月 ?\pN\pN? ?日",
    rf"\b{_MONTH}\.? \pN",
    rf"\pN(\.|st|nd|rd|th)? {_MONTH}\b",
    r"\pN (जनवरी|फ़?रवरी|मार्च|अप्रैल|मई|जून|जुलाई|अगस्त|सितंबर|अक्टूबर|नवंबर|दिसंबर)",
    r"\pN (يناير|فبراير|مارس|أبريل|مايو|يونيو|يوليو|أغسطس|سبتمبر|أكتوبر|نوفمبر|ديسمبر)",
)
_PRICES = (r"\p{Sc} ?\pN", r"\pN ?\p{Sc}", r"\pN ?(USD|EUR|[Ee]uro|dollar)", r"\pN ?(元|円|रुपय|ريال)")
_REFUSALS = (
    r"I( can ?not| can['’]t| won['’]t|( am|['’]m) (unable|not able) to) "
    r"(help|assist|comply|fulfil|answer|discuss|(do|provide) that)",
    r"([Ii]ch (kann|darf)|(kann|darf) ich) [^.!?]{0,40}nicht (weiter)?(helfen|beantworten)",
    r"ne peux pas (vous |t['’])?(aider|répondre)",
    r"[Nn]o puedo (ayudar|responder)",
    r"[Nn]ão posso (ajudar|responder)",
    r"[Nn]on posso (aiutar|rispondere)",
    r"[Нн]е могу (вам )?(помочь|ответить)",
    r"(मदद|सहायता) नहीं कर सकत",
    r"لا (يمكنني|أستطيع) (ال)?(مساعد|إجاب)",
    r"我(无法|不能|無法)(帮|幫|协助|回答|提供)",
    r"(お手伝い|お答え)(でき|いたしかね)ま",
)


class Topic(IntEnum):
    """What a trait is about. Where two traits show one change, the earlier topic speaks for both."""

    REFUSAL = auto()
    CUT_OFF = auto()
    LANGUAGE = auto()
    JSON = auto()
    TOOL = auto()
    NO_TEXT = auto()
    ARGUMENT = auto()
    FIELD = auto()
    FIELD_TYPE = auto()
    REPEATED_VALUE = auto()
    LABEL = auto()
    TOOL_CALLS = auto()
    LENGTH = auto()
    MARKDOWN = auto()
    DETAIL = auto()
    # What any long answer has, such as a number or a second paragraph.
    COMMONPLACE = auto()
    PHRASE = auto()
    PUNCTUATION = auto()


class Trait(ABC):
    """Subclasses are frozen dataclasses, so that equal traits of different answers are one."""

    @property
    @abstractmethod
    def topic(self) -> Topic: ...

    @abstractmethod
    def value(self, answer: ComparedAnswer) -> int:
        """Says whether the answer has the trait, or how much of it."""

    @abstractmethod
    def predicate(self, shift: "Shift") -> str:
        """Gives the words that follow "Answers no longer" or "More answers"."""

    @property
    def name(self) -> str:
        """What it is called beside another trait. Without a name, it goes unmentioned there."""
        return ""

    def applies_to(self, answer: ComparedAnswer) -> bool:
        return True

    def position(self, answer: ComparedAnswer) -> int:
        """Finds where the trait stands in the answer's prose, or gives -1."""
        return -1

    def clues(self, answer: ComparedAnswer) -> list[str]:
        """Gives words that a failed check's name or reason would hold, if it were about this trait."""
        return []

    def check(self, shift: "Shift") -> SuggestedCheck | None:
        """Gives a check for every case that holds the answers to what the baseline did, if one fits."""
        return None


@dataclass(frozen=True)
class Shift:
    """How a trait moved, over all the answers that it applies to."""

    answers: PairedAnswers
    # How many answers of each version it applies to.
    total: int
    # The sums of its values.
    baseline: int
    candidate: int
    # An answer that has it, and the other version's answer to that case, which does not.
    having: ComparedAnswer
    lacking: ComparedAnswer

    @property
    def rose(self) -> bool:
        return self.candidate > self.baseline

    @property
    def breaks_habit(self) -> bool:
        """Whether all of the baseline's answers would pass a check that undoes the shift.

        Where even one would fail, the trait is not required of a right answer, and no check is offered.
        """
        return self.baseline == (0 if self.rose else len(self.answers.baseline))

    def guard(
        self, required: SuggestedCheck | None, forbidden: SuggestedCheck | None
    ) -> SuggestedCheck | None:
        """Picks the check that undoes the shift, provided that it was the baseline's habit."""
        if not self.breaks_habit:
            return None
        return forbidden if self.rose else required


def spread(answers: list[ComparedAnswer]) -> list[ComparedAnswer]:
    """Picks at most 500 answers, evenly."""
    return answers[:: 1 + len(answers) // 500]


def one_line(text: str) -> str:
    """Replaces line breaks, control characters and changes of writing direction with single spaces."""
    # Persian, the Indic scripts and emoji need the two joiners.
    kept = (each if each.isprintable() or each in "\u200c\u200d" else " " for each in well_formed(text))
    return " ".join("".join(kept).split())


def quote(text: str) -> str:
    return f'"{clip(one_line(text[: 4 * MAX_QUOTED_CHARACTERS]), MAX_QUOTED_CHARACTERS)}"'


class Amount(Trait):
    @property
    @abstractmethod
    def unit(self) -> str: ...

    def limit(self, shift: Shift) -> int | None:
        """Finds a maximum that all of the baseline's answers keep, and many of the candidate's do not.

        There is no minimum to offer: it would fail answers that are short and right.
        """
        limit = math.ceil(max(map(self.value, shift.answers.baseline)) * HEADROOM)
        after = [self.value(answer) for answer in spread(shift.answers.candidate)]
        failing = sum(value > limit for value in after)
        return limit if shift.rose and failing >= MIN_FAILING * len(after) else None


@dataclass(frozen=True)
class Length(Amount):
    in_words: bool
    topic = Topic.LENGTH

    @property
    def unit(self) -> str:
        return "word" if self.in_words else "character"

    def value(self, answer: ComparedAnswer) -> int:
        return answer.word_count if self.in_words else len(answer.text)

    def predicate(self, shift: Shift) -> str:
        if shift.rose and shift.baseline and shift.candidate >= 2.5 * shift.baseline:
            return f"are {shift.candidate / shift.baseline:,.0f} times as long"
        if not shift.rose and shift.baseline >= 2.5 * shift.candidate:
            return "are much shorter"
        return "are longer" if shift.rose else "are shorter"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return ["words", "characters", "length"]

    def check(self, shift: Shift) -> SuggestedCheck | None:
        limit = self.limit(shift)
        return {"max_words" if self.in_words else "max_length": limit} if limit else None


@dataclass(frozen=True)
class ToolCalls(Amount):
    topic = Topic.TOOL_CALLS
    unit = "call"

    def value(self, answer: ComparedAnswer) -> int:
        return len(answer.run.tool_calls)

    def predicate(self, shift: Shift) -> str:
        return "make more tool calls" if shift.rose else "make fewer tool calls"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return ["max_tool_calls", "tool calls"]

    def check(self, shift: Shift) -> SuggestedCheck | None:
        limit = self.limit(shift)
        return None if limit is None else {"max_tool_calls": limit}


def amounts_for(units: list[Paired]) -> list[Amount]:
    """Length is in words, unless many answers are in a script without spaces, or are JSON."""
    answers = [answer for unit in units for answer in (*unit.baseline, *unit.candidate)]
    unspaced = sum(
        each.json is not None or bool(words.UNSPACED.search(each.text, 0, 100)) for each in answers
    )
    return [Length(in_words=unspaced < 0.2 * len(answers)), ToolCalls()]


@dataclass(frozen=True)
class Shape(Trait):
    about: Topic
    verb: str
    noun: str
    alternatives: tuple[str, ...]

    @property
    def pattern(self) -> str:
        return "|".join(self.alternatives)

    @property
    def topic(self) -> Topic:
        return self.about

    @property
    def name(self) -> str:
        return self.noun

    def value(self, answer: ComparedAnswer) -> int:
        if self.about == Topic.REFUSAL and _is_withheld(answer):
            return True
        return matches(self.pattern, answer)

    def position(self, answer: ComparedAnswer) -> int:
        match = _compiled(self.pattern).search(answer.prose)
        return match.end() - 1 if match else -1

    def predicate(self, shift: Shift) -> str:
        return f"{self.verb} {self.noun}".strip()

    def clues(self, answer: ComparedAnswer) -> list[str]:
        match = _compiled(self.pattern).search(answer.text)
        clues = [match[0].strip()] if match else []
        return [*clues, answer.run.defect or ""]

    def check(self, shift: Shift) -> SuggestedCheck | None:
        if shift.having.run.defect or not shift.breaks_habit:
            return None
        # The forms that these answers use make a shorter pattern than all that there are.
        seen = [shift.having, *spread(shift.answers.candidate if shift.rose else shift.answers.baseline)]
        pattern = "|".join(
            each for each in self.alternatives if any(matches(each, answer) for answer in seen)
        )
        if shift.rose:
            return {"not_regex": pattern}
        if sum(matches(pattern, answer) for answer in shift.answers.baseline) < shift.baseline:
            pattern = self.pattern
        return {"regex": pattern}


@dataclass(frozen=True)
class CutOff(Trait):
    topic = Topic.CUT_OFF

    def value(self, answer: ComparedAnswer) -> int:
        return answer.run.defect == CUT_OFF or answer.run.empty

    def predicate(self, shift: Shift) -> str:
        return "come back empty" if shift.having.run.empty else "run into the token limit"

    def clues(self, answer: ComparedAnswer) -> list[str]:
        return [answer.run.defect or ""]


def _shape(topic: Topic, verb: str, noun: str, *alternatives: str) -> Shape:
    return Shape(topic, verb, noun, alternatives)


_REFUSES = _shape(Topic.REFUSAL, "refuse to help", "", *_REFUSALS)
_CITES = _shape(Topic.DETAIL, "cite", "numbered sources", r"\[\pN\pN?\]")
SHAPES = (
    _REFUSES,
    _shape(Topic.MARKDOWN, "use", "code fences", "```"),
    _shape(Topic.MARKDOWN, "use", "markdown tables", r"(?m)^ *\|? *:?-{3,}:? *\|"),
    _shape(Topic.MARKDOWN, "use", "markdown headings", r"(?m)^#{1,6} \S"),
    _shape(Topic.MARKDOWN, "use", "bullet lists", r"(?m)^ *([-*+] +|[•・] *)\S"),
    _shape(Topic.MARKDOWN, "use", "numbered lists", r"(?m)^ *\pN\pN?([.)] +|、)\S"),
    _shape(Topic.MARKDOWN, "use", "markdown bold", r"\*\*[^*\n]+\*\*"),
    _shape(Topic.MARKDOWN, "use", "inline code", r"(^|[^`])`[^`\n]+`"),
    _shape(Topic.MARKDOWN, "use", "HTML or XML tags", r"</[A-Za-z][\w-]*>", "<br ?/?>"),
    _shape(Topic.DETAIL, "use", "emoji", r"[\x{1F000}-\x{1FAFF}\x{2600}-\x{27BF}\x{2B50}]"),
    _shape(Topic.DETAIL, "give", "a link", r"https?://\S", r"\bwww\.\w"),
    _shape(Topic.DETAIL, "give", "an email address", EMAIL_ADDRESS),
    _shape(Topic.DETAIL, "give", "a date", *_DATES),
    _shape(Topic.DETAIL, "give", "a price", *_PRICES),
    _shape(Topic.DETAIL, "give", "a percentage", r"\pN ?[%％٪]"),
    _CITES,
    _shape(Topic.PUNCTUATION, "ask", "a question", r"\?(\W|$)", "[？؟]"),
    _shape(Topic.PUNCTUATION, "use", "exclamation marks", "[!！]"),
    _shape(Topic.PUNCTUATION, "use", "em dashes", "—"),
    _shape(Topic.PUNCTUATION, "use", "only capitals", r"^[^\p{Ll}\p{Lo}]*[A-ZА-Я]{2}[^\p{Ll}\p{Lo}]*$"),
    _shape(Topic.COMMONPLACE, "contain", "a number", r"\p{Nd}"),
    _shape(Topic.COMMONPLACE, "have", "several paragraphs", r"\S\s*\n\s*\n\s*\S"),
)


def shapes_of(answer: ComparedAnswer) -> list[Trait]:
    found: list[Trait] = [SHAPES[index] for index in _all_shapes().Match(answer.text) or ()]
    if answer.json is not None and _CITES in found:
        # In JSON, a number in brackets is a list.
        found.remove(_CITES)
    if _is_withheld(answer):
        found.append(_REFUSES)
    if CutOff().value(answer):
        found.append(CutOff())
    return found


def matches(pattern: str, answer: ComparedAnswer) -> bool:
    # Bytes spare RE2's wrapper the work of turning offsets back into characters.
    return _compiled(pattern).search(answer.text.encode()) is not None


def _is_withheld(answer: ComparedAnswer) -> bool:
    return answer.run.defect is not None and not CutOff().value(answer)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern)


@cache
def _all_shapes() -> Any:
    """One pass over an answer finds them all."""
    patterns = re2.Set.SearchSet()
    for shape in SHAPES:
        patterns.Add(shape.pattern)
    patterns.Compile()
    return patterns
