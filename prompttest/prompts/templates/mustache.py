"""`template: mustache`. Unlike in Handlebars, a name inside a section is also looked for outside it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pystache.context import ContextStack, KeyNotFoundError  # type: ignore[import-untyped]
from pystache.renderengine import RenderEngine  # type: ignore[import-untyped]

from prompttest.core.errors import InputError, input_error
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


@dataclass(frozen=True)
class _Missing:
    """What a name without a value gives: false in a section's tag, and an error where it is printed."""

    name: str
    error: Exception

    def __bool__(self) -> bool:
        return False


def _has(context: ContextStack, name: str) -> bool:
    with suppress(KeyNotFoundError):
        context.get(name)
        return True
    return False


class _Engine(RenderEngine):  # type: ignore[misc]
    def __init__(self, partials: Mapping[str, str]) -> None:
        super().__init__(str, str, self._look_up, partials.__getitem__, self._print)
        # The items of each section that is open.
        self._lists: list[list[Any]] = []

    def fetch_section_data(self, context: ContextStack, name: str) -> Iterator[Any]:
        items = list(super().fetch_section_data(context, name))
        self._lists.append(items)
        yield from items
        self._lists.pop()

    def _look_up(self, context: ContextStack, name: str) -> Any:
        with suppress(KeyNotFoundError):
            return context.get(name)
        # pystache knows neither `items.length` nor `items.0`, which mustache.js does.
        parent, _, key = name.rpartition(".")
        if parent and isinstance(items := self._look_up(context, parent), list):
            known = {"length": len(items), **{str(index): item for index, item in enumerate(items)}}
            if key in known:
                return known[key]
        first = name.partition(".")[0]
        if not _has(context, first):
            return _Missing(name, MissingVariable(first))
        remedy = f"correct the name, or put it inside {{{{#{name}}}}} if it is optional"
        return _Missing(name, input_error(f"the template prints {name}, which has no value", remedy))

    def _print(self, value: Any) -> str:
        if not isinstance(value, _Missing):
            return as_javascript_prints(value)
        # A field that another item of the list has is optional, and no slip.
        if any(_has(ContextStack(item), value.name) for items in self._lists for item in items):
            return ""
        raise value.error


def _check_tags(text: str) -> None:
    """Refuses what pystache would misread in silence."""
    open_sections: list[tags.Tag] = []
    for tag in tags.tags_in(text):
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


def find_includes(text: str) -> list[Include]:
    _check_tags(text)
    return tags.partials_in(text)


def _plain(value: Any) -> Any:
    """Reads a spreadsheet's FALSE as false. No Spelled is passed on: pystache would call its methods."""
    meant = meaning(spelled(value))
    return meant if isinstance(meant, bool) else value


def compile_mustache(text: str, includes: Mapping[str, str]) -> Template:
    _check_tags(text)
    found, sections = tags.ValueFinder(), set[str]()
    for source in (text, *includes.values()):
        found.read(source)
        sections.update(tag.words[0] for tag in tags.tags_in(source) if tag.sign == "#")

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        context = map_scalars(with_structure(values, sections), _plain)
        try:
            return [{"role": role, "content": _Engine(includes).render(str(text), ContextStack(context))}]
        except (MemoryError, MissingVariable, InputError):
            raise
        except Exception as error:
            # pystache has no one class for its errors.
            raise cannot_fill(error) from None

    return Template(render, frozenset(found.paths), frozenset(found.optional), found.reads_all)
