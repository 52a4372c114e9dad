"""What a trait is: something that an answer has or lacks, or an amount of something."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from prompttest.core.text import clip, well_formed
from prompttest.explain.changes.cases import Answer, Answers

Check = dict[str, Any] | str

# A check is offered only where at least this share of the baseline's answers passes it.
MIN_PASSING = 0.9
MAX_QUOTED_CHARACTERS = 70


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
    ECHO = auto()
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
    def value(self, answer: Answer) -> int:
        """Says whether the answer has the trait, or how much of it."""

    @abstractmethod
    def predicate(self, shift: "Shift") -> str:
        """Gives the words that follow "Answers no longer" or "More answers"."""

    @property
    def name(self) -> str:
        """What it is called beside another trait. Without a name, it goes unmentioned there."""
        return ""

    def applies_to(self, answer: Answer) -> bool:
        return True

    def position(self, answer: Answer) -> int:
        """Finds where the trait stands in the answer's prose, or gives -1."""
        return -1

    def clues(self, answer: Answer) -> list[str]:
        """Gives words that a failed check's name or reason would hold, if it were about this trait."""
        return []

    def check(self, shift: "Shift") -> Check | None:
        """Gives a check for every case that holds the answers to what the baseline did, if one fits."""
        return None


@dataclass(frozen=True)
class Shift:
    """How a trait moved, over all the answers that it applies to."""

    answers: Answers
    # How many answers of each version it applies to.
    total: int
    # The sums of its values.
    baseline: int
    candidate: int
    # An answer that has it, and the other version's answer to that case, which does not.
    having: Answer
    lacking: Answer

    @property
    def rose(self) -> bool:
        return self.candidate > self.baseline

    @property
    def breaks_habit(self) -> bool:
        """Whether nearly all of the baseline's answers would pass a check that undoes the shift."""
        if self.rose:
            return self.total - self.baseline >= MIN_PASSING * self.total
        return self.baseline >= MIN_PASSING * len(self.answers.baseline)

    def guard(self, required: Check | None, forbidden: Check | None) -> Check | None:
        """Picks the check that undoes the shift, provided that it was the baseline's habit."""
        if not self.breaks_habit:
            return None
        return forbidden if self.rose else required


def spread(answers: list[Answer]) -> list[Answer]:
    """Picks at most 500 answers, evenly."""
    return answers[:: 1 + len(answers) // 500]


def one_line(text: str) -> str:
    """Replaces line breaks, control characters and changes of writing direction with single spaces."""
    # Persian, the Indic scripts and emoji need the two joiners.
    kept = (each if each.isprintable() or each in "\u200c\u200d" else " " for each in well_formed(text))
    return " ".join("".join(kept).split())


def quote(text: str) -> str:
    return f'"{clip(one_line(text[: 4 * MAX_QUOTED_CHARACTERS]), MAX_QUOTED_CHARACTERS)}"'
