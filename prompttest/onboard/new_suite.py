"""A suite on its way to being written, and what did not make it in."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

from prompttest.core.errors import InputError, Problem
from prompttest.core.nodes import error_at
from prompttest.core.text import clip
from prompttest.models.types import Model

# A check as a suite writes it: a name or a mapping.
Written: TypeAlias = str | dict[str, Any]

# Every case needs a check. This one holds the place of a real one.
STAND_IN = "has_an_answer"
NAMELESS = "prompt"


class Untranslatable(Exception):
    """No check of ours means the same."""

    def __init__(self, reason: str, remedy: str = "write it as a python check, or as a judge criterion"):
        super().__init__(reason)
        self.remedy = remedy


class Notes:
    """All that was left out or changed, by file and line."""

    def __init__(self) -> None:
        self.found: dict[Problem, None] = {}

    def add(self, node: object, message: str, remedy: str) -> None:
        self.extend(error_at(node, clip(message, 300), remedy).problems)

    def extend(self, problems: Iterable[Problem]) -> None:
        self.found |= dict.fromkeys(problems)

    @contextmanager
    def or_leave_out(self, node: object, what: str) -> Iterator[None]:
        """One part that cannot be carried over does not stop the others."""
        try:
            yield
        except Untranslatable as error:
            self.add(node, f"{what} is left out: {error}", error.remedy)
        except InputError as error:
            for problem in error.problems:
                self.add(
                    problem if problem.path else node, f"{what} is left out: {problem.message}", problem.help
                )


@dataclass
class DraftCase:
    # Becomes the id.
    title: str
    variables: dict[str, Any] = field(default_factory=dict)
    # Each with the name that its author gave it, or None.
    checks: list[tuple[str | None, Written]] = field(default_factory=list)
    input: str | None = None
    # The node that it was made from, for notes.
    origin: object = None


@dataclass
class Draft:
    name: str
    # The path from the root, perhaps with `:key`.
    prompt: str
    cases: list[DraftCase]
    # None where the prompt's own file names a model that will do.
    model: Model | None = None
    judge: Model | None = None
    template: str | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    # The text of a prompt that could not be used in place, to be written to `prompt`.
    copied_prompt: str | None = None


def slug(text: str, separator: str = "-") -> str:
    words = re.findall(r"[\w\u0300-\u036f\u064b-\u065f\u0900-\u0dff]+", text[:200].lower())
    return separator.join(words[:9])[:80]


def unused(name: str, taken: set[str], separator: str = "-") -> str:
    """`name`, or `name-2` and so on. Adds it to `taken`."""
    numbered = (f"{name}{separator}{number}" for number in count(len(taken) if len(taken) > 99 else 2))
    free = name if name not in taken else next(other for other in numbered if other not in taken)
    taken.add(free)
    return free


def name_for(path: str) -> str:
    """Names a suite after its prompt's file or, where that says nothing, its folder."""
    folder, file = posixpath.split(path)
    names = [file.lstrip(".").partition(".")[0], *reversed(folder.split("/"))]
    dull = r"prompts?|promptfoo(config|.prompt)?|config|evals?|tests?|src|messages|skill|skprompt|index|"
    return next((slug(name) for name in names if not re.fullmatch(dull, slug(name))), NAMELESS)
