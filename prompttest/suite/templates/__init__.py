"""Template engines. Each is imported only when a prompt uses it."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

from prompttest.errors import InputError
from prompttest.suite.templates.template import MissingVariable, Template, too_long

__all__ = ["CHOICES", "MissingVariable", "Template", "compile_template", "too_long"]

# What `template:` may name. A prompt format may use an engine of its own.
CHOICES = ("default", "none")
# The module that has `compile_<engine>(text, includes)`.
ENGINES = {"default": "default", "none": "default"}


def compile_template(engine: str, text: str, includes: Mapping[str, str], path: str, line: int) -> Template:
    """An engine gives a problem's line within the text; this makes it the line in the file."""
    try:
        module = import_module(f"{__name__}.{ENGINES[engine]}")
        template: Template = getattr(module, f"compile_{engine}")(text, includes)
    except InputError as error:
        raise InputError(
            problem if problem.path else replace(problem, path=path, line=line + (problem.line or 1) - 1)
            for problem in error.problems
        ) from None
    return template
