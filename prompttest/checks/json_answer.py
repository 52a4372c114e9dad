"""Reads an answer as JSON, whole or at a JMESPath, and the `valid_json` check."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn, Self

from prompttest.checks.check import CheckKind, Context, Subject, Variables, described
from prompttest.checks.values import require_true
from prompttest.core import placeholders
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, as_text, errors_at, show
from prompttest.core.text import clip, well_formed

_FENCE = re.compile(r"```[\w-]*[ \t]*\r?\n?")

MAX_PATH_CHARACTERS = 1_000
MAX_COPIES = 1_000


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def parse_strictly(text: str) -> Any:
    """Parses the whole text. Raises ValueError with a reason for the report."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("is not JSON: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"is not JSON: {error}") from None


def parse_leniently(text: str) -> Any:
    """Parses the whole text, or else what stands in its code fence. Raises ValueError."""
    try:
        return parse_strictly(text)
    except ValueError:
        opening = _FENCE.search(text)
        if not opening:
            raise
    inside = text[opening.end() :]
    # A fence inside one of the JSON's strings cannot stand at the start of a line.
    if "\n```" in inside:
        return parse_strictly(inside.partition("\n```")[0])
    return parse_strictly(inside.rpartition("```")[0])


def as_json(value: Any) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False))


def short_json(value: Any) -> str:
    return clip(as_json(value), 80)


@dataclass(frozen=True)
class ValidJson(CheckKind):
    schema = described("The whole answer parses as JSON.", {"const": True})
    is_about_form = True

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        require_true(node, "valid_json")
        return cls()

    def failure(self, subject: Subject) -> str | None:
        try:
            parse_strictly(subject.answer.text)
        except ValueError as error:
            return "is not JSON: it has a code fence" if "```" in subject.answer.text else str(error)
        return None

    def describe(self) -> str:
        return ""


@dataclass(frozen=True)
class JsonPath:
    template: str

    @classmethod
    def read(cls, node: Node) -> Self:
        path = cls(str(as_text(node, "the path")))
        if not path.placeholders:
            with errors_at(node):
                path.compile({})
        return path

    @property
    def placeholders(self) -> frozenset[str]:
        return placeholders.names_in(self.template)

    def fill(self, variables: Variables) -> str:
        """Fills in the path. A value cannot end the quotes of a filter such as `[?name == '{name}']`."""
        texts = {name: show(placeholders.look_up(name, variables)) for name in self.placeholders}
        escaped = {name: text.replace("'", "\\'") for name, text in texts.items()}
        return placeholders.fill(self.template, escaped)

    def compile(self, variables: Variables) -> Any:
        return _compile(self.fill(variables))

    def find(self, answer: str, variables: Variables) -> Any:
        """Gives the value at the path, or None. Raises ValueError with a reason for the report."""
        expression = self.compile(variables)
        try:
            return expression.search(parse_leniently(answer))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise ValueError(clip(well_formed(str(error)), 200)) from None


@lru_cache(maxsize=1024)
def _compile(path: str) -> Any:
    import jmespath
    from jmespath.exceptions import ArityError, UnknownFunctionError

    try:
        expression = jmespath.compile(path)
    except (ValueError, RecursionError):
        remedy = 'use JMESPath, as in items[0].id; put a key like "a-b" in double quotes'
        raise input_error(f'bad path "{path}"', remedy) from None
    if len(path) > MAX_PATH_CHARACTERS or _copies(expression.parsed) > MAX_COPIES:
        raise input_error("the path is too involved", "split it over several checks")
    # Functions are looked up only when they are called.
    try:
        expression.search({})
    except (ArityError, UnknownFunctionError) as error:
        raise input_error(f'bad path "{path}": {error}', "see JMESPath's list of functions") from None
    except (ValueError, TypeError, OverflowError, RecursionError):
        pass
    return expression


def _copies(tree: Any) -> int:
    """How often a path may copy the answer: each `[@, @]` doubles it."""
    total, waiting = 1, [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            waiting += node["children"]
            if node["type"].startswith("multi_select") or node.get("value") in ("join", "to_string"):
                total *= max(len(node["children"]), 2)
    return total


KINDS = {"valid_json": ValidJson, "json": ValidJson}
