"""The engines that only put values in the place of names. They need no library, and no child process."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from prompttest.core import limits
from prompttest.core.errors import input_error
from prompttest.core.messages import Message
from prompttest.core.nodes import show
from prompttest.prompts.templates.template import MissingVariable, Template, too_long
from prompttest.prompts.templates.values import as_javascript_prints, parse_structure

# \w leaves out combining marks, which names in Arabic and the Indic scripts need.
_LETTER = r"[\w\u0300-\u036f\u064b-\u065f\u0900-\u0dff]"
WORD = rf"[^\W\d]{_LETTER}*+"
# A word, or words joined by dots and hyphens: `user.name`, `first-name`, `items.0`.
NAME = rf"{WORD}(?:[.-]{_LETTER}++)*+"
# What can only be a placeholder after a bare $: not $USD or $x$, and none of JSON Schema's keys.
DOLLAR_WORD = r"(?!(?:schema|ref|defs|comment)\b)[a-z]\w{2,}+"
ABSENT = object()


@dataclass(frozen=True)
class _Syntax:
    # Its group's name says what a match is, up to the first underscore:
    # - `required`: a placeholder that must have a value.
    # - `likely`: almost surely a placeholder. Without a value it stays text, and the candidate is refused.
    # - `possible`: a placeholder if it has a value, and otherwise text, as `{YYYY-MM-DD}` is.
    # - `literal`: an escape, which stands for the group's text.
    pattern: str
    print_value: Callable[[Any], str] = show


def _either(*patterns: str) -> str:
    return "|".join(patterns)


ENGINES = {
    "default": _Syntax(
        _either(
            rf"\{{\{{ *+(?P<required_double>{WORD}) *+\}}\}}",
            rf"\{{(?P<required_single>{WORD})\}}",
            # Semantic Kernel writes {{$name}} and Go {{.Name}}. ${{ a.b }} is GitHub Actions' own.
            rf"(?<!\$)\{{\{{ *+[$.]?(?P<likely>{NAME}) *+\}}\}}",
            rf"\{{\{{ *+(?P<possible_double>{NAME}) *+\}}\}}",
            rf"\{{(?P<possible_single>{NAME})\}}",
        )
    ),
    # GitHub's prompt files know only this form, without spaces.
    "github": _Syntax(_either(r"\{\{(?P<required>[^\W\d][\w-]*+)\}\}")),
    "dollar": _Syntax(
        _either(
            # $${price} is a currency sign and a placeholder.
            r"\$(?P<literal>\$)(?!\{)",
            rf"\$\{{ *+(?P<required>{NAME}) *+\}}",
            rf"\$(?P<likely>{DOLLAR_WORD})",
            rf"\$(?P<possible>{WORD})",
        )
    ),
    # A template literal. The application may go on to replace names in braces.
    "javascript": _Syntax(
        _either(
            r'\$\{"(?P<literal>\$\{)"\}',
            r"\$\{(?P<required>[\w$.]++)\}",
            rf"\{{\{{ *+(?P<likely>{NAME}) *+\}}\}}",
            rf"\{{(?P<possible_single>{NAME})\}}",
        ),
        as_javascript_prints,
    ),
    "none": _Syntax(_either(r"\A(?!)")),
}


@dataclass(frozen=True)
class Placeholder:
    # "required", "likely", "possible" or "literal".
    kind: str
    name: str
    written: str
    position: int = field(compare=False)


def find_placeholders(engine: str, text: str) -> list[Placeholder]:
    found = []
    for match in islice(re.finditer(ENGINES[engine].pattern, text), limits.PLACEHOLDERS + 1):
        group = str(match.lastgroup)
        found.append(Placeholder(group.partition("_")[0], match[group], match[0], match.start()))
    if len(found) > limits.PLACEHOLDERS:
        raise input_error(f"the prompt has over {limits.PLACEHOLDERS:,} placeholders", "use template: none")
    return found


def look_up(name: str, values: Mapping[str, Any]) -> Any:
    """Finds `user.name` as a variable of that name, or else as a key of `user`. Gives ABSENT for neither."""
    if name in values:
        return values[name]
    first, *keys = name.split(".")
    value = parse_structure(values.get(first, ABSENT))
    for key in keys:
        if isinstance(value, Mapping) and key in value:
            value = value[key]
        elif isinstance(value, list) and key in map(str, range(len(value))):
            value = value[int(key)]
        else:
            return ABSENT
    return value


def compile_text(engine: str, text: str) -> Template:
    placeholders = find_placeholders(engine, text)
    distinct = list(dict.fromkeys(placeholders))

    def replacement(placeholder: Placeholder, values: Mapping[str, Any]) -> str:
        if placeholder.kind == "literal":
            return placeholder.name
        value = look_up(placeholder.name, values)
        if value is not ABSENT:
            return ENGINES[engine].print_value(value)
        if placeholder.kind == "required":
            raise MissingVariable(placeholder.name)
        return placeholder.written

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        replacements = {placeholder.written: replacement(placeholder, values) for placeholder in distinct}
        pieces, position = [], 0
        for placeholder in placeholders:
            pieces += [text[position : placeholder.position], replacements[placeholder.written]]
            position = placeholder.position + len(placeholder.written)
        pieces.append(text[position:])
        # Measured first, so that an oversized prompt is never built.
        if sum(map(len, pieces)) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        return [{"role": role, "content": "".join(pieces)}]

    paths, optional = set(), set()
    for placeholder in distinct:
        path = tuple(placeholder.name.split("."))
        if placeholder.kind in ("required", "likely") or path == ("input",):
            paths.add(path)
        if placeholder.kind != "literal":
            optional |= {placeholder.name, path[0]}
    return Template(render, frozenset(paths), frozenset(optional))
