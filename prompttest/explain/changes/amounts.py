"""Traits that are compared by their mean: an answer's length, and its number of tool calls."""

import math
from abc import abstractmethod
from dataclasses import dataclass

from prompttest.explain.changes import words
from prompttest.explain.changes.cases import Answer, Paired
from prompttest.explain.changes.trait import Check, Shift, Topic, Trait, spread

# A limit leaves this much room beyond the baseline's answers, and must still fail this share of the others.
HEADROOM = 1.2
MIN_FAILING = 0.2


class Amount(Trait):
    @property
    @abstractmethod
    def unit(self) -> str: ...

    def limit(self, shift: Shift) -> int | None:
        """Finds a bound that all of the baseline's answers keep, and many of the candidate's do not."""
        before = [self.value(answer) for answer in shift.answers.baseline]
        after = [self.value(answer) for answer in spread(shift.answers.candidate)]
        if shift.rose:
            limit = math.ceil(max(before) * HEADROOM)
            failing = sum(value > limit for value in after)
        else:
            limit = math.floor(min(before) / HEADROOM)
            failing = sum(value < limit for value in after)
        return limit if failing >= MIN_FAILING * len(after) else None


@dataclass(frozen=True)
class Length(Amount):
    in_words: bool
    topic = Topic.LENGTH

    @property
    def unit(self) -> str:
        return "word" if self.in_words else "character"

    def value(self, answer: Answer) -> int:
        return answer.word_count if self.in_words else len(answer.text)

    def predicate(self, shift: Shift) -> str:
        if shift.rose and shift.baseline and shift.candidate >= 2.5 * shift.baseline:
            return f"are {shift.candidate / shift.baseline:,.0f} times as long"
        if not shift.rose and shift.baseline >= 2.5 * shift.candidate:
            return "are much shorter"
        return "are longer" if shift.rose else "are shorter"

    def clues(self, answer: Answer) -> list[str]:
        return ["words", "characters", "length"]

    def check(self, shift: Shift) -> Check | None:
        kind = "words" if self.in_words else "length"
        side = "max" if shift.rose else "min"
        limit = self.limit(shift)
        return {f"{side}_{kind}": limit} if limit else None


@dataclass(frozen=True)
class ToolCalls(Amount):
    topic = Topic.TOOL_CALLS
    unit = "call"

    def value(self, answer: Answer) -> int:
        return len(answer.run.tool_calls)

    def predicate(self, shift: Shift) -> str:
        return "make more tool calls" if shift.rose else "make fewer tool calls"

    def clues(self, answer: Answer) -> list[str]:
        return ["max_tool_calls", "tool calls"]

    def check(self, shift: Shift) -> Check | None:
        limit = self.limit(shift) if shift.rose else None
        return None if limit is None else {"max_tool_calls": limit}


def amounts_for(units: list[Paired]) -> list[Amount]:
    """Length is in words, unless many answers are in a script without spaces, or are JSON."""
    answers = [answer for unit in units for answer in (*unit.baseline, *unit.candidate)]
    unspaced = sum(
        each.json is not None or bool(words.UNSPACED.search(each.text, 0, 100)) for each in answers
    )
    return [Length(in_words=unspaced < 0.2 * len(answers)), ToolCalls()]
