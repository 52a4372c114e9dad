"""A check's value, with a case's variables filled in."""

import re
from collections.abc import Collection
from typing import Any

from prompttest.checks.check import FixedResult, Variables, quoted
from prompttest.core import placeholders
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, Text, as_flag, as_text, error_at, show

# `{items[0]}` and `{{ name | upper }}`, which would stay as they are written.
_EXPRESSION = re.compile(r"\{[\w.]++\[[^\]{}]++\][\w.]*+\}|\{\{ *+[\w.]++ *+[|\[(][^{}]*+\}\}")


def read_template(node: Node, what: str) -> Text:
    """Reads text that may hold placeholders."""
    template = as_text(node, what)
    if expression := _EXPRESSION.search(template):
        raise error_at(
            node,
            f"{quoted(expression[0])} would not be filled in",
            "a check takes only names, as in {order} or {items.0.id}; for literal braces, use a pattern",
        )
    return template


def require_true(node: Node, kind: str) -> None:
    if node != "" and not as_flag(node, kind):
        raise error_at(node, f"{kind} cannot be false", f"remove the check, or write not: {kind}")


def refuse_final_line_break(text: Text, remedy: str) -> None:
    """YAML's `|` and `>` add a line break that nobody means to look for."""
    if re.search(r"[^\s,:`-]\n\Z", text):
        raise error_at(text, f"{quoted(text.strip())} ends in a line break, which must match too", remedy)


def filled(template: Text, variables: Variables) -> Text:
    """Fills in a template that is then read as a number or a name."""
    return Text(placeholders.fill(template, variables), template.path, template.line)


def sole_name(template: str) -> str | None:
    """The placeholder's name, if the template is that placeholder and nothing else."""
    match = placeholders.PATH_PLACEHOLDER.fullmatch(template.strip())
    return placeholders.name_of(match) if match else None


def is_empty(value: Any) -> bool:
    return value is None or not show(value).strip()


def empty_variable(names: Collection[str], passes: bool) -> FixedResult:
    """The result of a test that has nothing to look for, because these variables are empty."""
    listed = " and ".join(f"{{{name}}}" for name in sorted(names))
    remedy = "give it a value, or move the check to the cases that have one"
    return FixedResult(passes, f"{listed} is empty", remedy)


def text_choices(names: Collection[str], variables: Variables, any_list: bool) -> list[dict[str, str]]:
    """Gives the text for each name: one set, or one for each item where a variable is a list.

    `expected` as a list means any one of them. Another list might mean all of them, so it is taken
    only with `any_list`. Raises InputError.
    """
    values = {name: placeholders.look_up(name, variables) for name in sorted(names)}
    lists = [name for name, value in values.items() if isinstance(value, list)]
    if not lists:
        return [_as_texts(values)]
    name = lists[0]
    if name != "expected" and not any_list:
        raise input_error(
            f"{{{name}}} is a list, which could mean any one of them or all",
            f"name its items under any_of or all_of, as {{{name}.0}} and {{{name}.1}}; "
            "not_contains takes a list, and so does expected",
        )
    return [_as_texts({**values, name: item}) for item in values[name]]


def _as_texts(values: dict[str, Any]) -> dict[str, str]:
    texts = {}
    for name, value in values.items():
        if isinstance(value, list | dict):
            key = next(iter(value), "key") if isinstance(value, dict) else 0
            raise input_error(
                f"{{{name}}} is {quoted(show(value))}, which is not text",
                f"name one part, as in {{{name}.{key}}}, or compare it as JSON with equals",
            )
        # A file or a YAML block ends in a line break, which is no part of what to look for.
        texts[name] = "" if value is None else show(value).rstrip("\r\n")
    return texts
