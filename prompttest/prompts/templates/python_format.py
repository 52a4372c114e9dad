"""`template: format`: Python's str.format, on plain data only."""

import re
from collections.abc import Iterator, Mapping
from string import Formatter
from typing import Any

from prompttest.core.errors import input_error
from prompttest.core.messages import Message
from prompttest.core.text import clip
from prompttest.prompts.templates.template import MissingVariable, Template, ValuePath, cannot_fill
from prompttest.prompts.templates.values import meaning, spelled

_FIELD = re.compile(r"([^\W\d][^\s.\[\]\"']*)((?:\.\w+|\[[^\[\]]+\])*)")
_NUMBER_FORMATS = (*"bdeEfFgGnoxX%,_",)


def _path(field: str) -> ValuePath:
    match = _FIELD.fullmatch(field)
    if not match:
        raise ValueError(f"{{{clip(field, 40)}}} is no placeholder")
    keys = [dotted or indexed for dotted, indexed in re.findall(r"\.(\w+)|\[([^\]]+)\]", match[2])]
    return (match[1], *keys)


def _paths(text: str) -> Iterator[ValuePath]:
    line = 1
    try:
        for literal, field, specification, _ in Formatter().parse(text):
            line += literal.count("\n")
            if field is None:
                continue
            yield _path(field)
            # A width may be a placeholder itself, as in {name:>{width}}.
            for _, inner, _, _ in Formatter().parse(specification or ""):
                if inner is not None:
                    yield _path(inner)
    except ValueError as error:
        remedy = "str.format would fail on it too; write {{ and }} for literal braces"
        raise input_error(f"bad format template: {error}", remedy, line=line) from None


class _DataFormatter(Formatter):
    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[Any, str]:
        """Reads `.key` as a mapping's key, like `[key]`. Attributes would lead to Python's own objects."""
        name, *keys = _path(field_name)
        if name not in kwargs:
            raise MissingVariable(name)
        value = kwargs[name]
        for key in keys:
            if isinstance(value, Mapping) and key in value:
                value = value[key]
            elif isinstance(value, list | tuple) and key.isdecimal() and int(key) < len(value):
                value = value[int(key)]
            else:
                raise ValueError(f'{{{field_name}}} finds no "{key}"')
        return value, name

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.endswith(_NUMBER_FORMATS):
            value = meaning(spelled(value))
        return format(value, format_spec)


def compile_format(text: str, includes: Mapping[str, str]) -> Template:
    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        try:
            return [{"role": role, "content": _DataFormatter().vformat(text, (), values)}]
        except (ValueError, TypeError, OverflowError) as error:
            raise cannot_fill(error) from None

    return Template(render, frozenset(_paths(text)))
