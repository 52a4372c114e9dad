"""Checks on answers that are JSON."""

import json
import re
from typing import Any, NoReturn

from prompttest import placeholders
from prompttest.checks.check import Context, Kind, Subject, Test
from prompttest.checks.text import comparable, require_true
from prompttest.nodes import Node, Text, as_fields, as_text, clip, error_at, require, show, typed, well_formed

_FENCE = re.compile(r"```[\w-]*[ \t]*\r?\n?")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def parse_strictly(text: str) -> Any:
    """Raises ValueError with a reason for the report."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("is not JSON: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"is not JSON: {error}") from None


def parse_leniently(text: str) -> Any:
    """The whole text, or else what stands in its code fence."""
    try:
        return parse_strictly(text)
    except ValueError:
        if not (opening := _FENCE.search(text)):
            raise
    inside = text[opening.end() :]
    # A fence inside one of the JSON's strings cannot stand at the start of a line.
    return parse_strictly(inside.partition("\n```")[0] if "\n```" in inside else inside.rpartition("```")[0])


def describe(value: Any) -> str:
    return clip(well_formed(json.dumps(value, ensure_ascii=False)), 80)


def same(found: Any, wanted: Any, ignore_case: bool) -> bool:
    """JSON equality: true is not 1, and text is compared as in the text checks."""
    if isinstance(found, str) and isinstance(wanted, str):
        return comparable(found, ignore_case) == comparable(wanted, ignore_case)
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(same, found, wanted, [ignore_case] * len(found)))
    if isinstance(found, dict) and isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(same(found[k], wanted[k], ignore_case) for k in found)
    return isinstance(found, bool) == isinstance(wanted, bool) and bool(found == wanted)


def _read_valid_json(node: Node, context: Context) -> Test:
    require_true(node, "valid_json")

    def failure(subject: Subject) -> str | None:
        try:
            parse_strictly(subject.answer.text)
        except ValueError as error:
            return "is not JSON: it has a code fence" if "```" in subject.answer.text else str(error)
        return None

    return Test(failure)


def _growth(tree: Any) -> int:
    """How often a path may copy the answer: each `[@, @]` doubles it."""
    total, waiting = 1, [tree]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            waiting += node["children"]
            if node["type"].startswith("multi_select") or node.get("value") in ("join", "to_string"):
                total *= max(len(node["children"]), 2)
    return total


def _read_json_value(node: Node, context: Context) -> Test:
    import jmespath

    fields = as_fields(node, "json_value", ("path", "equals"))
    path = as_text(require(fields, "path", "json_value", "order.status"), "the path")
    try:
        expression = jmespath.compile(str(path))
    except (ValueError, RecursionError):
        raise error_at(
            path,
            f'bad path "{path}"',
            'use JMESPath, as in items[0].id; put a key like "a-b" in double quotes',
        ) from None
    if len(path) > 1_000 or _growth(expression.parsed) > 1_000:
        raise error_at(path, "the path is too involved", "split it over several checks")
    equals, ignore_case = fields.get("equals"), context.ignore_case
    variables = placeholders.names_in(equals) if isinstance(equals, Text) else frozenset()

    def failure(subject: Subject) -> str | None:
        try:
            found = expression.search(parse_leniently(subject.answer.text))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            return clip(well_formed(str(error)), 200)
        if equals is None:
            return f"has no {path}" if found is None else None
        if variables:
            # A variable is text as typed, so it may stand for a number or a boolean too.
            wanted = placeholders.fill(show(equals), subject.variables)
            matches = same(
                found, wanted if isinstance(found, str) else typed(Text(wanted, plain=True)), ignore_case
            )
            matches = matches or (isinstance(found, list | dict) and show(found) == wanted)
        else:
            wanted = typed(equals)
            matches = same(found, wanted, ignore_case)
        return None if matches else f"{path} is {describe(found)}, not {describe(wanted)}"

    return Test(failure, variables)


VALID_JSON = Kind(_read_valid_json, {"const": True, "description": "The whole answer parses as JSON."})
KINDS = {
    "valid_json": VALID_JSON,
    "json": VALID_JSON,
    "json_value": Kind(
        _read_json_value,
        {
            "type": "object",
            "description": "The value at a JMESPath equals this one or, without `equals`, is not null.",
            "properties": {"path": {"type": "string"}, "equals": {}},
            "required": ["path"],
            "additionalProperties": False,
        },
        takes_ignore_case=True,
    ),
}
