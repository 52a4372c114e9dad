"""The `json_schema` check. It uses RE2, fills in variables, and cannot run for long or leave its schema."""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

from prompttest.checks.check import CheckKind, Context, Subject, Variables, described
from prompttest.checks.json_answer import as_json, parse_leniently, short_json
from prompttest.checks.json_compare import EXACT, FromVariable, example_of, fill_json, matches, names_in_json
from prompttest.checks.regex import Regex
from prompttest.checks.schema_mistakes import format_checker, refuse_mistakes
from prompttest.checks.values import filled, sole_name
from prompttest.core import placeholders
from prompttest.core.errors import input_error
from prompttest.core.nodes import Node, Text, as_number, errors_at, typed
from prompttest.core.text import clip, well_formed
from prompttest.models.calls import CodeError

_HOLDS_SCHEMAS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems"),
    *("contains", "additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties"),
)
_HOLDS_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "dependentSchemas", "dependencies")
# Where providers' APIs hold a schema: in a response format, or in a tool.
_WRAPPED_UNDER = ("json_schema", "function", "schema", "parameters", "input_schema")
_WRAPPER_KEYS = {"type", "name", "description", "strict", *_WRAPPED_UNDER}

MAX_SECONDS = 0.9

_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_BRANCHING = ("$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf")
# The library hands a keyword nothing of ours, so these carry what one run needs.
_DEADLINE: ContextVar[float] = ContextVar("deadline")
_VARIABLES: ContextVar[Variables] = ContextVar("variables")


@dataclass(frozen=True)
class JsonSchema(CheckKind):
    written: Any
    validator: Any
    # Each keyword that holds a placeholder, with its value.
    templates: list[tuple[str, Any]]
    path: str | None

    schema = described("The answer fits this JSON Schema, or this file's.", {"type": ["object", "string"]})
    reads = "json"
    is_about_form = True

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        path = node if isinstance(node, Text) else None
        source = node if path is None else context.document(path)
        with errors_at(source):
            validator, templates = _compile(_unwrapped(typed(source)))
        return cls(typed(source), validator, templates, path)

    def failure(self, subject: Subject) -> str | None:
        """Raises CodeError where it cannot tell. A failure would pass under `not`, or hide on both sides."""
        try:
            error = _first_error(self.validator, parse_leniently(subject.answer.text), subject.variables)
        except ValueError as not_json:
            return str(not_json)
        except (RecursionError, OverflowError):
            remedy = "look for a $ref that leads to itself, or check a part of the answer with within"
            raise CodeError(f"json_schema went too deep, or met too large a number; {remedy}") from None
        if error is None:
            return None
        return clip(well_formed(f"{error.json_path}: {error.message}"), 200)

    def validate(self, variables: Variables) -> None:
        for keyword, value in self.templates:
            if keyword in _BOUNDS:
                _filled_bound(keyword, value, variables)
            elif keyword == "pattern":
                Regex(value).validate(variables)

    def describe(self) -> str:
        schema = self.validator.schema
        if self.path:
            return self.path
        fields = schema.get("properties") or schema.get("required")
        return f"{{{', '.join(fields)}}}" if fields else as_json(schema)

    @property
    def placeholders(self) -> frozenset[str]:
        return frozenset().union(*(_names_in(keyword, value) for keyword, value in self.templates))

    @property
    def identity(self) -> tuple[Any, ...]:
        return (self.written,)


def _unwrapped(schema: Any) -> Any:
    """Takes the schema out of a provider's wrapper, so that one file serves the application and the check."""
    if isinstance(schema, dict) and schema.keys() <= _WRAPPER_KEYS:
        for key in _WRAPPED_UNDER:
            if isinstance(schema.get(key), dict):
                return _unwrapped(schema[key])
    return schema


def _compile(schema: Any) -> tuple[Any, list[tuple[str, Any]]]:
    """Gives the validator, and the keywords that hold placeholders. Raises InputError."""
    import jsonschema

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise input_error("json_schema must be a schema or a file's path", "write it as in {type: object}")
    draft: Any = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    if draft is jsonschema.Draft3Validator:
        raise input_error("draft 3 of JSON Schema is not supported", "use draft 4 or a later one")
    for error in draft(draft.META_SCHEMA).iter_errors(schema):
        if not _is_filled_in_later(error):
            raise input_error(f"bad JSON Schema: {clip(error.message, 200)}", f"fix {error.json_path}")
    templates = []
    for part in _subschemas(schema):
        # The library would switch back to its own validator, and so to Python's patterns, at this keyword.
        part.pop("$schema", None)
        refuse_mistakes(part, draft.VALIDATORS)
        if isinstance(part.get("pattern"), str):
            regex = Regex(part["pattern"])
            regex.compile(dict.fromkeys(regex.placeholders, "x"))
        templates += [(keyword, value) for keyword, value in part.items() if _names_in(keyword, value)]
    return _build_validator(schema, draft), templates


def _is_filled_in_later(error: Any) -> bool:
    """Whether the error is only about a placeholder, as in `maximum: "{limit}"`."""
    if any(map(_is_filled_in_later, error.context)):
        return True
    keyword = error.absolute_path[-1] if error.absolute_path else None
    is_placeholder = isinstance(error.instance, str) and sole_name(error.instance) is not None
    return is_placeholder and keyword in (*_BOUNDS, "enum")


def _names_in(keyword: str, value: Any) -> frozenset[str]:
    if keyword == "pattern" and isinstance(value, str):
        return Regex(value).placeholders
    if keyword in (*_BOUNDS, "const", "enum", "required"):
        return names_in_json(value)
    return frozenset()


def _subschemas(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives the schema, and each that it holds or refers to. Raises InputError for a broken reference."""
    import referencing.exceptions
    import referencing.jsonschema

    registry: Any = referencing.Registry()
    resolver = registry.resolver_with_root(referencing.jsonschema.DRAFT202012.create_resource(root))
    waiting: list[Any] = [root]
    seen = set()
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, list):
            waiting += schema
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        yield schema
        for keyword, value in schema.items():
            if keyword in _HOLDS_SCHEMAS:
                waiting.append(value)
            elif keyword in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
                waiting += value.values()
            elif keyword in ("$ref", "$dynamicRef"):
                try:
                    waiting.append(resolver.lookup(value).contents)
                except (referencing.exceptions.Unresolvable, ValueError, TypeError, AttributeError):
                    message = f'the schema refers to "{value}", which it does not hold'
                    raise input_error(message, "copy it under $defs") from None


def _build_validator(schema: dict[str, Any], draft: Any) -> Any:
    import referencing

    # An empty registry, because the default one fetches addresses.
    return _extended(draft)(schema, registry=referencing.Registry(), format_checker=format_checker())


def _first_error(validator: Any, value: Any, variables: Variables) -> Any:
    """Gives the first way in which the value does not fit, or None. Raises CodeError."""
    _DEADLINE.set(time.thread_time() + MAX_SECONDS)
    _VARIABLES.set(variables)
    return next(validator.iter_errors(value), None)


def _filled_bound(keyword: str, written: Any, variables: Variables) -> Any:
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
        elif name in _BOUNDS:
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
        remedy = "simplify its $ref, anyOf and oneOf, or check a part of the answer with within"
        raise CodeError(f"json_schema took over {MAX_SECONDS:g} s for an answer; {remedy}")
    return standard(*arguments)


def _bound(standard: Any, name: str, validator: Any, written: Any, value: Any, schema: Any) -> Any:
    return standard(validator, _filled_bound(name, written, _VARIABLES.get()), value, schema)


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


KINDS = {"json_schema": JsonSchema}
