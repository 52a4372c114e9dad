"""Reads `file:name`, by which a suite names a function of the user's own."""

import re
from dataclasses import dataclass

from prompttest.core.errors import input_error, suggest
from prompttest.core.nodes import Text, errors_at
from prompttest.prompts.formats import JAVASCRIPT_ENDINGS
from prompttest.repo.files import Files, relative_to

_ENDINGS = {"python": (".py",), "javascript": JAVASCRIPT_ENDINGS}
_EXAMPLES = {"python": "checks.py:is_polite", "javascript": "app.mjs:answer"}
# With one of these, a JavaScript file can export a name that it does not spell out.
_UNNAMED_EXPORTS = re.compile(r"module\.exports\b|export\s*\*")


@dataclass(frozen=True)
class Function:
    # From the repository's root.
    path: str
    name: str
    source: str

    @property
    def reference(self) -> str:
        return f"{self.path}:{self.name}"


def read_function(files: Files, suite_path: str, reference: Text, language: str) -> Function:
    """`language` is "python" or "javascript". Raises InputError."""
    with errors_at(reference):
        written, _, name = reference.strip().rpartition(":")
        if not written.endswith(_ENDINGS[language]) or not name.replace("$", "_").isidentifier():
            raise input_error(
                f'"{reference}" does not name a function', f"write it as in {_EXAMPLES[language]}"
            )
        path = relative_to(suite_path, written)
        source = files.text(path)
        is_named = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", source)
        if not is_named and not (language == "javascript" and _UNNAMED_EXPORTS.search(source)):
            defined = re.findall(r"\b(?:def|function|const) (\w+)", source)
            raise input_error(f'{path} has no "{name}"', suggest(name, defined, "define it"))
        return Function(path, name, source)
