"""Turns a prompt's text into a Template, with the engine that the suite chose."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from prompttest.core import limits
from prompttest.core.errors import InputError, input_error
from prompttest.prompts.templates import engines, substitution
from prompttest.prompts.templates.template import Include, MissingVariable, Template, too_long

__all__ = ["CHOICES", "MissingVariable", "Template", "compile_template", "find_includes", "too_long"]

# What `template:` may name. A prompt format may use an engine of its own.
CHOICES = ("default", "format", "jinja", "nunjucks", "handlebars", "mustache", "dollar", "none")


@contextmanager
def _in_file(path: str, line: int) -> Iterator[None]:
    """Turns a problem's line within the text into its line in the file."""
    try:
        yield
    except InputError as error:
        raise InputError(
            problem if problem.path else replace(problem, path=path, line=line + (problem.line or 1) - 1)
            for problem in error.problems
        ) from None


def check_source_size(texts: list[str]) -> None:
    """Refuses a template that is too long to parse, counting its includes."""
    if sum(map(len, texts)) > limits.SOURCE_CHARACTERS:
        raise input_error(
            f"the template is over {limits.SOURCE_CHARACTERS:,} characters", "pass long text in a variable"
        )


def compile_template(
    engine: str, text: str, includes: Mapping[str, str], path: str, line: int, trusted: bool = False
) -> Template:
    """Compiles a text that starts on `line` of `path`. Raises InputError.

    A template that is a program runs in a child process with limits, unless it is `trusted`.
    """
    with _in_file(path, line):
        if len(text) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        if engine in substitution.ENGINES:
            return substitution.compile_text(engine, text)
        if trusted:
            return engines.compile_text(engine, text, includes)
        from prompttest.prompts.templates import isolation

        return isolation.compile_text(engine, text, includes)


def find_includes(engine: str, text: str, path: str, line: int, trusted: bool = False) -> list[Include]:
    """Lists the other files that a text asks for. Raises InputError."""
    if engine not in engines.WITH_INCLUDES:
        return []
    with _in_file(path, line):
        check_source_size([text])
        if trusted:
            return engines.load(engine).find_includes(text)
        from prompttest.prompts.templates import isolation

        return isolation.find_includes(engine, text)
