"""The default template: `{name}` and `{{ name }}` are placeholders, and every other brace is text."""

import re
from collections.abc import Mapping
from typing import Any

from prompttest.nodes import show

# \w leaves out combining marks, which names in Arabic and the Indic scripts need.
_NAME = r"[^\W\d][\w\u0300-\u036f\u064b-\u065f\u0900-\u0dff]*"
PLACEHOLDER = re.compile(rf"\{{\{{ *({_NAME}) *\}}\}}|\{{({_NAME})\}}")


def names_in(text: str) -> frozenset[str]:
    return frozenset(match[1] or match[2] for match in PLACEHOLDER.finditer(text))


def fill(text: str, variables: Mapping[str, Any]) -> str:
    """One pass, so a value that looks like a placeholder stays literal. Raises KeyError."""
    return PLACEHOLDER.sub(lambda match: show(variables[match[1] or match[2]]), text)
