"""The `python` check: a function of the user's own."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from prompttest.checks.check import (
    TEXT,
    CheckCode,
    CheckKind,
    Context,
    Evaluator,
    Measurement,
    Subject,
    described,
    option,
)
from prompttest.core.messages import Message, without_raw_turn
from prompttest.core.nodes import Node, as_text
from prompttest.core.text import clip, well_formed
from prompttest.models.calls import CodeError

DEPENDS_ON = option(
    "depends_on",
    "The files that the function reads, as globs. What it imports need not be listed.",
    {"anyOf": [TEXT, {"type": "array", "items": TEXT}]},
)


def whole_run(subject: Subject) -> list[Message]:
    """Lists the case's turns, then the run's tool calls and results, then the answer."""
    messages = [*subject.turns, *subject.messages]
    messages.append(subject.answer.as_message(len(messages)))
    return [without_raw_turn(message) for message in messages]


def call(code: CheckCode, subject: Subject, *arguments: Any) -> Any:
    """Calls the function with the answer's text and these. Raises CodeError."""
    assert subject.call_code
    value, _ = subject.call_code(code.function, subject.answer.text, *arguments, objection=code.objection)
    return value


@dataclass(frozen=True)
class PythonFunction(CheckKind):
    code: CheckCode

    schema = described("`file.py:name`, called with the answer and the variables.", TEXT)
    options = DEPENDS_ON

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        return cls(context.function(as_text(node, "the function")))

    def failure(self, subject: Subject) -> str | None:
        return self._failure_of(self._call(subject))

    def measure(self, subject: Subject) -> Measurement:
        value = self._call(subject)
        match value:
            case int(number) | float(number) if subject.is_scored and not isinstance(number, bool):
                return Measurement(None, number)
            case [int(number) | float(number), str(reason)] if subject.is_scored and not isinstance(
                number, bool
            ):
                return Measurement(None, number, clip(well_formed(reason), 300))
        return Measurement(self._failure_of(value))

    def _call(self, subject: Subject) -> Any:
        on_request = {"messages": whole_run(subject), "context": subject.answer.context}
        return call(self.code, subject, dict(subject.variables), on_request)

    def _failure_of(self, value: Any) -> str | None:
        match value:
            case True | [True, str()]:
                return None
            case False | [False, ""]:
                return f"{self.code.function} returned False"
            case [False, str(reason)]:
                return clip(well_formed(reason), 300)
        # A forgotten `return` must not pass, and must not look like a regression either.
        raise CodeError(
            f"{self.code.function} must return True, False, or a pair of one of them and a reason; "
            "under scores, a number may take their place"
        )

    @property
    def reads_any_variable(self) -> bool:
        return True

    @property
    def own_code(self) -> tuple[CheckCode, ...]:
        return (self.code,)

    @property
    def identity(self) -> tuple[str, ...]:
        return (self.code.source,)


def has_same_code(old: Evaluator, new: Evaluator) -> bool:
    """Whether both call one Python function, in a file that at most gained comments and other functions."""
    if not isinstance(old, PythonFunction) or not isinstance(new, PythonFunction):
        return False
    return old.functions == new.functions and _means_the_same(old.code.source, new.code.source)


# Thousands of cases may have the same check.
@lru_cache(maxsize=256)
def edited_files(old: tuple[CheckCode, ...], new: tuple[CheckCode, ...], in_substance: bool) -> list[str]:
    """Lists the modules and data of a check that differ between its two forms.

    `in_substance` leaves out a Python file that at most gained comments and other functions.
    """
    if not old or not new:
        return []
    edited = []
    for path in sorted({path for code in (*old, *new) for path in code.files}):
        was, now = old[0].content_of(path), new[0].content_of(path)
        if was != now and not (in_substance and path.endswith(".py") and _means_the_same(was, now)):
            edited.append(path)
    return edited


def _means_the_same(old_source: str, new_source: str) -> bool:
    try:
        before, after = ast.parse(old_source), ast.parse(new_source)
    except (SyntaxError, ValueError, RecursionError):
        # The user's Python may be newer than ours.
        return False
    # A function whose name the file already held may replace something.
    after.body = [
        each for each in after.body if not isinstance(each, ast.FunctionDef) or _names(old_source, each.name)
    ]
    return ast.dump(before) == ast.dump(after)


def _names(source: str, name: str) -> bool:
    return bool(re.search(rf"\b{name}\b", source))


KINDS = {"python": PythonFunction}
