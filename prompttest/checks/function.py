"""The `python` check: a function of the user's own."""

import ast
import re
from dataclasses import dataclass
from typing import Any, Self

from prompttest.checks.check import TEXT, CheckKind, Context, Evaluator, Measurement, Subject, described
from prompttest.core.messages import Message, without_raw_turn
from prompttest.core.nodes import Node, as_text
from prompttest.core.text import clip, well_formed
from prompttest.models.calls import CodeError


def whole_run(subject: Subject) -> list[Message]:
    """Lists the case's turns, then the run's tool calls and results, then the answer."""
    messages = [*subject.turns, *subject.messages]
    messages.append(subject.answer.as_message(len(messages)))
    return [without_raw_turn(message) for message in messages]


@dataclass(frozen=True)
class PythonFunction(CheckKind):
    # `file.py:name`, from the repository's root.
    function: str
    # The file's text, which the check's id is made from.
    source: str

    schema = described("`file.py:name`, called with the answer and the variables.", TEXT)

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        return cls(*context.function(as_text(node, "the function")))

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
        assert subject.call_code
        on_request = {"messages": whole_run(subject), "context": subject.answer.context}
        value, _ = subject.call_code(self.function, subject.answer.text, dict(subject.variables), on_request)
        return value

    def _failure_of(self, value: Any) -> str | None:
        match value:
            case True | [True, str()]:
                return None
            case False | [False, ""]:
                return f"{self.function} returned False"
            case [False, str(reason)]:
                return clip(well_formed(reason), 300)
        # A forgotten `return` must not pass, and must not look like a regression either.
        raise CodeError(
            f"{self.function} must return True, False, or a pair of one of them and a reason; "
            "under scores, a number may take their place"
        )

    @property
    def reads_any_variable(self) -> bool:
        return True

    @property
    def functions(self) -> tuple[str, ...]:
        return (self.function,)

    @property
    def identity(self) -> tuple[str, ...]:
        return (self.source,)


def has_same_code(old: Evaluator, new: Evaluator) -> bool:
    """Whether both call one Python function, in a file that at most gained comments and other functions."""
    if not isinstance(old, PythonFunction) or not isinstance(new, PythonFunction):
        return False
    try:
        before, after = ast.parse(old.source), ast.parse(new.source)
    except (SyntaxError, ValueError, RecursionError):
        # The user's Python may be newer than ours.
        return False
    # A function whose name the file already held may replace something.
    after.body = [
        each for each in after.body if not isinstance(each, ast.FunctionDef) or _names(old.source, each.name)
    ]
    return old.function == new.function and ast.dump(before) == ast.dump(after)


def _names(source: str, name: str) -> bool:
    return bool(re.search(rf"\b{name}\b", source))


KINDS = {"python": PythonFunction}
