"""Builds a JSON Schema validator that uses RE2, fills in variables, and cannot run for long."""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from prompttest.checks.check import Variables
from prompttest.checks.json_answer import short_json
from prompttest.checks.json_compare import FromVariable, example_of, fill_json, matches, names_in_json
from prompttest.checks.normalise import EXACT
from prompttest.checks.regex import Regex
from prompttest.checks.schema_formats import format_checker
from prompttest.checks.values import filled, sole_name
from prompttest.core import placeholders
from prompttest.core.nodes import Text, as_number

MAX_SECONDS = 0.9

BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_BRANCHING = ("$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf")
# The library hands a keyword nothing of ours, so these carry what one run needs.
_DEADLINE: ContextVar[float] = ContextVar("deadline")
_VARIABLES: ContextVar[Variables] = ContextVar("variables")


class TooSlowError(Exception):
    pass


def build_validator(schema: dict[str, Any], draft: Any) -> Any:
    import referencing

    # An empty registry, because the default one fetches addresses.
    return _extended(draft)(schema, registry=referencing.Registry(), format_checker=format_checker())


def first_error(validator: Any, value: Any, variables: Variables) -> Any:
    """Gives the first way in which the value does not fit, or None. Raises TooSlowError."""
    _DEADLINE.set(time.thread_time() + MAX_SECONDS)
    _VARIABLES.set(variables)
    return next(validator.iter_errors(value), None)


def filled_bound(keyword: str, written: Any, variables: Variables) -> Any:
    if not isinstance(written, str):
        return written
    number = as_number(filled(Text(written), variables), keyword, low=-float("inf"))
    return int(number) if number.is_integer() else number


@cache
def _extended(draft: Any) -> Any:
    import jsonschema

    standard = draft.VALIDATORS
    keywords: dict[str, Any] = {"pattern": _pattern}
    for name, keyword in standard.items():
        if name in _BRANCHING:
            keywords[name] = partial(_timed, keyword)
        elif name in BOUNDS:
            keywords[name] = partial(_bound, keyword, name)
        elif name in ("const", "enum"):
            keywords[name] = partial(_allowed_values, keyword, name)
        elif name == "required":
            keywords[name] = partial(_required, keyword)
    extend: Any = jsonschema.validators.extend
    return extend(draft, keywords)


def _timed(standard: Any, *arguments: Any) -> Any:
    """References that each lead to two more take exponential time, however small the schema."""
    if time.thread_time() > _DEADLINE.get():
        raise TooSlowError
    return standard(*arguments)


def _bound(standard: Any, name: str, validator: Any, written: Any, value: Any, schema: Any) -> Any:
    return standard(validator, filled_bound(name, written, _VARIABLES.get()), value, schema)


def _required(standard: Any, validator: Any, written: Any, value: Any, schema: Any) -> Any:
    names = [placeholders.fill(name, _VARIABLES.get()) for name in written]
    return standard(validator, names, value, schema)


def _pattern(validator: Any, written: str, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    regex, variables = Regex(written), _VARIABLES.get()
    if isinstance(value, str) and not regex.search(value, variables):
        yield ValidationError(f"{value!r} does not match {regex.fill(variables)!r}")


def _allowed_values(standard: Any, name: str, validator: Any, written: Any, value: Any, schema: Any) -> Any:
    from jsonschema import ValidationError

    if not names_in_json(written):
        return standard(validator, written, value, schema)
    variables = _VARIABLES.get()
    if name == "const":
        allowed = [fill_json(written, variables)]
    elif isinstance(written, list):
        allowed = fill_json(written, variables)
    else:
        items = placeholders.look_up(sole_name(written) or written, variables)
        allowed = [FromVariable([item]) for item in (items if isinstance(items, list) else [items])]
    if any(matches(value, each, EXACT) for each in allowed):
        return []
    return [ValidationError(f"{value!r} is not one of {short_json(example_of(allowed))}")]
