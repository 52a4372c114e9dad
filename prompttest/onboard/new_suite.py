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
# A check with the name that its author gave it, if any.
NamedCheck: TypeAlias = tuple[str | None, Written]

# Every case needs a check. This one holds the place of a real one.
STAND_IN = "has_an_answer"
NAMELESS = "prompt"


class Untranslatable(Exception):
    """A part of the other tool's file has no counterpart in a suite."""

    def __init__(self, reason: str, remedy: str = "write it as a python check, or as a judge criterion"):
        super().__init__(reason)
        self.remedy = remedy


class Notes:
    """All that was left out or changed, by file and line."""

    def __init__(self) -> None:
        # Each note, and whether it is about something that was left out.
        self.found: dict[Problem, bool] = {}

    @property
    def left_out(self) -> tuple[Problem, ...]:
        return tuple(note for note, is_left_out in self.found.items() if is_left_out)

    def add(self, node: object, message: str, remedy: str) -> None:
        """Notes something that was carried over with a change."""
        self.found |= dict.fromkeys(error_at(node, clip(message, 300), remedy).problems, False)

    def leave_out(self, node: object, what: str, reason: str, remedy: str) -> None:
        self.add_left_out(error_at(node, clip(f"{what} is left out: {reason}", 300), remedy).problems)

    def add_left_out(self, problems: Iterable[Problem]) -> None:
        self.found |= dict.fromkeys(problems, True)

    @contextmanager
    def or_leave_out(self, node: object, what: str) -> Iterator[None]:
        """Notes a part that cannot be carried over, so that it does not stop the others."""
        try:
            yield
        except Untranslatable as error:
            self.leave_out(node, what, str(error), error.remedy)
        except InputError as error:
            for problem in error.problems:
                self.leave_out(problem if problem.path else node, what, problem.message, problem.help)


@dataclass
class DraftCase:
    # Becomes the id.
    title: str
    variables: dict[str, Any] = field(default_factory=dict)
    checks: list[NamedCheck] = field(default_factory=list)
    input: str | None = None
    # The node that it was made from, for notes.
    origin: object = None
    # Images and PDFs, by their paths from the suite.
    attach: tuple[str, ...] = ()


@dataclass
class Draft:
    name: str
    # The path from the root, perhaps with `:key`. An application may have none.
    prompt: str
    cases: list[DraftCase]
    # None where the prompt's own file names a model that will do, or where none could be carried over.
    model: Model | None = None
    judge: Model | None = None
    template: str | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    # The path of a file from the suite, or the tools themselves.
    tools: str | list[Any] | None = None
    budget: dict[str, str] = field(default_factory=dict)
    # Adapters, and the copy of a prompt that could not be used in place, by their paths from the root.
    new_files: dict[str, str] = field(default_factory=dict)
    # Only for an endpoint.
    depends_on: list[str] = field(default_factory=list)
    # What else the tests ran on, as `--model` arguments of `prompttest compare`.
    compared: list[str] = field(default_factory=list)

    @property
    def file_name(self) -> str:
        return f"{self.name}.prompttest.yaml"


def watch_whole_repository(draft: Draft, folder: str, origin: object, notes: Notes) -> None:
    """Gives an endpoint's suite in `folder` the `depends_on` that it needs, which must miss no file."""
    if draft.model and draft.model.provider == "endpoint":
        draft.depends_on = [posixpath.relpath("/", f"/{folder}") + "/"]
        remedy = "narrow it to the endpoint's code and texts, so that fewer changes start a run"
        notes.add(origin, "depends_on names the whole repository", remedy)


def slug(text: str, separator: str = "-") -> str:
    words = re.findall(r"[\w\u0300-\u036f\u064b-\u065f\u0900-\u0dff]+", text[:200].lower())
    return separator.join(words[:9])[:80]


def unused(name: str, taken: set[str], separator: str = "-") -> str:
    """Gives `name`, or `name-2` and so on, and adds it to `taken`."""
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
