"""Finds what JSON Schema would ignore in silence, so that a schema checks all that it seems to."""

import re
from collections.abc import Callable, Collection
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

from prompttest.core.errors import input_error, suggest

# Keywords that check nothing, or that another keyword reads.
_PASSIVE = frozenset(
    {
        "title",
        "description",
        "default",
        "examples",
        "deprecated",
        "readOnly",
        "writeOnly",
        "definitions",
        "id",
    }
    | {"$schema", "$id", "$defs", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$comment", "$vocabulary"}
    | {"contentEncoding", "contentMediaType", "contentSchema", "then", "else", "minContains", "maxContains"}
    | {"exclusiveMinimum", "exclusiveMaximum", "example", "discriminator", "propertyOrdering", "nullable"}
)
_KEYWORDS_BY_TYPE = {
    "string": {"minLength", "maxLength", "pattern"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains"},
    "object": {"properties", "required", "minProperties", "maxProperties"},
}
_OTHER_DRAFTS = {
    "dependencies": "write dependentRequired or dependentSchemas, or name draft-07 in $schema",
    "additionalItems": "write prefixItems and items, or name draft-07 in $schema",
    **dict.fromkeys(
        ("prefixItems", "dependentRequired", "dependentSchemas", "unevaluatedProperties", "const", "if"),
        "remove $schema, so that the newest draft is used",
    ),
}
# What people write for a keyword that is spelled quite otherwise.
_OTHER_NAMES = {"min": "minimum", "max": "maximum", "regex": "pattern", "choices": "enum", "values": "enum"}

# RFC 3339, which asks for seconds and an offset.
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_DURATION = re.compile(r"P(\d+W|(?=.)(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+S)?)?)", re.ASCII)
_HOST_LABEL = re.compile(r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)")
_URI_CHARACTERS = re.compile(r"([\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*+", re.ASCII)


def refuse_mistakes(schema: dict[str, Any], keywords: Collection[str]) -> None:
    """Checks one schema, without those inside it. `keywords` are its draft's. Raises InputError."""
    known = _PASSIVE.union(keywords)
    for key in schema:
        if key not in known and not key.startswith("x-"):
            _refuse_unless_note(key, schema, known)
    if "patternProperties" in schema:
        raise input_error("patternProperties is not supported", "use propertyNames with additionalProperties")
    _refuse_unchecked_format(schema.get("format"))
    _refuse_keywords_of_other_types(schema)
    if schema.get("enum") == []:
        raise input_error("the schema's enum is empty, so no value fits it", "list the values")
    if schema.get("additionalProperties") is False and isinstance(schema.get("required"), list):
        properties = schema.get("properties", {})
        for name in schema["required"]:
            if name not in properties:
                remedy = suggest(name, properties, "add it under properties")
                raise input_error(f'the schema requires "{name}", and does not allow it', remedy)


def _refuse_unless_note(key: str, schema: dict[str, Any], known: frozenset[str]) -> None:
    """An unknown key is a harmless note, unless it looks like a keyword or a property."""
    from difflib import get_close_matches

    message = f'"{key}" is no keyword of the schema, so it checks nothing'
    if key in _OTHER_DRAFTS:
        raise input_error(message, _OTHER_DRAFTS[key])
    spellings = {keyword.lower(): keyword for keyword in known - _PASSIVE} | _OTHER_NAMES
    close = get_close_matches(key.lower().replace("_", ""), spellings, n=1, cutoff=0.75)
    if close:
        raise input_error(message, f'did you mean "{spellings[close[0]]}"?')
    value = schema[key]
    holds_schema = isinstance(value, dict) and not known.isdisjoint(value)
    if holds_schema or known.isdisjoint(schema):
        raise input_error(message, f"write {{type: object, properties: {{{key}: {{type: ...}}}}}}")


def _refuse_unchecked_format(name: object) -> None:
    if isinstance(name, str) and name not in CHECKED_FORMATS + HINT_FORMATS:
        otherwise = f"write a pattern in its place, or use one of: {', '.join(CHECKED_FORMATS)}"
        raise input_error(
            f'the schema\'s format "{name}" cannot be checked', suggest(name, CHECKED_FORMATS, otherwise)
        )


def _refuse_keywords_of_other_types(schema: dict[str, Any]) -> None:
    written = schema.get("type")
    if not isinstance(written, str):
        return
    if schema.get("nullable") is True:
        raise input_error('"nullable" has no effect in JSON Schema', f'write type: [{written}, "null"]')
    own_type = "number" if written == "integer" else written
    for other_type, keywords in _KEYWORDS_BY_TYPE.items():
        misplaced = sorted(keywords.intersection(schema))
        if other_type != own_type and misplaced:
            usable = ", ".join(sorted(_KEYWORDS_BY_TYPE.get(own_type, ["enum"])))
            message = f'"{misplaced[0]}" checks nothing beside type: {written}'
            raise input_error(message, f"move it to where the {other_type} is, or use one of: {usable}")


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
