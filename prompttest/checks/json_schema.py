"""The `json_schema` check. Its patterns run on RE2, and its references never leave the schema."""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from prompttest.checks.check import Context, Kind, Subject, Test
from prompttest.checks.json_answer import parse_leniently
from prompttest.checks.patterns import compile_pattern
from prompttest.nodes import Node, Text, blaming, clip, error_at, typed, well_formed

_DATA_KEYWORDS = ("const", "enum", "default", "examples")
_BRANCHING = ("$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf")
SECONDS = 0.9
_DEADLINE: ContextVar[float] = ContextVar("deadline")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


def _subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, list):
        for item in schema:
            yield from _subschemas(item)
    elif isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            if keyword not in _DATA_KEYWORDS:
                by_name = keyword in _SCHEMAS_BY_NAME and isinstance(value, dict)
                yield from _subschemas(list(value.values()) if by_name else value)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not compile_pattern(pattern).search(well_formed(instance)):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


class _TooSlow(Exception):
    pass


def _timed(keyword: Any) -> Any:
    """References that each lead to two more take exponential time, however small the schema."""

    def follow(*arguments: Any) -> Any:
        if time.thread_time() > _DEADLINE.get():
            raise _TooSlow
        return keyword(*arguments)

    return follow


def _validator(schema: Any, node: Node) -> Any:
    import jsonschema
    import referencing
    import referencing.exceptions
    import referencing.jsonschema

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise error_at(node, "json_schema must be a schema or a file's path", "write it as in {type: object}")
    draft: Any = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except jsonschema.SchemaError as error:
        raise error_at(
            node, f"bad JSON Schema: {clip(error.message, 200)}", f"fix {error.json_path}"
        ) from None
    # An empty registry, because the default one fetches addresses.
    registry: Any = referencing.Registry()
    resolver = registry.resolver_with_root(referencing.jsonschema.DRAFT202012.create_resource(schema))
    for part in list(_subschemas(schema)):
        # The library would switch back to its own validator, and so to Python's patterns, at this keyword.
        part.pop("$schema", None)
        if "patternProperties" in part:
            raise error_at(
                node, "patternProperties is not supported", "use propertyNames with additionalProperties"
            )
        if isinstance(part.get("pattern"), str):
            with blaming(node):
                compile_pattern(part["pattern"])
        for reference in (part.get("$ref"), part.get("$dynamicRef")):
            try:
                if reference is not None:
                    resolver.lookup(reference)
            except (referencing.exceptions.Unresolvable, ValueError, TypeError, AttributeError):
                raise error_at(
                    node, f'the schema refers to "{reference}", which it does not hold', "copy it under $defs"
                ) from None
    extend: Any = jsonschema.validators.extend
    formats = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
    keywords = {name: _timed(draft.VALIDATORS[name]) for name in draft.VALIDATORS if name in _BRANCHING}
    return extend(draft, {**keywords, "pattern": _pattern})(schema, registry=registry, format_checker=formats)


def _read(node: Node, context: Context) -> Test:
    source = context.document(node) if isinstance(node, Text) else node
    validator = _validator(typed(source), source)

    def failure(subject: Subject) -> str | None:
        _DEADLINE.set(time.thread_time() + SECONDS)
        try:
            error = next(validator.iter_errors(parse_leniently(subject.answer.text)), None)
        except ValueError as not_json:
            return str(not_json)
        except (RecursionError, OverflowError, _TooSlow):
            return "is too deep or too large for the schema"
        return error and clip(well_formed(f"{error.json_path}: {error.message}"), 200)

    return Test(failure, files=(typed(source),))


KINDS = {
    "json_schema": Kind(
        _read,
        {"type": ["object", "string"], "description": "The answer fits this JSON Schema, or this file's."},
    )
}
