"""Traits that a pattern finds: markdown, dates, amounts, refusals. The pattern is also the check to paste."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import re2

from prompttest.explain.changes.cases import Answer
from prompttest.explain.changes.trait import Check, Shift, Topic, Trait, spread
from prompttest.models.providers.dialect import CUT_OFF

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

    def value(self, answer: Answer) -> int:
        if self.about == Topic.REFUSAL and _is_withheld(answer):
            return True
        return matches(self.pattern, answer)

    def position(self, answer: Answer) -> int:
        match = _compiled(self.pattern).search(answer.prose)
        return match.end() - 1 if match else -1

    def predicate(self, shift: Shift) -> str:
        return f"{self.verb} {self.noun}".strip()

    def clues(self, answer: Answer) -> list[str]:
        match = _compiled(self.pattern).search(answer.text)
        clues = [match[0].strip()] if match else []
        return [*clues, answer.run.defect or ""]

    def check(self, shift: Shift) -> Check | None:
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

    def value(self, answer: Answer) -> int:
        return answer.run.defect == CUT_OFF or answer.run.empty

    def predicate(self, shift: Shift) -> str:
        return "come back empty" if shift.having.run.empty else "run into the token limit"

    def clues(self, answer: Answer) -> list[str]:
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


def shapes_of(answer: Answer) -> list[Trait]:
    found: list[Trait] = [SHAPES[index] for index in _all_shapes().Match(answer.text) or ()]
    if answer.json is not None and _CITES in found:
        # In JSON, a number in brackets is a list.
        found.remove(_CITES)
    if _is_withheld(answer):
        found.append(_REFUSES)
    if CutOff().value(answer):
        found.append(CutOff())
    return found


def matches(pattern: str, answer: Answer) -> bool:
    # Bytes spare RE2's wrapper the work of turning offsets back into characters.
    return _compiled(pattern).search(answer.text.encode()) is not None


def _is_withheld(answer: Answer) -> bool:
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
