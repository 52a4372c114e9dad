"""Reads a suite's `tools`, which are part of its prompt."""

from dataclasses import replace

from prompttest.core import documents
from prompttest.core.nodes import Fields, Node, Text, as_list, error_at, errors_at, typed
from prompttest.core.tools import ToolError, declarations, read_tool, read_tools
from prompttest.prompts.prompt import Prompt
from prompttest.repo.files import Files, relative_to

KEYS = ("tools",)


def with_tools(prompt: Prompt, fields: Fields, files: Files) -> Prompt:
    """Adds the tools that the suite writes out, and those in the files that it names. Raises InputError."""
    declared, places, sources = [], {}, dict(prompt.sources)
    for entry in as_list(fields.get("tools")):
        document = _document(entry, files)
        sources[document.path] = files.text(document.path)
        # The nodes know their lines, and the plain values are what is sent.
        for node, value in zip(declarations(document), declarations(typed(document)), strict=True):
            try:
                name = read_tool(value).name
            except ToolError as error:
                with errors_at(document):
                    raise error_at(node, error.message, error.help) from None
            declared.append(value)
            places[name] = (node.path, node.line)
    if not declared:
        return prompt
    try:
        return replace(prompt, tools=read_tools(declared), tool_places=places, sources=sources)
    except ToolError as error:
        raise error_at(fields["tools"], error.message, error.help) from None


def _document(entry: Node, files: Files) -> Node:
    if not isinstance(entry, Text):
        return entry
    with errors_at(entry):
        path = relative_to(entry.path, entry.removeprefix("file://"))
        if not path.lower().endswith((*documents.JSON_ENDINGS, ".yaml", ".yml")):
            remedy = "name a JSON or YAML file that declares them, as in tools: tools.json"
            raise error_at(entry, f'tools cannot be read from "{entry}"', remedy)
        return documents.parse(files.text(path), files.resolve(path))
