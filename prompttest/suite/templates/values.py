"""For engines that compute: `FALSE` and `1.10` print as typed, and still mean what they say."""

import operator
from collections.abc import Callable
from typing import Any

from prompttest.nodes import Text, show, typed

# Spreadsheets save their booleans in the user's language.
_BOOLEANS = {
    **dict.fromkeys(("true", "True", "TRUE", "WAHR", "VRAI", "VERDADERO"), True),
    **dict.fromkeys(("false", "False", "FALSE", "FALSCH", "FAUX", "FALSO"), False),
}


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: "Spelled", other: Any) -> Any:
        is_text = isinstance(other, str) and not isinstance(other, Spelled)
        return compare(str(self), other) if is_text else compare(self._value, meaning(other))

    return method


class Spelled(str):
    """Text beside other text, and a number or a boolean beside those."""

    _value: float

    def __new__(cls, spelling: str, value: float) -> "Spelled":
        self = super().__new__(cls, spelling)
        self._value = value
        return self

    def __bool__(self) -> bool:
        return bool(self._value)

    __hash__ = str.__hash__
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


def meaning(value: Any) -> Any:
    return value._value if isinstance(value, Spelled) else value


def prepared(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: prepared(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [prepared(item) for item in value]
    if isinstance(value, str) and len(value) < 40:
        meant = _BOOLEANS[value] if value in _BOOLEANS else typed(Text(value, plain=True))
        if isinstance(meant, bool) or (isinstance(meant, int | float) and show(meant) != value):
            return Spelled(value, meant)
    return value
