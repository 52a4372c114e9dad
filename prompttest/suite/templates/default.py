"""The engines that need no library: `{name}` placeholders, and none at all."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any

from prompttest import limits, placeholders
from prompttest.errors import input_error
from prompttest.models.types import Message
from prompttest.nodes import show
from prompttest.suite.templates.template import MissingVariable, Template, too_long

# GitHub's prompt files know only this form, without spaces.
_GITHUB_PLACEHOLDER = re.compile(r"\{\{([^\W\d][\w-]*)\}\}")
MOST_PLACEHOLDERS = 100_000


def _substituting(text: str, placeholder: re.Pattern[str]) -> Template:
    def name_of(match: re.Match[str]) -> str:
        return match[match.lastindex or 0]

    uses = Counter(map(name_of, islice(placeholder.finditer(text), MOST_PLACEHOLDERS + 1)))
    if uses.total() > MOST_PLACEHOLDERS:
        raise input_error(f"the prompt has over {MOST_PLACEHOLDERS:,} placeholders", "use template: none")

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        try:
            shown = {name: show(values[name]) for name in uses}
        except KeyError as error:
            raise MissingVariable(error.args[0]) from None
        # Measured first, so that an oversized prompt is never built.
        if sum(count * len(shown[name]) for name, count in uses.items()) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        content = placeholder.sub(lambda match: shown[name_of(match)], text) if uses else text
        return [{"role": role, "content": content}]

    return Template(frozenset(uses), render)


def compile_default(text: str, includes: Mapping[str, str]) -> Template:
    return _substituting(text, placeholders.PLACEHOLDER)


def compile_github(text: str, includes: Mapping[str, str]) -> Template:
    return _substituting(text, _GITHUB_PLACEHOLDER)


def compile_none(text: str, includes: Mapping[str, str]) -> Template:
    return Template(frozenset(), lambda values, role: [{"role": role, "content": text}])
