"""What stops a run before a verdict, other than a bug of ours."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

MAX_LINES_LISTED = 3


@dataclass(frozen=True)
class Problem:
    message: str
    help: str
    path: str | None = None
    line: int | None = None
    # Where the message names a case or a value: what this mistake shares with its repeats in other rows.
    kind: str = field(default="", compare=False)

    def at(self, path: str, line: int) -> "Problem":
        """The same problem at this place, unless it has a place of its own."""
        return self if self.path else replace(self, path=path, line=line)

    def in_case(self, name: str) -> "Problem":
        """The same problem, said of one case. Its repeats in other cases still make one message."""
        return replace(self, message=f'case "{name}": {self.message}', kind=self.kind or self.message)

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.path, self.line) if part)
        return f"{place} {self.message}\n  help: {self.help}".lstrip()


class InputError(Exception):
    """Mistakes in the user's files or settings. They exit 2, before any paid call."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))


class ServiceError(Exception):
    """Git or GitHub failed us. That says nothing about the prompt, so it exits 3."""


def input_error(message: str, help: str, path: str | None = None, line: int | None = None) -> InputError:
    return InputError([Problem(message, help, path, line)])


class Problems:
    """Gathers problems, so that all of a file's mistakes are reported together."""

    def __init__(self) -> None:
        self.found: list[Problem] = []
        # Mistakes that do not stop a file from being read. They refuse a candidate, but not a baseline.
        self.tolerated: list[Problem] = []

    def collect(self) -> Self:
        """For a `with` block, whose InputError is kept instead of raised."""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, InputError):
            self.add(error)
        return isinstance(error, InputError)

    def add(self, error: InputError) -> None:
        self.found += error.problems

    def tolerate(self, error: InputError) -> None:
        self.tolerated += error.problems

    def raise_any(self) -> None:
        if self.found:
            raise InputError(merge_repeats(self.found))


def merge_repeats(problems: Iterable[Problem]) -> list[Problem]:
    """Sorts problems by place, and makes one of a mistake that is repeated on several lines of a file."""
    repeats: dict[object, list[Problem]] = {}
    for problem in sorted(problems, key=lambda problem: (problem.path or "", problem.line or 0)):
        mistake = problem.kind or (problem.message, problem.help)
        repeats.setdefault((problem.path, mistake), []).append(problem)
    return [_with_other_lines(first, others) for first, *others in repeats.values()]


def _with_other_lines(first: Problem, others: list[Problem]) -> Problem:
    lines = sorted({other.line for other in others if other.line and other.line != first.line})
    if not lines:
        return first
    listed = ", ".join(map(str, lines[:MAX_LINES_LISTED]))
    if len(lines) > MAX_LINES_LISTED:
        listed += " and more"
    noun = "line" if len(lines) == 1 else "lines"
    return replace(first, message=f"{first.message} (also on {noun} {listed})", kind="")


def suggest(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A remedy for a name that is not among the known ones."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(word.lower()[:100], names, n=1, cutoff=0.7):
        return f'did you mean "{close[0]}"?'
    return otherwise or f"use one of: {', '.join(names[:30])}"
