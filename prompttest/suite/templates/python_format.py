"""`template: format`: Python's str.format, on plain data only."""

import re
from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Any

from prompttest import limits
from prompttest.errors import input_error
from prompttest.models.types import Message
from prompttest.nodes import clip, show
from prompttest.suite.templates import budget
from prompttest.suite.templates.template import MissingVariable, Template, too_long
from prompttest.suite.templates.values import meaning, prepared

_FIELD = re.compile(r"([^\W\d][^\s.\[\]\"']*)((?:\.\w+|\[[^\[\]]+\])*)")
_BRACES = "write {{ and }} for literal braces, or remove template: format"


def _fields(text: str, nested: bool = False) -> Iterator[str]:
    position = 0
    try:
        for literal, field, specification, _ in Formatter().parse(text):
            position += literal.count("\n")
            if field is not None:
                if not (match := _FIELD.fullmatch(field)):
                    raise ValueError(f"{{{clip(field, 40)}}} is no placeholder")
                yield match[1]
                if specification and not nested:
                    yield from _fields(specification, nested=True)
    except ValueError as error:
        raise input_error(f"bad format template: {error}", _BRACES, line=position + 1) from None


class _DataFormatter(Formatter):
    _length = 0

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[Any, str]:
        """`.key` reads a mapping's key, like `[key]`. Attributes would lead to Python's own objects."""
        if not (match := _FIELD.fullmatch(field_name)):
            raise ValueError(f"{{{field_name}}} is no placeholder")
        if match[1] not in kwargs:
            raise MissingVariable(match[1])
        value = kwargs[match[1]]
        for dotted, indexed in re.findall(r"\.(\w+)|\[([^\]]+)\]", match[2]):
            key = dotted or indexed
            if isinstance(value, Mapping) and key in value:
                value = value[key]
            elif isinstance(value, list | tuple) and key.isdecimal() and int(key) < len(value):
                value = value[int(key)]
            else:
                raise ValueError(f'{{{field_name}}} finds no "{key}"')
        return value, match[1]

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return show(value) if conversion == "s" else super().convert_field(value, conversion)

    def format_field(self, value: Any, format_spec: str) -> str:
        if any(int(width) > limits.TEMPLATE_CHARACTERS for width in re.findall(r"\d+", format_spec)):
            raise too_long()
        wants_number = format_spec.endswith((*"bdeEfFgGnoxX%,_",))
        value = meaning(prepared(value)) if wants_number else value
        is_number = type(value) in (int, float)
        text = format(value if is_number else show(value), format_spec)
        self._length += len(text)
        if self._length > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        budget.current().step()
        return text


def compile_format(text: str, includes: Mapping[str, str]) -> Template:
    if text.count("{") > 50 * budget.TAGS:
        raise input_error(f"the template has over {50 * budget.TAGS:,} braces", "pass data in a variable")

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        try:
            with budget.metered():
                return [{"role": role, "content": _DataFormatter().vformat(text, (), values)}]
        except (ValueError, OverflowError) as error:
            raise input_error(
                f"the template cannot be filled in: {clip(str(error), 200)}", "check the case's values"
            ) from None

    return Template(frozenset(_fields(text)), render)
