"""`template: mustache`. Unlike in Handlebars, a name inside a section is also looked for outside it."""

from collections.abc import Mapping
from typing import Any

import pystache  # type: ignore[import-untyped]

from prompttest.core.errors import input_error
from prompttest.core.messages import Message
from prompttest.prompts.templates import tags
from prompttest.prompts.templates.template import Include, MissingVariable, Template, cannot_fill, line_at
from prompttest.prompts.templates.values import (
    as_javascript_prints,
    map_scalars,
    meaning,
    spelled,
    with_structure,
)

_CLOSE_SECTIONS = "close each {{#section}} with {{/section}}"


class _Renderer(pystache.Renderer):  # type: ignore[misc]
    def str_coerce(self, val: Any) -> str:
        return as_javascript_prints(val)


def _outermost_tags(text: str) -> list[tags.Tag]:
    """Lists the tags that are in no section. Refuses what pystache would misread in silence."""
    outermost: list[tags.Tag] = []
    open_sections: list[tags.Tag] = []
    for tag in tags.tags_in(text):
        if not open_sections:
            outermost.append(tag)
        if tag.sign == "=":
            line = line_at(text, tag.position)
            raise input_error("other delimiters cannot be read", "use {{ and }}", line=line)
        if len(tag.words) > 1:
            message = f"not valid Mustache: {' '.join(tag.words)[:60]} is not one name"
            raise input_error(
                message, "for helpers, use template: handlebars", line=line_at(text, tag.position)
            )
        if tag.sign in ("#", "^"):
            open_sections.append(tag)
        elif tag.sign == "/" and (not open_sections or open_sections.pop().words != tag.words):
            message = "not valid Mustache: this closes no open section"
            raise input_error(message, _CLOSE_SECTIONS, line=line_at(text, tag.position))
    if open_sections:
        line = line_at(text, open_sections[-1].position)
        raise input_error("not valid Mustache: a section is not closed", _CLOSE_SECTIONS, line=line)
    return outermost


def find_includes(text: str) -> list[Include]:
    _outermost_tags(text)
    return tags.partials_in(text)


def _plain(value: Any) -> Any:
    """Reads a spreadsheet's FALSE as false. No Spelled is passed on: pystache would call its methods."""
    meant = meaning(spelled(value))
    return meant if isinstance(meant, bool) else value


def compile_mustache(text: str, includes: Mapping[str, str]) -> Template:
    renderer = _Renderer(partials=dict(includes), escape=lambda value: value)
    found, sections = tags.ValueFinder(), set[str]()
    for source in (text, *includes.values()):
        found.read(source)
        sections.update(tag.words[0] for tag in tags.tags_in(source) if tag.sign == "#")
    printed = [tag.words[0].partition(".")[0] for tag in _outermost_tags(text) if tag.sign in ("", "&")]

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        for name in printed:
            if name and name not in values:
                raise MissingVariable(name)
        context = map_scalars(with_structure(values, sections), _plain)
        try:
            return [{"role": role, "content": renderer.render(str(text), context)}]
        except MemoryError:
            raise
        except Exception as error:
            # pystache has no one class for its errors.
            raise cannot_fill(error) from None

    return Template(render, frozenset(found.paths), frozenset(found.optional), found.reads_all)
