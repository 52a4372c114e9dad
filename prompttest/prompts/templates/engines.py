"""The engines whose templates are programs. This runs them in the calling process, with no limits."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from prompttest.core.messages import Message
from prompttest.core.text import well_formed
from prompttest.prompts.templates.template import Include, Template
from prompttest.prompts.templates.values import with_structure

WITH_INCLUDES = ("jinja", "nunjucks", "prompty", "handlebars", "dotprompt", "mustache")


class TemplateEngine(NamedTuple):
    # Takes the text, and the texts of the included files by name.
    compile: Callable[[str, Mapping[str, str]], Template]
    find_includes: Callable[[str], list[Include]]


def load(engine: str) -> TemplateEngine:
    """Imports only this engine, as each brings a library of its own."""
    if engine in ("jinja", "nunjucks", "prompty"):
        from prompttest.prompts.templates import jinja

        compilers = {
            "jinja": jinja.compile_jinja,
            "nunjucks": jinja.compile_nunjucks,
            "prompty": jinja.compile_prompty,
        }
        return TemplateEngine(compilers[engine], jinja.find_includes)
    if engine in ("handlebars", "dotprompt"):
        from prompttest.prompts.templates import handlebars

        compilers = {"handlebars": handlebars.compile_handlebars, "dotprompt": handlebars.compile_dotprompt}
        return TemplateEngine(compilers[engine], handlebars.find_includes)
    if engine == "mustache":
        from prompttest.prompts.templates import mustache

        return TemplateEngine(mustache.compile_mustache, mustache.find_includes)
    from prompttest.prompts.templates import python_format

    return TemplateEngine(python_format.compile_format, lambda text: [])


def compile_text(engine: str, text: str, includes: Mapping[str, str]) -> Template:
    template = load(engine).compile(text, includes)
    structured = {path[0] for path in template.paths if len(path) > 1}

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        messages = template.render(with_structure(values, structured), role)
        return [{"role": each["role"], "content": well_formed(each["content"])} for each in messages]

    return replace(template, render=render)
