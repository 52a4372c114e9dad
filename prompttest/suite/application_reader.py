"""Reads what a suite says about the user's own code: an application's entry point, and `depends_on`."""

import posixpath
import shlex
from contextlib import suppress
from dataclasses import replace

from prompttest.core.errors import InputError
from prompttest.core.ids import digest
from prompttest.core.nodes import Fields, Text, as_fields, as_list, as_text, error_at, errors_at
from prompttest.models.providers import application
from prompttest.models.types import APPLICATIONS, Model
from prompttest.repo.files import Files, relative_to
from prompttest.suite.function_reader import read_function
from prompttest.suite.imports import hash_of, imported_files

KEYS = ("depends_on",)


def tests_an_application(fields: Fields) -> bool:
    model = fields.get("model")
    return isinstance(model, Fields) and str(model.get("provider")).strip().lower() in APPLICATIONS


def read_dependencies(fields: Fields, files: Files) -> dict[str, str]:
    """Gives a hash of each file that `depends_on` names, by its path."""
    hashes = {}
    for node in as_list(fields.get("depends_on")):
        with errors_at(node):
            pattern = relative_to(fields.path, as_text(node, "depends_on"))
            if str(node).endswith("/"):
                pattern = posixpath.normpath(f"{pattern}/**")
            for path in files.glob(pattern):
                hashes[path] = hash_of(files, path)
    return hashes


def unused_dependencies(fields: Fields) -> InputError:
    return error_at(
        fields["depends_on"],
        "depends_on is for your own application, or for checks in a Python or JavaScript file",
        f"remove it, or use one of the providers {', '.join(APPLICATIONS)}",
    )


def with_code(model: Model, fields: Fields, files: Files, dependencies: dict[str, str]) -> Model:
    """Adds a hash of its code to an application, so that a change of the code is a new configuration."""
    if not model.is_application:
        return model
    if model.provider != "python" and "depends_on" not in fields:
        message = f"provider: {model.provider} needs depends_on"
        if model.provider == "endpoint":
            message = "an endpoint needs depends_on"
        raise error_at(fields["model"], message, "list its files, so that their changes are tested")

    written = as_fields(fields["model"], "model")
    name = as_text(written["name"], "the model's name")
    if model.provider == "endpoint":
        with errors_at(written.get("params", name)):
            application.check_params(model.params)
    if model.provider == "command":
        folder = posixpath.dirname(fields.path)
        named = _files_in_command(name, fields.path, files)
        return _watching(replace(model, folder=folder), folder, dependencies | named)
    if model.provider not in ("python", "javascript"):
        return _watching(model, None, dependencies)
    function = read_function(files, fields.path, name, model.provider)
    model = _watching(
        replace(model, name=function.reference), function.source, dependencies | function.imports
    )
    return replace(model, watched=model.watched | {function.path})


def _watching(model: Model, entry: str | None, hashes: dict[str, str]) -> Model:
    return replace(model, code=digest(entry, sorted(hashes.items())), watched=frozenset(hashes))


def _files_in_command(command: Text, suite_path: str, files: Files) -> dict[str, str]:
    """Gives a hash of each file that the command names, and of what those import."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise error_at(command, f"the command cannot be read: {error}", "close its quotes") from None
    if not words:
        raise error_at(command, "the command is empty", "write it as in node src/answer.mjs")
    hashes: dict[str, str] = {}
    for word in words:
        with suppress(InputError):
            path = relative_to(suite_path, word)
            if files.exists(path):
                hashes |= {path: hash_of(files, path), **imported_files(files, path)}
    return hashes
