"""What stops a run before a verdict, other than a bug of ours."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Problem:
    message: str
    help: str
    path: str | None = None
    line: int | None = None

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

    def raise_any(self) -> None:
        if self.found:
            raise InputError(sorted(self.found, key=lambda problem: (problem.path or "", problem.line or 0)))


def suggest(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A remedy for a name that is not among the known ones."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(word.lower()[:100], names, n=1, cutoff=0.7):
        return f'did you mean "{close[0]}"?'
    return otherwise or f"use one of: {', '.join(names[:30])}"
