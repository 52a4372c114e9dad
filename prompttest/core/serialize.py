"""Values as JSON, and the ids that are hashes of it."""

import hashlib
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


def digest(*values: object) -> str:
    """SHA-256 of JSON values. Key order counts: a model sees the order of a schema's fields."""
    return hashlib.sha256(json.dumps(values, separators=(",", ":")).encode()).hexdigest()


def short_id(*values: object) -> str:
    """Short enough to read; too long for anyone to find a second text with a given id."""
    return digest(*values)[:16]
