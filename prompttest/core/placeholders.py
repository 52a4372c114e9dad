"""Placeholders: `{name}` and `{{ name }}` stand for a variable, and every other brace is text."""

import re
from collections.abc import Mapping
from typing import Any

from prompttest.core.errors import input_error, suggest
from prompttest.core.nodes import show

# \w leaves out combining marks, which names in Arabic and the Indic scripts need.
_NAME_CHARACTER = r"[\w\u0300-\u036f\u064b-\u065f\u0900-\u0dff]"
_NAME = rf"[^\W\d]{_NAME_CHARACTER}*+"
_PATH = rf"{_NAME}(?:[.-]{_NAME_CHARACTER}++)*+"


def _in_braces(name: str) -> re.Pattern[str]:
    return re.compile(rf"\{{\{{ *({name}) *\}}\}}|\{{({name})\}}")


# Plain names only, as in prompts.
PLACEHOLDER = _in_braces(_NAME)
# Also `{order-id}`, `{policy.word}` and `{items.0}`, as in checks.
PATH_PLACEHOLDER = _in_braces(_PATH)


def name_of(match: re.Match[str]) -> str:
    return match[1] or match[2]


def names_in(text: str) -> frozenset[str]:
    """The placeholders' names as they are written, dots included."""
    return frozenset(map(name_of, PATH_PLACEHOLDER.finditer(text)))


def top_level(name: str) -> str:
    return name.partition(".")[0]


def look_up(name: str, variables: Mapping[str, Any]) -> Any:
    """Gives the variable of that name, or else follows the name's dots. Raises InputError."""
    if name in variables:
        return variables[name]
    value: Any = variables
    for step in name.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        known = value if isinstance(value, Mapping) else {}
        if step not in known:
            remedy = "give the case one" if step == "expected" else suggest(step, known, "add it under vars")
            raise input_error(f'the case has no "{name}"', remedy)
        value = known[step]
    return value


def fill(text: str, variables: Mapping[str, Any]) -> str:
    """Fills in one pass, so a value that looks like a placeholder stays literal. Raises InputError."""
    return PATH_PLACEHOLDER.sub(lambda match: show(look_up(name_of(match), variables)), text)
