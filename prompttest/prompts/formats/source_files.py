"""Tells a file of source code or settings, which no application sends whole, from a prompt."""

from contextlib import suppress

from prompttest.core.errors import InputError
from prompttest.core.nodes import Node
from prompttest.prompts.formats import structured
from prompttest.prompts.formats.constants import JAVASCRIPT_ENDINGS
from prompttest.prompts.prompt import Prompt
from prompttest.repo.files import Files
from prompttest.repo.one_file_tree import OneFileTree

# Languages in which a constant cannot be named.
_OTHER_ENDINGS = (
    *(".go", ".rs", ".java", ".kt", ".scala", ".cs", ".swift", ".dart", ".rb", ".php", ".ex", ".lua"),
    *(".c", ".h", ".cc", ".cpp", ".sh", ".ps1", ".vue", ".svelte", ".ipynb", ".ini", ".properties"),
)


def constants_in(files: Files, path: str) -> Node:
    """Gives all that can be named after `path:` in a file of code or data. Raises InputError."""
    if path.lower().endswith(".py"):
        from prompttest.prompts.formats import python_constant

        return python_constant.constants_in(files, path)
    if path.lower().endswith(JAVASCRIPT_ENDINGS):
        from prompttest.prompts.formats import javascript_constant

        return javascript_constant.constants_in(files, path)
    return structured.parse(files.text(path), path)


def whole_source_file(prompt: Prompt, written: str) -> tuple[str, str] | None:
    """Gives the message and the remedy if the prompt is one. `written` is its name as the user gave it."""
    if prompt.reference != prompt.path:
        return None
    message = f"{written} would be sent whole, with its code or keys"
    if prompt.path.lower().endswith(_OTHER_ENDINGS):
        return message, "move the prompt into a text file that your application reads, and name that file"
    if not prompt.path.lower().endswith((*JAVASCRIPT_ENDINGS, ".toml")):
        return None
    key = None
    with suppress(InputError):
        files = Files(OneFileTree(prompt.path, prompt.parts[0].text))
        key = structured.likeliest_key(constants_in(files, prompt.path))
    return message, f"name the prompt in it, as in {written}:{key or 'PROMPT'}"
