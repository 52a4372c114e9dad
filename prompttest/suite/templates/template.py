"""What every template engine provides."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from prompttest import limits
from prompttest.errors import InputError, input_error
from prompttest.models.types import Message

# Stands around a role in filled-in text. It is random so that no value can hold it, and digits so that
# a change of letter case leaves it whole.
MARK = f"\0{int.from_bytes(os.urandom(12))}\0"


@dataclass(frozen=True)
class Include:
    """Another file that a template asks for."""

    name: str
    line: int
    optional: bool = False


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
