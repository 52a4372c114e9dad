"""What an outline is made of. Each format knows how to draw these, and decides nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from prompttest.core.text import some
from prompttest.gate.result import CaseResult, Change
from prompttest.gate.runs import Run
from prompttest.stats.rule import Tally

MAX_NAMES = 5


@dataclass(frozen=True)
class Name:
    """Something that the user named or wrote, which is shown as code."""

    text: str
    # What follows the # in a link to it, on the page.
    address: str = ""


@dataclass(frozen=True)
class Names:
    """A list inside a sentence. A format may show only the first few."""

    names: Sequence[Name]


@dataclass(frozen=True)
class Alert:
    """A word of ours that should catch the eye."""

    text: str


# Any `str` may hold text of users and models: the formats make it inert.
Span = str | Name | Names | Alert | Tally
Text = Sequence[Span]


@dataclass(frozen=True)
class Paragraph:
    text: Text
    # A word or two of ours that stand out in front, such as "Cause".
    label: str = ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Reason:
    text: Text
    # Lines for the suite's file.
    yaml: str
    # The case that it is about, on the page.
    address: str


@dataclass(frozen=True)
class Reasons:
    """Why the verdict is not `pass`."""

    items: Sequence[Reason]


@dataclass(frozen=True)
class Figures:
    """One row of names and values. Both are our own words."""

    values: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Span]]
    # What a row is, as in "3 more groups".
    noun: str


@dataclass(frozen=True)
class Diff:
    text: str
    # For screen readers.
    label: str


@dataclass(frozen=True)
class Example:
    """A failing case, with its answers before and now."""

    case: CaseResult
    address: str


@dataclass(frozen=True)
class ScoredAnswer:
    run: Run
    score: float
    # The judge's, or why a check failed. It may be empty.
    reason: str


@dataclass(frozen=True)
class ScoreExample:
    """The two answers that show a score's fall best."""

    name: str
    case: CaseResult
    before: ScoredAnswer | None
    now: ScoredAnswer

    @property
    def sides(self) -> list[tuple[str, ScoredAnswer]]:
        return [(label, each) for label, each in (("Before", self.before), ("Now", self.now)) if each]


@dataclass(frozen=True)
class Distribution:
    """How a score's answers are spread, which only the page has room for."""

    name: str
    # Each with its value, and how many answers are nearest to that, before and now.
    bars: Sequence[tuple[str, int, int]]
    answers_before: int
    answers_now: int


@dataclass(frozen=True)
class MoreExamples:
    """The page leaves these to its list of cases."""

    cases: Sequence[CaseResult]


@dataclass(frozen=True)
class Cases:
    """A row for each case. The page has one list of all suites' cases instead."""

    cases: Sequence[CaseResult]


@dataclass(frozen=True)
class Changes:
    changes: Sequence[Change]


@dataclass(frozen=True)
class Matrices:
    """A classifier's confusion matrices, which only the page has room for."""


Block = (
    Paragraph
    | Bullets
    | Reasons
    | Figures
    | Table
    | Diff
    | Example
    | ScoreExample
    | Distribution
    | MoreExamples
    | Cases
    | Changes
    | Matrices
)


@dataclass(frozen=True)
class Section:
    """One whose blocks come out empty is left out, with its title."""

    blocks: Sequence[Block]
    # Our own words.
    title: str = ""
    # Small print is folded too. The terminal leaves it out, and so does a comment that is too long.
    shown: Literal["open", "folded", "small_print"] = "open"


def plain(text: Text) -> str:
    return "".join(map(_plain_span, text))


def _plain_span(span: Span) -> str:
    if isinstance(span, Name | Alert):
        return span.text
    if isinstance(span, Names):
        return some([name.text for name in span.names], MAX_NAMES)
    if isinstance(span, Tally):
        return f"{span.passed:,}/{span.runs:,}"
    return span
