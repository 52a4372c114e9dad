"""The `javascript` check: an expression or a function body, with promptfoo's rules for its result."""

import re
from dataclasses import dataclass, field
from typing import Any

from prompttest.checks.check import (
    NUMBER,
    TEXT,
    CheckCode,
    CheckKind,
    Context,
    FixedResult,
    Limit,
    Measurement,
    Subject,
    Unreadable,
    Variables,
    described,
    option,
)
from prompttest.checks.function import DEPENDS_ON, call, whole_run
from prompttest.checks.javascript import source
from prompttest.checks.javascript.engine import ENGINE, StoppedError
from prompttest.checks.values import filled
from prompttest.core import placeholders
from prompttest.core.answer import Answer
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, Text, as_number, as_text, error_at
from prompttest.core.text import clip, well_formed
from prompttest.models.calls import CodeError

# Code that has been stopped this often is not run again, or a loop would cost its time for every answer.
MAX_STOPS = 3
_TRIAL_ANSWER = "{}"
_MISSING = {
    "global": "{}, which is not defined",
    "context": "context.{}, which does not exist",
    "vars": "context.vars.{}, which the case does not have",
    "string": ".{} of a string, which has none",
}
_CONSTANT = re.compile(r"(?:return\s+)?(true|false)\s*;?")
_IN_FILE = re.compile(r"[\w./\\@ -]+\.[cm]?[jt]sx?:[\w$]+")
_TEMPLATE_TAG = re.compile(r"\{\{ *(\w+) *\}\}")


@dataclass(frozen=True)
class JavaScript(CheckKind):
    code: str
    # The code as the body of a function.
    body: str
    threshold: Text | None
    stops: list[StoppedError] = field(default_factory=list, compare=False)
    # The sets of variable names with which a trial has found no mistake.
    tried: set[frozenset[str]] = field(default_factory=set, compare=False)

    schema = described("An expression or a body over `output` and `context`, or `file.js:name`.", TEXT)
    options = option("threshold", "The lowest score that passes.", NUMBER) | DEPENDS_ON

    @classmethod
    def read(cls, node: Node, context: Context) -> "JavaScript":
        code = str(as_text(node, "the JavaScript")).strip()
        threshold = None
        if "threshold" in context.options:
            threshold = as_text(context.options["threshold"], "threshold")
        if _IN_FILE.fullmatch(code):
            function = context.function(as_text(node, "the function"))
            test: JavaScript = JavaScriptFunction(code, function.source, threshold, function=function)
        elif "depends_on" in context.options:
            raise error_at(node, "an expression reads no files", "remove depends_on, or write file.js:name")
        else:
            test = cls(code, source.function_body(code), threshold)
        if not test.placeholders:
            test._threshold({})
        return test

    def failure(self, subject: Subject) -> str | None:
        return self.measure(subject).failure

    def measure(self, subject: Subject) -> Measurement:
        """Raises CodeError where the code is at fault, since failing on both versions could pass the gate."""
        if len(self.stops) >= MAX_STOPS:
            raise CodeError(str(self.stops[-1]))
        try:
            return self._run(subject)
        except StoppedError as error:
            self.stops.append(error)
            raise

    def validate(self, variables: Variables) -> None:
        """Tries the code on a made-up answer, to find its mistakes before any answer is paid for."""
        self._threshold(variables)
        names = frozenset(variables)
        if names in self.tried:
            return
        for tag in _TEMPLATE_TAG.finditer(self.code):
            if tag[1] in names:
                raise input_error(f"{tag[0]} is not filled into code", f"write context.vars.{tag[1]}")
        try:
            self._run(Subject(Answer(_TRIAL_ANSWER), variables=variables))
        except StoppedError:
            # Code may loop on an answer that it will never get.
            pass
        except CodeError as error:
            remedy = "correct the code; it has the answer's text as output, and context.vars, but no Node"
            raise input_error(str(error), remedy) from None
        self.tried.add(names)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        constant = _CONSTANT.fullmatch(self.code)
        if not constant:
            return None
        remedy = "test the answer, as in output.includes('yes')"
        return FixedResult(constant[1] == "true", f"the code is just {constant[1]}", remedy)

    def limits(self, variables: Variables) -> list[Limit]:
        return [Limit("threshold", self._threshold(variables) or 0, is_looser_when_higher=False)]

    def describe(self) -> str:
        return " ".join(self.code.split())

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.threshold or "")

    @property
    def reads_any_variable(self) -> bool:
        return True

    @property
    def waits_for_process(self) -> bool:
        return True

    def _threshold(self, variables: Variables) -> float | None:
        if self.threshold is None:
            return None
        return as_number(filled(self.threshold, variables), "threshold", low=-float("inf"))

    def _run(self, subject: Subject) -> Measurement:
        variables = subject.variables
        result = ENGINE.run(
            self.body, subject.answer.text, variables, whole_run(subject), subject.answer.context
        )
        for owner, name in result["missing"]:
            if source.relies_on(self.code, name, is_global=owner == "global"):
                raise CodeError(f"the JavaScript reads {_MISSING[owner].format(name)}")
        detail = clip(well_formed(result.get("detail", "")), 300)
        match result["outcome"]:
            case "passed":
                return Measurement(None, result.get("score"), detail)
            case "failed":
                return Measurement(detail or "the JavaScript returned false", result.get("score"), detail)
            case "score":
                return Measurement(
                    self._score_failure(result["score"], self._threshold(variables)), result["score"]
                )
            case "unreadable":
                return Measurement(Unreadable(f"the JavaScript {detail}"))
            case "stopped":
                raise StoppedError(f"the JavaScript {detail}")
        raise CodeError(f"the JavaScript {detail}")

    @staticmethod
    def _score_failure(score: float, threshold: float | None) -> str | None:
        if threshold is None:
            return None if score > 0 else f"scores {score:g}; more than 0 is wanted"
        return None if score >= threshold else f"scores {score:g}; at least {threshold:g} is wanted"


@dataclass(frozen=True)
class JavaScriptFunction(JavaScript):
    """A function in a file, which runs in the user's node. `body` is the file's text."""

    function: CheckCode = field(kw_only=True)

    def measure(self, subject: Subject) -> Measurement:
        context = {"vars": dict(subject.variables), "messages": whole_run(subject)}
        context["context"] = subject.answer.context
        value = call(self.function, subject, context)
        failure = self._failure_of(value, subject.variables)
        number, reason = (value.get("score"), value.get("reason")) if isinstance(value, dict) else (value, "")
        if isinstance(number, bool) or not isinstance(number, int | float):
            return Measurement(failure)
        return Measurement(failure, number, clip(well_formed(str(reason or "")), 300))

    def validate(self, variables: Variables) -> None:
        self._threshold(variables)

    @property
    def own_code(self) -> tuple[CheckCode, ...]:
        return (self.function,)

    @property
    def identity(self) -> tuple[str, ...]:
        return (self.functions[0].rpartition(":")[2], self.body)

    def _failure_of(self, value: Any, variables: Variables) -> str | None:
        match value:
            case True | [True, str()] | {"pass": True}:
                return None
            case [False, str(reason)] | {"pass": False, "reason": str(reason)} if reason:
                return clip(well_formed(reason), 300)
            case False | [False, ""] | {"pass": False}:
                return f"{self.functions[0]} returned false"
            case int() | float():
                return self._score_failure(value, self._threshold(variables))
        # A forgotten `return` must not pass, and must not look like a regression either.
        raise CodeError(f"{self.functions[0]} must return true, false, a number or {{pass, reason}}")


KINDS = {"javascript": JavaScript}
