"""The engines whose templates are programs. This runs them in the calling process, with no limits."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

from prompttest.core.messages import Message
from prompttest.core.text import well_formed
from prompttest.prompts.templates.template import Include, Template
from prompttest.prompts.templates.values import with_structure

# Each module has `compile_<engine>(text, includes)`.
_MODULES = {
    "format": "python_format",
    "jinja": "jinja",
    "nunjucks": "jinja",
    "prompty": "prompty",
    "handlebars": "handlebars",
    "dotprompt": "handlebars",
    "mustache": "mustache",
}
# Their modules have `find_includes(text)` too.
WITH_INCLUDES = _MODULES.keys() - {"format"}


def module_of(engine: str) -> ModuleType:
    """Imports the engine, and with it its library."""
    return import_module(f"{__package__}.{_MODULES[engine]}")


def compile_text(engine: str, text: str, includes: Mapping[str, str]) -> Template:
    template: Template = getattr(module_of(engine), f"compile_{engine}")(text, includes)
    structured = {path[0] for path in template.paths if len(path) > 1}

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        messages = template.render(with_structure(values, structured), role)
        return [{"role": each["role"], "content": well_formed(each["content"])} for each in messages]

    return replace(template, render=render)


def find_includes(engine: str, text: str) -> list[Include]:
    includes: list[Include] = module_of(engine).find_includes(text)
    return includes
