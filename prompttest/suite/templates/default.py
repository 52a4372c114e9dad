"""The engines that need no library: `{name}` placeholders, and none at all."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from prompttest import limits, placeholders
from prompttest.models.types import Message
from prompttest.nodes import show
from prompttest.suite.templates.template import MissingVariable, Template, too_long


def compile_default(text: str, includes: Mapping[str, str]) -> Template:
    uses = Counter(match[1] or match[2] for match in placeholders.PLACEHOLDER.finditer(text))

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        try:
            # Measured first, so that an oversized prompt is never built.
            size = sum(count * len(show(values[name])) for name, count in uses.items())
        except KeyError as error:
            raise MissingVariable(error.args[0]) from None
        if size > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        return [{"role": role, "content": placeholders.fill(text, values) if uses else text}]

    return Template(frozenset(uses), render)


def compile_none(text: str, includes: Mapping[str, str]) -> Template:
    return Template(frozenset(), lambda values, role: [{"role": role, "content": text}])
