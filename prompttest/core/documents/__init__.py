"""YAML, JSON and JSON Lines become nodes, within the limits on size and nesting."""

from prompttest.core.documents.json_reader import parse_json, parse_json_lines
from prompttest.core.documents.yaml_reader import parse_yaml
from prompttest.core.errors import Problems
from prompttest.core.nodes import Node

__all__ = ["JSON_ENDINGS", "JSON_LINES_ENDINGS", "parse", "parse_json", "parse_json_lines", "parse_yaml"]

JSON_LINES_ENDINGS = (".jsonl", ".ndjson")
JSON_ENDINGS = (".json", *JSON_LINES_ENDINGS)


def parse(text: str, path: str, problems: Problems | None = None) -> Node:
    """Parses a file by its ending. Anything unknown is read as YAML."""
    if path.lower().endswith(JSON_LINES_ENDINGS):
        return parse_json_lines(text, path)
    if path.lower().endswith(".json"):
        return parse_json(text, path)
    return parse_yaml(text, path, problems=problems)
