"""The values of JSON Schema's `format` that are checked."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

# RFC 3339, which asks for seconds and an offset.
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_DURATION = re.compile(r"P(\d+W|(?=.)(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+S)?)?)", re.ASCII)
_HOST_LABEL = re.compile(r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)")
_URI_CHARACTERS = re.compile(r"([\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*+", re.ASCII)


def _is_date_time(text: str) -> bool:
    return bool(_DATE_TIME.fullmatch(text.upper()) and datetime.fromisoformat(text.upper()))


def _is_time(text: str) -> bool:
    return _is_date_time(f"2000-01-01T{text}")


def _is_duration(text: str) -> bool:
    return bool(_DURATION.fullmatch(text))


def _is_hostname(text: str) -> bool:
    return len(text) <= 253 and all(map(_HOST_LABEL.fullmatch, text.removesuffix(".").split(".")))


def _is_uri_reference(text: str) -> bool:
    return bool(_URI_CHARACTERS.fullmatch(text))


def _is_uri(text: str) -> bool:
    return _is_uri_reference(text) and bool(urlsplit(text).scheme)


# jsonschema checks these by itself. For the others it needs a package each, and skips them without it.
_BUILT_IN = ("date", "email", "ipv4", "ipv6", "uuid")
_OWN = {
    "date-time": _is_date_time,
    "time": _is_time,
    "duration": _is_duration,
    "hostname": _is_hostname,
    "uri": _is_uri,
    "uri-reference": _is_uri_reference,
}
CHECKED_FORMATS = (*_BUILT_IN, *_OWN)
# OpenAPI's and Gemini's hints on how to store or show a value. They ask nothing of an answer.
HINT_FORMATS = ("binary", "double", "enum", "float", "int32", "int64", "password")


def _holds(is_valid: Callable[[str], bool], value: object) -> bool:
    return not isinstance(value, str) or is_valid(value)


@cache
def format_checker() -> Any:
    import jsonschema

    checker = jsonschema.FormatChecker(_BUILT_IN)
    for name, is_valid in _OWN.items():
        checker.checks(name, raises=ValueError)(partial(_holds, is_valid))
    return checker
