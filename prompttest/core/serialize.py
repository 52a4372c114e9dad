"""Dataclasses to JSON and back, for everything that we store."""

import json
from typing import Any, TypeVar

T = TypeVar("T")


def fields_of(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def to_json(value: object, indent: int | None = None) -> str:
    separators = (",", ": " if indent else ":")
    return json.dumps(value, default=fields_of, ensure_ascii=False, indent=indent, separators=separators)


def from_json(kind: type[T], text: str | bytes) -> T:
    """Raises ValueError where the text does not have the shape of `kind`."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_json(text)
