"""Reads the files that cases name: the text of a variable, and the images and PDFs under `attach`."""

import posixpath
from typing import Any

from prompttest.core.errors import input_error
from prompttest.core.media import UNKNOWN, Media, MediaStore
from prompttest.core.messages import Message
from prompttest.core.nodes import Node, as_fields, as_list, as_text, as_typed, errors_at, is_blank
from prompttest.repo.files import Files, relative_to

FILE_PREFIX = "file://"

# Of all the files that one suite attaches. They are held in memory, and go into its result.
MAX_TOTAL_BYTES = 500_000_000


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


class Attachments:
    """Reads each file once, however many cases attach it."""

    def __init__(self, files: Files, suite_path: str) -> None:
        self.store = MediaStore()
        self._files, self._suite_path = files, suite_path
        self._by_path: dict[str, Media] = {}
        self._total_bytes = 0

    def added_to(self, message: Message, node: Node | None) -> Message:
        """Gives the message with the files that `node` names. Raises InputError."""
        files = []
        for item in as_list(node):
            with errors_at(item):
                written = as_text(item, "a file to attach").strip().removeprefix(FILE_PREFIX)
                if "://" in written:
                    raise input_error(f"{written} is an address", "commit the file, and give its path")
                files.append(self._read(relative_to(self._suite_path, written)))
        if not files:
            return message
        return {**message, "media": [*message.get("media", []), *files]}

    def _read(self, path: str) -> Media:
        if path not in self._by_path:
            if self._total_bytes > MAX_TOTAL_BYTES:
                message = f"the suite's attached files are over {MAX_TOTAL_BYTES:,} bytes together"
                raise input_error(message, "split it into several suites")
            # The model is told a PDF's name. Its folder may give the answer away.
            media = self.store.add(self._files.bytes(path), posixpath.basename(path))
            self._total_bytes += media["size_bytes"]
            self._by_path[path] = media
        if self._by_path[path]["mime_type"] == UNKNOWN:
            remedy = f"attach a PNG, JPEG, GIF, WebP or PDF; for text, use a variable with {FILE_PREFIX}"
            raise input_error(f"{path} is neither an image nor a PDF", remedy)
        return self._by_path[path]
