"""Values from a case that its answers repeat: a variable, or an order number in the input."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from prompttest.core import placeholders
from prompttest.explain.changes import words
from prompttest.explain.changes.cases import Answer, lower
from prompttest.explain.changes.filler import is_filler
from prompttest.explain.changes.shapes import EMAIL_ADDRESS, matches
from prompttest.explain.changes.trait import Check, Shift, Topic, Trait, quote
from prompttest.gate.result import CaseResult

MAX_VALUE_CHARACTERS = 200
# Of each message and variable, when looking for identifiers.
MAX_READ_CHARACTERS = 2_000

_PART = re.compile(r"[A-Za-z]+|\d+|.")
_CANDIDATE = re.compile(r"[A-Za-z\d]++(?:[-_/.@][A-Za-z\d]++)*+")
_SIGN_OF_IDENTIFIER = re.compile(r"@|\d.*\d.*\d|[A-Z].*\d.*\d")
_WORD_BEFORE = re.compile(rf"({words.TOKEN.pattern}) #?$")


@dataclass(frozen=True)
class Variable(Trait):
    variable: str
    topic = Topic.ECHO

    def applies_to(self, answer: Answer) -> bool:
        return bool(self._wanted(answer.case))

    def value(self, answer: Answer) -> int:
        return self.position(answer) >= 0 or self._is_in_json(answer)

    def position(self, answer: Answer) -> int:
        wanted = self._wanted(answer.case)
        return answer.lowered.find(wanted) if wanted else -1

    def predicate(self, shift: Shift) -> str:
        example = quote(str(shift.having.case.variables[self.variable]))
        if self.variable == "input":
            return f"repeat the input, such as {example}"
        return f"repeat the variable {quote(self.variable)}, such as {example}"

    def clues(self, answer: Answer) -> list[str]:
        return [str(answer.case.variables[self.variable]), f"{{{self.variable}}}"]

    def check(self, shift: Shift) -> Check | None:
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

    def _is_in_json(self, answer: Answer) -> bool:
        """A number in JSON is no part of the prose."""
        wanted = self._wanted(answer.case)
        return answer.json is not None and wanted[-1:].isdigit() and wanted in answer.text


@dataclass(frozen=True)
class Identifier(Trait):
    """A number, code or address of one form, in the input or in a variable."""

    # Such as "a-9" for A-52037.
    form: str
    topic = Topic.ECHO

    def applies_to(self, answer: Answer) -> bool:
        return bool(self._wanted(answer.case))

    def value(self, answer: Answer) -> int:
        return bool(self._repeated(answer))

    def position(self, answer: Answer) -> int:
        repeated = self._repeated(answer)
        return answer.prose.find(repeated) if repeated else -1

    def predicate(self, shift: Shift) -> str:
        value = self._repeated(shift.having)
        noun = "email address" if self.form == "@" else "number"
        if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            noun = "date"
        for text in _texts(shift.having.case):
            before = _WORD_BEFORE.search(text.partition(value)[0][-40:]) if value in text else None
            if before and not is_filler(before[1].lower()):
                return f"repeat the {noun} from the input, such as {quote(before[0] + value)}"
        return f"repeat the {noun} from the input, such as {quote(value)}"

    def clues(self, answer: Answer) -> list[str]:
        return self._wanted(answer.case)

    def check(self, shift: Shift) -> Check | None:
        values = [self._wanted(each.case) for each in shift.answers.cases]
        if not all(values):
            return None
        return _pattern_check([value for own in values for value in own], shift)

    def _wanted(self, case: CaseResult) -> list[str]:
        return [value for text in _texts(case) for value in _identifiers(text).get(self.form, ())]

    def _repeated(self, answer: Answer) -> str:
        return next((value for value in self._wanted(answer.case) if value in answer.text), "")


def echoes_of(answer: Answer) -> list[Trait]:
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


def _pattern_check(values: list[str], shift: Shift) -> Check | None:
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
