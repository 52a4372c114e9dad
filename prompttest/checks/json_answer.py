"""Reads an answer as JSON, and the `valid_json` check."""

import json
import re
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from prompttest.checks.check import CheckKind, Context, Subject, described
from prompttest.checks.values import require_true
from prompttest.core.nodes import Node
from prompttest.core.text import clip, well_formed

_FENCE = re.compile(r"```[\w-]*[ \t]*\r?\n?")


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


KINDS = {"valid_json": ValidJson, "json": ValidJson}
