"""What every template engine provides."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from prompttest.core import limits
from prompttest.core.errors import InputError, input_error
from prompttest.core.messages import Message
from prompttest.core.text import clip, well_formed

# Stands around a role in filled-in text. It is random so that no value can hold it, and digits so that
# a change of letter case leaves it whole.
MARK = f"\0{int.from_bytes(os.urandom(12))}\0"
# The role of the empty message that holds the place of a case's turns.
HISTORY = "history"

# A variable's name and the keys below it, as ("user", "name") for `user.name`.
ValuePath: TypeAlias = tuple[str, ...]
# The step from a list to its items, as in ("documents", EACH, "title").
EACH = "*"


@dataclass(frozen=True)
class Include:
    """Another file that a template asks for."""

    name: str
    line: int
    optional: bool = False


class MissingVariable(Exception):
    """Raised by an engine, which does not know the prompt's file."""

    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True)
class Template:
    # Takes the values, and the role of text that names none. Raises MissingVariable or InputError.
    render: Callable[[Mapping[str, Any], str], list[Message]]
    # The values that it reads.
    paths: frozenset[ValuePath] = frozenset()
    # Names that it reads if they have a value, and that may otherwise be plain text or an item's keys.
    optional: frozenset[str] = frozenset()
    # Whether it uses all the values at once, as Handlebars' `{{json this}}` does.
    reads_all: bool = False


def too_long() -> InputError:
    return input_error(
        f"the filled-in prompt is over {limits.TEMPLATE_CHARACTERS:,} characters",
        "shorten the prompt or its values",
    )


def cannot_fill(error: Exception) -> InputError:
    """Words an engine's own error for the user."""
    if isinstance(error, RecursionError):
        return input_error("the template includes or calls itself without end", "end the recursion")
    cause = clip(well_formed(str(error)), 200)
    return input_error(f"the template cannot be filled in: {cause}", "check the tag and the case's values")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
