"""Lets a template loop over, or look into, a variable that is a list or mapping written as text."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prompttest.core.errors import InputError
from prompttest.core.messages import Message
from prompttest.core.nodes import as_typed
from prompttest.suite.cases.cells import parse_collection
from prompttest.suite.prompt import Prompt

# Digits, so that no filter or escaping changes it.
_PROBE = "90210731548"


def read_collections(
    prompt: Prompt, placed: frozenset[str], turns: tuple[Message, ...], variables: Mapping[str, Any]
) -> dict[str, Any]:
    """Reads such text as a list or mapping, unless the prompt prints it whole: then it stays as typed."""
    collections = {}
    for name in placed:
        value = variables.get(name)
        node = parse_collection(value) if isinstance(value, str) and name != "input" else None
        if node is not None:
            collections[name] = as_typed(node)
    values = {**variables, **collections}
    for name in collections:
        with suppress(InputError):
            messages = prompt.render(turns, {**values, name: _PROBE})
            if any(_PROBE in message["content"] for message in messages):
                values[name] = variables[name]
    return values
