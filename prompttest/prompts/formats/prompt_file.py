"""What the formats that hold more than a prompt have in common."""

import re
from dataclasses import dataclass, field
from typing import Any

from prompttest.core.documents import parse_yaml
from prompttest.core.errors import Problem, input_error
from prompttest.core.nodes import Fields, Node, Text, as_fields, error_at, is_blank, show, unknown_keys
from prompttest.prompts.prompt import Gap, Part, SuiteKey

_OPENING = re.compile(r"(?:[ \t]*+(?:#.*+)?\n)*+---[ \t]*+\n")
_CLOSING = re.compile(r"^---[ \t]*+(?:\n|\Z)", re.MULTILINE)


@dataclass
class PromptFile:
    engine: str
    parts: tuple[Part, ...]
    # All that the file says besides the prompt.
    header: Fields
    defaults: dict[str, Any] = field(default_factory=dict)
    provider: str | None = None
    model_name: str | None = None
    api: str | None = None
    # Under the provider's own names.
    params: dict[str, Any] = field(default_factory=dict)
    # The JSON Schema that answers are asked to fit.
    schema: dict[str, Any] | None = None
    gaps: list[Gap] = field(default_factory=list)
    # What the file's own library does not send either. `prompttest import` lists these.
    left_out: list[Problem] = field(default_factory=list)

    def add_gap(
        self, node: Node, message: str, remedy: str, key: SuiteKey | None = None, *names: str
    ) -> None:
        self.gaps.append(Gap(key, names, show(node), Problem(message, remedy, node.path, node.line)))

    def leave_out(self, node: object, message: str, remedy: str) -> None:
        self.left_out += error_at(node, message, remedy).problems

    def note_unknown(self, fields: Fields, what: str, keys: tuple[str, ...]) -> None:
        self.left_out += unknown_keys(fields, what, keys)


def section(fields: Fields, key: str) -> Fields:
    """The mapping under a key, which may be absent."""
    return Fields(fields.path, fields.line) if is_blank(fields.get(key)) else as_fields(fields[key], key)


def word(node: Node | None) -> str | None:
    """Text that is known without the environment."""
    return node.strip() if isinstance(node, Text) and not is_blank(node) and "${" not in node else None


def has_front_matter(source: str) -> bool:
    return bool(_OPENING.match(source))


def split_front_matter(source: str, path: str) -> tuple[Fields, Text]:
    header = Fields(path, 1)
    if not (opening := _OPENING.match(source)):
        return header, Text(source, path, 1)
    line = source.count("\n", 0, opening.end()) + 1
    if not (closing := _CLOSING.search(source, opening.end())):
        raise input_error("the front matter is not closed", "end it with a line of ---", path, line - 1)
    node = parse_yaml(source[opening.end() : closing.start()], path, line)
    body = Text(source[closing.end() :], path, source.count("\n", 0, closing.end()) + 1)
    return header if is_blank(node) else as_fields(node, "the front matter"), body
