"""Reads `vars`, and the variables that stand for a file's text."""

from typing import Any

from prompttest.core.nodes import Node, as_fields, as_typed, is_blank
from prompttest.repo.files import Files, relative_to

FILE_PREFIX = "file://"


class FileVariables:
    """Reads each file once, however many cases name it."""

    def __init__(self, files: Files, suite_path: str) -> None:
        self._files, self._suite_path = files, suite_path
        self._texts: dict[str, str] = {}

    def resolve(self, value: Any) -> Any:
        """Puts the file's text in place of each `file://path` in a value. Raises InputError."""
        if isinstance(value, str):
            return self._text(value.removeprefix(FILE_PREFIX)) if value.startswith(FILE_PREFIX) else value
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        if isinstance(value, dict):
            return {key: self.resolve(item) for key, item in value.items()}
        return value

    def _text(self, reference: str) -> str:
        if reference not in self._texts:
            self._texts[reference] = self._files.text(relative_to(self._suite_path, reference))
        return self._texts[reference]


def read_variables(node: Node | None) -> dict[str, Any]:
    if node is None or is_blank(node):
        return {}
    variables: dict[str, Any] = as_typed(as_fields(node, "vars"))
    return variables
