"""Lets a template loop over, or look into, a variable that is a list or mapping written as text."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prompttest.core import documents
from prompttest.core.errors import InputError
from prompttest.core.messages import Message
from prompttest.core.nodes import Fields, Items, Text, as_typed
from prompttest.prompts.prompt import Prompt

# Python's parser needs far more memory than the text that it reads.
MAX_PYTHON_LITERAL = 100_000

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


def parse_collection(text: str) -> Items | Fields | None:
    """Reads a list or mapping that is written as JSON, or as pandas writes one. None for any other text."""
    path, line = (text.path, text.line) if isinstance(text, Text) else ("", 1)
    text = text.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return None
    try:
        node = documents.parse_json(_python_as_json(text) or text, path, line)
    except InputError:
        return None
    return None if isinstance(node, Text) else node


def _python_as_json(text: str) -> str | None:
    if "'" not in text[:50] or len(text) > MAX_PYTHON_LITERAL:
        return None
    try:
        value = ast.literal_eval(text)
        # numpy prints ['a' 'b'], which Python would read as one string.
        return json.dumps(value) if repr(value) == text else None
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
