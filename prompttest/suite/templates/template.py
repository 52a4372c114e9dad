"""What every template engine provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from prompttest import limits
from prompttest.errors import InputError, input_error
from prompttest.models.types import Message


class MissingVariable(Exception):
    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True)
class Template:
    # Every variable that it may read.
    variables: frozenset[str]
    # Takes the values, and the role of text that names none. Raises MissingVariable or InputError.
    render: Callable[[Mapping[str, Any], str], list[Message]]


def too_long() -> InputError:
    return input_error(
        f"the filled-in prompt is over {limits.TEMPLATE_CHARACTERS:,} characters",
        "shorten the prompt or its values",
    )
