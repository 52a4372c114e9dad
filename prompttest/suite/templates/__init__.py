"""Template engines. Each is imported only when a prompt uses it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module

from prompttest import limits
from prompttest.errors import InputError
from prompttest.suite.templates.template import Include, MissingVariable, Template, too_long

__all__ = ["CHOICES", "MissingVariable", "Template", "compile_template", "find_includes", "too_long"]

# What `template:` may name. A prompt format may use an engine of its own.
CHOICES = ("default", "format", "jinja", "none")
# The module that has `compile_<engine>(text, includes)`.
ENGINES = {
    "default": "default",
    "none": "default",
    "github": "default",
    "format": "python_format",
    "jinja": "jinja",
    "prompty": "prompty",
    "dotprompt": "handlebars",
}
# The module that has `find_includes(text)`.
_INCLUDING = {"jinja": "jinja", "prompty": "jinja", "dotprompt": "handlebars"}


@contextmanager
def _in_file(path: str, line: int) -> Iterator[None]:
    """An engine gives a problem's line within the text; this makes it the line in the file."""
    try:
        yield
    except InputError as error:
        raise InputError(
            problem if problem.path else replace(problem, path=path, line=line + (problem.line or 1) - 1)
            for problem in error.problems
        ) from None


def compile_template(engine: str, text: str, includes: Mapping[str, str], path: str, line: int) -> Template:
    with _in_file(path, line):
        if len(text) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        module = import_module(f"{__name__}.{ENGINES[engine]}")
        template: Template = getattr(module, f"compile_{engine}")(text, includes)
    return template


def find_includes(engine: str, text: str, path: str, line: int) -> tuple[Include, ...]:
    if engine not in _INCLUDING:
        return ()
    with _in_file(path, line):
        return tuple(import_module(f"{__name__}.{_INCLUDING[engine]}").find_includes(text))
