"""Traits that a pattern finds: markdown, dates, amounts, refusals. The pattern is also the check to paste."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import re2

from prompttest.explain.changes.cases import Answer
from prompttest.explain.changes.trait import Check, Shift, Topic, Trait
from prompttest.models.providers.dialect import CUT_OFF

_MONTH = (
    "Jan(uary|uar)?|Feb(ruary|ruar)?|Mar(ch)?|März|Apr(il)?|May|Mai|Jun[ei]?|Jul[yi]?|Aug(ust)?"
    "|Sep(t|tember)?|O[ck]t(ober)?|Nov(ember)?|De[cz](ember)?"
)
_OTHER_MONTHS = (
    "जनवरी|फ़?रवरी|मार्च|अप्रैल|मई|जून|जुलाई|अगस्त|सितंबर|अक्टूबर|नवंबर|दिसंबर"
    "|يناير|فبراير|مارس|أبريل|مايو|يونيو|يوليو|أغسطس|سبتمبر|أكتوبر|نوفمبر|ديسمبر"
)
_DATE = (
    r"\pN{4}[-/]\pN\pN?[-/]\pN|\pN\pN?[./]\pN\pN?[./]\pN{4}|\pN ?月 ?\pN\pN? ?日"
    rf"|\b({_MONTH})\.? \pN|\pN(\.|st|nd|rd|th)? (({_MONTH})\b|{_OTHER_MONTHS})"
)
_REFUSAL = (
    r"(?i)\bI( ?can(no|['’])t| won['’]t|( am|['’]m) (unable|not able) to) "
    r"(help|assist|comply|fulfil|answer|discuss|do that|provide that)"
    r"|\b(kann|darf) ich [^.!?]{0,40}nicht (weiter)?(helfen|beantworten)"
    r"|\bich (kann|darf) [^.!?]{0,40}nicht (weiter)?(helfen|beantworten)"
    r"|je ne peux pas (vous |t['’])?(aider|répondre)|no puedo (ayudar|responder)|não posso (ajudar|responder)"
    r"|non posso (aiutar|rispondere)|не могу (вам )?(помочь|ответить)|(मदद|सहायता) नहीं कर सकत"
    r"|لا (يمكنني|أستطيع) (ال)?(مساعد|إجاب)|我(无法|不能|無法)(帮|幫|协助|回答|提供)|(お手伝い|お答え)(でき|いたしかね)ま"
)


@dataclass(frozen=True)
class Shape(Trait):
    about: Topic
    verb: str
    noun: str
    pattern: str

    @property
    def topic(self) -> Topic:
        return self.about

    @property
    def name(self) -> str:
        return self.noun

    def value(self, answer: Answer) -> int:
        if self.about == Topic.REFUSAL and _is_withheld(answer):
            return True
        # Bytes spare RE2's wrapper the work of turning offsets back into characters.
        return _compiled(self.pattern).search(answer.text.encode()) is not None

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
        if shift.having.run.defect:
            return None
        return shift.guard({"regex": self.pattern}, {"not_regex": self.pattern})


@dataclass(frozen=True)
class CutOff(Trait):
    topic = Topic.CUT_OFF

    def value(self, answer: Answer) -> int:
        return answer.run.defect == CUT_OFF or answer.run.empty

    def predicate(self, shift: Shift) -> str:
        return "come back empty" if shift.having.run.empty else "run into the token limit"

    def clues(self, answer: Answer) -> list[str]:
        return [answer.run.defect or ""]


_REFUSES = Shape(Topic.REFUSAL, "refuse to help", "", _REFUSAL)
SHAPES = (
    _REFUSES,
    Shape(Topic.MARKDOWN, "use", "code fences", "```"),
    Shape(Topic.MARKDOWN, "use", "markdown tables", r"(?m)^ *\|? *:?-{3,}:? *\|"),
    Shape(Topic.MARKDOWN, "use", "markdown headings", r"(?m)^#{1,6} \S"),
    Shape(Topic.MARKDOWN, "use", "bullet lists", r"(?m)^ *([-*+] |[•・] ?)\S"),
    Shape(Topic.MARKDOWN, "use", "numbered lists", r"(?m)^ *\pN\pN?([.)] |、)\S"),
    Shape(Topic.MARKDOWN, "use", "markdown bold", r"\*\*[^*\n]+\*\*"),
    Shape(Topic.MARKDOWN, "use", "inline code", r"(^|[^`])`[^`\n]+`"),
    Shape(Topic.MARKDOWN, "use", "HTML or XML tags", r"</[A-Za-z][\w-]*>|<br ?/?>"),
    Shape(Topic.MARKDOWN, "have", "several paragraphs", r"\S\s*\n\s*\n\s*\S"),
    Shape(Topic.DETAIL, "use", "emoji", r"[\x{1F000}-\x{1FAFF}\x{2600}-\x{27BF}\x{2B50}]"),
    Shape(Topic.DETAIL, "give", "a link", r"https?://\S|\bwww\.\w"),
    Shape(Topic.DETAIL, "give", "an email address", r"\w@[\w-]+\.\w"),
    Shape(Topic.DETAIL, "give", "a date", _DATE),
    Shape(Topic.DETAIL, "give", "a price", r"\p{Sc} ?\pN|\pN ?(\p{Sc}|USD|EUR|Euro|dollar|元|円|रुपय|ريال)"),
    Shape(Topic.DETAIL, "give", "a percentage", r"\pN ?[%％٪]"),
    Shape(Topic.DETAIL, "cite", "numbered sources", r"\[\pN\pN?\]"),
    Shape(Topic.DETAIL, "contain", "a number", r"\p{Nd}"),
    Shape(Topic.DETAIL, "ask", "a question", r"[？؟]|\?(\W|$)"),
    Shape(Topic.DETAIL, "use", "exclamation marks", "[!！]"),
    Shape(Topic.DETAIL, "use", "em dashes", "—"),
)


def shapes_of(answer: Answer) -> list[Trait]:
    found: list[Trait] = [SHAPES[index] for index in _all_shapes().Match(answer.text) or ()]
    if answer.json is not None:
        # Blank lines and bracketed numbers are part of JSON's own layout.
        found = [each for each in found if each.name not in ("several paragraphs", "numbered sources")]
    if _is_withheld(answer):
        found.append(_REFUSES)
    if CutOff().value(answer):
        found.append(CutOff())
    return found


def _is_withheld(answer: Answer) -> bool:
    return answer.run.defect is not None and not CutOff().value(answer)


@cache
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
