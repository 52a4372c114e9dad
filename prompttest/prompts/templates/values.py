"""Gives a case's values the meaning that they have in an application, for engines that compute."""

import ast
import json
import operator
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from prompttest.core.errors import InputError, input_error
from prompttest.core.nodes import BOOLEANS, Text, show, typed

# Spreadsheets save their booleans in the user's language.
_BOOLEANS = {word.upper(): value for word, value in BOOLEANS.items()}
_BOOLEANS |= {"true": True, "True": True, "false": False, "False": False}
_MAX_NUMBER_CHARACTERS = 40


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: "Spelled", other: Any) -> Any:
        if isinstance(other, str) and not isinstance(other, Spelled):
            return compare(str(self), other)
        return compare(self._value, meaning(other))

    return method


class Spelled(str):
    """A number or boolean such as `1.10` or `FALSE`, which prints as it was typed.

    Compared with text it is text. In conditions and arithmetic it is its value.
    """

    _value: float

    def __new__(cls, spelling: str, value: float) -> "Spelled":
        self = super().__new__(cls, spelling)
        self._value = value
        return self

    def __bool__(self) -> bool:
        return bool(self._value)

    def __float__(self) -> float:
        return float(self._value)

    def __abs__(self) -> float:
        return abs(self._value)

    def __round__(self, digits: int | None = None) -> float:
        return round(self._value, digits)

    __hash__ = str.__hash__
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


def meaning(value: Any) -> Any:
    """Returns the number or boolean behind a Spelled, and any other value as it is."""
    return value._value if isinstance(value, Spelled) else value


def map_scalars(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Copies lists and mappings, with all else in them converted."""
    if isinstance(value, dict):
        return {key: map_scalars(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [map_scalars(item, convert) for item in value]
    return convert(value)


def spelled(value: Any) -> Any:
    """Makes a Spelled of text that spells a boolean or a number in an unusual way."""
    if not isinstance(value, str) or len(value) >= _MAX_NUMBER_CHARACTERS:
        return value
    if value in _BOOLEANS:
        return Spelled(value, _BOOLEANS[value])
    meant = typed(Text(value, plain=True))
    if isinstance(meant, int | float) and show(meant) != value:
        return Spelled(value, meant)
    return value


def parse_structure(value: Any) -> Any:
    """Reads text that spells a list or a mapping, as a table's cell or a file does. All else stays."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    # pandas writes a list into a cell as Python prints it.
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return json.loads(json.dumps(ast.literal_eval(value.strip())))
    return value


def with_structure(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Parses the values of these names, which the template loops over or takes keys from."""
    return {name: parse_structure(value) if name in names else value for name, value in values.items()}


def not_a_list(name: str) -> InputError:
    return input_error(
        f'the template loops over "{name}", which is text and not a list',
        'write it as a list; in a table\'s cell, as ["one", "two"]',
    )


def as_javascript_prints(value: Any) -> str:
    """Gives the text that a JavaScript template engine makes of a value."""
    if value is None:
        return ""
    if isinstance(value, list):
        return ",".join(map(as_javascript_prints, value))
    if isinstance(value, dict):
        return "[object Object]"
    return show(value) if isinstance(value, bool) else str(value)


def as_compact_json(value: Any, indent: int | None = None, **options: Any) -> str:
    """Writes JSON as JavaScript's `JSON.stringify` does."""
    separators = None if indent else (",", ":")
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=separators, **options)
