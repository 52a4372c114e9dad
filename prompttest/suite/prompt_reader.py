"""Reads a suite's prompt, with its variables and its tools."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from prompttest.core import documents
from prompttest.core.errors import InputError
from prompttest.core.nodes import (
    Fields,
    Items,
    Node,
    Text,
    as_choice,
    as_list,
    as_text,
    error_at,
    errors_at,
    require,
    typed,
)
from prompttest.core.tools import ToolError, declarations, read_tool, read_tools
from prompttest.prompts import templates
from prompttest.prompts.formats import join_prompts, read_prompt
from prompttest.prompts.prompt import FileText, Part, Prompt
from prompttest.repo.files import Files, relative_to
from prompttest.suite.application_reader import tests_an_application
from prompttest.suite.cases.file_variables import read_variables

KEYS = ("prompt", "template", "vars")
_FILE = "file://"


def read_suite_prompt(fields: Fields, files: Files, trusted: bool) -> Prompt:
    """Reads the prompt and compiles its templates. An application may go without one."""
    if "prompt" not in fields and tests_an_application(fields):
        return Prompt("", "", ())
    listed = require(fields, "prompt", "the suite", "support-reply.md")
    engine = None
    if "template" in fields:
        engine = as_choice(fields["template"], "template", templates.CHOICES)
    prompts = []
    for node in as_list(listed):
        with errors_at(node):
            prompts.append(
                read_prompt(files, fields.path, as_text(node, "the prompt's path"), engine, trusted)
            )
    if not prompts:
        raise error_at(listed, "prompt lists no part", "name a file, as in prompt: support-reply.md")
    with errors_at(listed):
        prompt = join_prompts(prompts)
    # An application's `ignore` lists files, and is read with the application.
    if "ignore" not in fields or tests_an_application(fields):
        return prompt
    return replace(prompt, ignore=tuple(_ignored_text(node, files) for node in as_list(fields["ignore"])))


def _ignored_text(node: Node, files: Files) -> tuple[str, str]:
    path, _, name = as_text(node, "an entry of ignore").partition(":")
    if not name.strip():
        remedy = f'write "{path}:NAME" for one of the file\'s other texts, or "{path}:*" for all'
        raise error_at(node, "in a prompt's suite, ignore names texts and not files", remedy)
    with errors_at(node):
        return files.resolve(relative_to(node.path, path)), name.strip()


def read_suite_variables(
    fields: Fields, files: Files, prompt: Prompt | None
) -> tuple[dict[str, Any], tuple[Part, ...]]:
    """Gives the suite's variables, and those of their files that are part of the prompt.

    A file that only checks read belongs to the tests, so that an edit of it is reported as one.
    """
    written = fields.get("vars")
    variables, prompt_files = read_variables(written), []
    if not isinstance(written, Fields):
        return variables, ()
    for key, node in written.items():
        name = str(key)
        if not isinstance(node, Text):
            _refuse_nested_files(node, files)
        elif node.startswith(_FILE) and name not in ("input", "expected"):
            with errors_at(node):
                path = _path_of(node)
                variables[name] = text = files.text(path)
            if tests_an_application(fields) or (prompt and _reads(prompt, name)):
                variables[name] = FileText(text)
                variables[name].reference = str(node)
                prompt_files.append(Part(f"vars.{name}", text, files.resolve(path), variable=name))
    return variables, tuple(sorted(prompt_files, key=lambda part: part.role))


def _reads(prompt: Prompt, name: str) -> bool:
    return name in prompt.variables or prompt.reads_all_variables


def _path_of(reference: Text) -> str:
    return relative_to(reference.path, reference.removeprefix(_FILE))


def _texts_in(node: Node) -> Iterator[Text]:
    if isinstance(node, Text):
        yield node
    else:
        for item in node if isinstance(node, Items) else node.values():
            yield from _texts_in(item)


def _refuse_nested_files(node: Node, files: Files) -> None:
    """Refuses a file's name where its text was surely meant. An address of no file here is just data."""
    for text in _texts_in(node):
        is_file = False
        with suppress(InputError):
            is_file = text.startswith(_FILE) and files.exists(_path_of(text))
        if is_file:
            message = f"{text} is inside a list or mapping, where it would be sent as a name"
            raise error_at(text, message, f"give the file a variable of its own, as in document: {text}")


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
