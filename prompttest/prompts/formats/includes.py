"""Reads the files that a template includes, so that they count as part of the prompt."""

import posixpath
from collections.abc import Iterator

from prompttest.core import limits
from prompttest.core.errors import input_error
from prompttest.core.nodes import Text, errors_at
from prompttest.prompts.prompt import Part, Prompt
from prompttest.prompts.templates import check_source_size, find_includes
from prompttest.repo.files import Files, relative_to


def _file_names(name: str, prompt: Prompt) -> list[str]:
    """Lists the names that the file of an include or a partial may have."""
    if prompt.engine == "dotprompt":
        folder, stem = posixpath.split(name)
        return [posixpath.join(folder, f"_{stem}.prompt")]
    if prompt.engine in ("handlebars", "mustache"):
        endings = (posixpath.splitext(prompt.path)[1], ".hbs", f".{prompt.engine}", "")
        return [f"{folder}{name}{ending}" for folder in ("", "partials/") for ending in endings]
    return [name]


def _places(name: str, prompt_path: str, including_path: str) -> Iterator[str]:
    """Yields where to look. Applications give their engine a root folder: the prompt's, or one above it."""
    yield relative_to(prompt_path, name)
    if ".." not in name:
        folder = posixpath.dirname(prompt_path)
        while folder:
            yield relative_to(folder, name)
            folder = posixpath.dirname(folder)
        yield relative_to(including_path, name)


def read_includes(files: Files, prompt: Prompt) -> tuple[Part, ...]:
    found: dict[str, Part] = {}
    waiting = list(prompt.parts)
    while waiting:
        part = waiting.pop(0)
        for include in find_includes(prompt.engine, part.text, part.path, part.line, prompt.trusted):
            if include.name in found:
                continue
            names = _file_names(include.name, prompt)
            with errors_at(Text("", part.path, part.line + include.line - 1)):
                places = (place for name in names for place in _places(name, prompt.parts[0].path, part.path))
                path = next(filter(files.exists, places), None)
                if path is None and include.optional:
                    continue
                if path is None:
                    remedy = "put it in the prompt's folder, or give its path from there"
                    raise input_error(f"the included file {names[0]} does not exist", remedy)
                if len(found) >= limits.INCLUDED_FILES:
                    message = f"the prompt includes over {limits.INCLUDED_FILES} files"
                    raise input_error(message, "join some of them")
                found[include.name] = Part(include.name, files.text(path), files.resolve(path))
                check_source_size([each.text for each in (*prompt.parts, *found.values())])
            waiting.append(found[include.name])
    return tuple(found.values())
