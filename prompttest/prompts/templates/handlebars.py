"""`template: handlebars`, and a Dotprompt body, which is cut into messages at `{{role "system"}}`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from dotpromptz_handlebars import Handlebars, HelperFn, HelperOptions, StrictModeError

from prompttest.core.errors import input_error
from prompttest.core.messages import Message
from prompttest.core.text import clip
from prompttest.prompts.templates import tags
from prompttest.prompts.templates.template import (
    EACH,
    HISTORY,
    MARK,
    Include,
    MissingVariable,
    Template,
    cannot_fill,
)
from prompttest.prompts.templates.values import Spelled, as_compact_json, map_scalars, not_a_list, spelled

_ROLES = {"system": "system", "user": "user", "model": "assistant", "assistant": "assistant"}
# JSON.stringify indents no further.
_MAX_INDENT = 10


def _role(arguments: list[Any], options: HelperOptions) -> str:
    if len(arguments) != 1 or arguments[0] not in _ROLES:
        raise ValueError('a role is "system", "user" or "model"')
    return f"{MARK}{_ROLES[arguments[0]]}{MARK}{options.fn()}"


def _json(arguments: list[Any], options: HelperOptions) -> str:
    indent = min(int(options.hash.get("indent") or 0), _MAX_INDENT)
    return as_compact_json(arguments[0], indent or None)


def _media(arguments: list[Any], options: HelperOptions) -> str:
    raise ValueError("{{media}} adds an image or a file, and only text can be tested")


_HELPERS: dict[str, HelperFn] = {
    "json": _json,
    # The library's own would print to standard output.
    "log": lambda arguments, options: "",
    "ifEquals": lambda both, options: options.fn() if both[0] == both[1] else options.inverse(),
    "unlessEquals": lambda both, options: options.fn() if both[0] != both[1] else options.inverse(),
}
_DOTPROMPT_HELPERS: dict[str, HelperFn] = {
    **_HELPERS,
    "role": _role,
    "media": _media,
    "history": lambda arguments, options: f"{MARK}{HISTORY}{MARK}{MARK}assistant{MARK}",
    "section": lambda arguments, options: options.fn(),
}


def _parse(engine: Handlebars, text: str) -> Callable[..., str]:
    try:
        return engine.compile(text)
    except (ValueError, IndexError, RecursionError) as error:
        remedy = "close each {{#block}} with {{/block}}, and write \\{{ for literal braces"
        raise input_error(f"not valid Handlebars: {clip(str(error), 200)}", remedy) from None


def find_includes(text: str) -> list[Include]:
    _parse(Handlebars(), text)
    return tags.partials_in(text)


def _as_typed(value: Any) -> Any:
    # Handlebars would print 1.0 as 1.
    if isinstance(value, float) and value.is_integer():
        return Spelled(str(value), value)
    return spelled(value)


def _compile(text: str, partials: Mapping[str, str], helpers: Mapping[str, HelperFn]) -> Template:
    engine = Handlebars(escape_html=False, strict=True)
    for name, helper in helpers.items():
        engine.register_helper(name, helper)
    for name, source in partials.items():
        engine.register_partial(name, source)
    fill = _parse(engine, text)
    found = tags.ValueFinder(helpers)
    for source in (text, *partials.values()):
        found.read(source)
    lists = sorted({path[0] for path in found.paths if path[1:2] == (EACH,)})

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        for name in lists:
            if isinstance(values.get(name), str) and values[name]:
                raise not_a_list(name)
        try:
            return [{"role": role, "content": fill(map_scalars(dict(values), _as_typed))}]
        except StrictModeError as error:
            name = error.path.partition(".")[0]
            if name not in values and any(path[0] == name for path in found.paths):
                raise MissingVariable(name) from None
            raise cannot_fill(error) from None
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise cannot_fill(error) from None

    return Template(render, frozenset(found.paths), frozenset(found.optional), found.reads_all)


def compile_handlebars(text: str, includes: Mapping[str, str]) -> Template:
    return _compile(text, includes, _HELPERS)


def compile_dotprompt(text: str, includes: Mapping[str, str]) -> Template:
    body = _compile(text.strip(), includes, _DOTPROMPT_HELPERS)

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        pieces = ["user", *body.render(values, role)[0]["content"].split(MARK)]
        return [
            {"role": speaker, "content": content}
            for speaker, content in zip(pieces[::2], pieces[1::2], strict=False)
            if content.strip() or speaker == HISTORY
        ]

    return replace(body, render=render)
