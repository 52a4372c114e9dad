"""Valid YAML that does not say what its writer meant, because part of the text is silently dropped."""

import json
import re
from typing import Any

from prompttest.core.errors import InputError, Problems, input_error
from prompttest.core.nodes import Node, Text, error_at
from prompttest.core.text import clip

# Checks whose value is free text, in which # and : are ordinary characters.
TEXT_CHECKS = (
    *("contains", "not_contains", "starts_with", "ends_with", "equals", "equals_exactly"),
    *("regex", "not_regex", "judge", "javascript"),
)
_TEXT_KEYS = ("input", "expected", "user", "assistant", "content", *TEXT_CHECKS)
_STANDARD_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "timestamp", "map", "seq")
}
# Text copied from a web page or a chat has these where it seems to have spaces.
_SPACE = "[\u00a0\u2007\u202f\u3000]"
# One in the indentation, after a dash, or on either side of a key's colon.
SPACE_IN_SYNTAX = re.compile(rf"[ -]*(?:[\w.-]+:?)?{_SPACE}")
_SPACE_IN_KEY = re.compile(rf"-?{_SPACE}|[a-z_]+:{_SPACE}|.*{_SPACE}$")
_NUMBER_SIGN = re.compile(r" +#\d.*")


def no_break_space(path: str, line: int) -> InputError:
    return input_error(
        "the line has a no-break space, which YAML takes for part of a word",
        "retype the spaces in the indentation and around the colon",
        path,
        line,
    )


class SlipFinder:
    """Looks at the nodes of one file, and tolerates each slip in `problems`."""

    def __init__(self, text: str, problems: Problems) -> None:
        self._problems = problems
        # Most files have neither sign, and their values need no look.
        self.is_suspect = bool(re.search(rf"{_SPACE}| #\d", text))
        self._lines = text.splitlines() if self.is_suspect else []

    def check_tag(self, tag: str, node: Node) -> None:
        if tag not in _STANDARD_TAGS:
            written = clip(tag.replace("tag:yaml.org,2002:", "!!"), 60)
            remedy = "put text that starts with ! in quotes; for a file's text, write file://PATH under vars"
            self._problems.tolerate(error_at(node, f'unknown YAML tag "{written}"', remedy))

    def check_unquoted(self, node: Text, key: Text | None, keys_above: list[Text | None], end: Any) -> None:
        """`key` is the key whose value this is, if any. `end` is the parser's mark after the node."""
        is_beside_its_key = key is not None and key.line == node.line
        is_in_list_of_values = key is None and "vars" in keys_above[:-1]
        if not is_beside_its_key and not is_in_list_of_values and _SPACE_IN_KEY.match(node):
            self._problems.tolerate(no_break_space(node.path, node.line))
        is_free_text = key is not None and (key in _TEXT_KEYS or "vars" in keys_above)
        if not is_free_text or end.line >= len(self._lines):
            return
        comment = _NUMBER_SIGN.match(self._lines[end.line], end.column)
        if comment:
            whole = json.dumps(clip((node + comment[0]).strip(), 80), ensure_ascii=False)
            message = f'YAML drops "{clip(comment[0].strip(), 30)}" as a comment'
            remedy = f"write {key}: {whole}; if it is a comment, put a space after the #"
            self._problems.tolerate(error_at(node, message, remedy))
