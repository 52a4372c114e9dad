"""Content hashes, for ids, cache keys and fingerprints."""

import hashlib
import json


def digest(*values: object) -> str:
    """SHA-256 of JSON values. Key order counts: a model sees the order of a schema's fields."""
    return hashlib.sha256(json.dumps(values, separators=(",", ":")).encode()).hexdigest()


def short_id(*values: object) -> str:
    """Short enough to read; too long for anyone to find a second text with a given id."""
    return digest(*values)[:16]
