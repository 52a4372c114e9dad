"""Reads a suite's `prompt`, `template` and `ignore`, and the files behind its `vars`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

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
)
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
