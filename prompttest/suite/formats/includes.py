"""Reads the files that a template includes, so that they count as part of the prompt."""

import posixpath
from collections.abc import Iterator

from prompttest.errors import input_error
from prompttest.nodes import Text, blaming
from prompttest.suite.files import Files, relative_to
from prompttest.suite.prompt import Part
from prompttest.suite.templates import budget, find_includes

MOST_FILES = 200


def _places(name: str, prompt_path: str, including_path: str) -> Iterator[str]:
    """Applications give their engine a root folder, which is the prompt's own or one above it."""
    yield relative_to(prompt_path, name)
    if ".." not in name:
        folder = posixpath.dirname(prompt_path)
        while folder:
            yield relative_to(folder, name)
            folder = posixpath.dirname(folder)
        yield relative_to(including_path, name)


def read_includes(files: Files, engine: str, parts: tuple[Part, ...]) -> tuple[Part, ...]:
    found: dict[str, Part] = {}
    waiting = list(parts)
    while waiting:
        part = waiting.pop(0)
        for include in find_includes(engine, part.text, part.path, part.line):
            if include.name in found:
                continue
            folder, name = posixpath.split(include.name)
            wanted = posixpath.join(folder, f"_{name}.prompt") if engine == "dotprompt" else include.name
            with blaming(Text("", part.path, part.line + include.line - 1)):
                path = next(filter(files.exists, _places(wanted, parts[0].path, part.path)), None)
                if path is None and include.optional:
                    continue
                if path is None:
                    remedy = "put it in the prompt's folder, or give its path from there"
                    raise input_error(f"the included file {wanted} does not exist", remedy)
                if len(found) >= MOST_FILES:
                    raise input_error(f"the prompt includes over {MOST_FILES} files", "join some of them")
                found[include.name] = Part(include.name, files.text(path), files.resolve(path))
                budget.check_source([each.text for each in (*parts, *found.values())])
            waiting.append(found[include.name])
    return tuple(found.values())
