"""A Dotprompt body: Handlebars, cut into messages at `{{role "system"}}`."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import dotpromptz_handlebars as library
from dotpromptz_handlebars import Block, HelperOptions, InlinePartial, Mustache, Node, Partial, PartialBlock

# The library exports its node types, but its parser and renderer only behind a class that hides the nodes.
from dotpromptz_handlebars._render import compile_template, render_program

from prompttest import limits
from prompttest.errors import input_error
from prompttest.models.types import Message
from prompttest.nodes import clip, well_formed
from prompttest.suite.templates import budget
from prompttest.suite.templates.template import MARK, Include, MissingVariable, Template, too_long
from prompttest.suite.templates.values import Spelled, prepared

TAG_CHARACTERS = 500
_ROLES = {"system": "system", "user": "user", "model": "assistant", "assistant": "assistant"}
_NAME = re.compile(r"\"[^\"]*\"|'[^']*'|(\.\./|@root\.|this\.)*+(@?[^\W\d][\w-]*)[^\s()]*")


def _role(arguments: list[Any], options: HelperOptions) -> str:
    if len(arguments) != 1 or arguments[0] not in _ROLES:
        raise ValueError('a role is "system", "user" or "model"')
    return f"{MARK}{_ROLES[arguments[0]]}{MARK}{options.fn()}"


def _json(arguments: list[Any], options: HelperOptions) -> Any:
    indent = min(int(options.hash.get("indent") or 0), 10) or None
    separators = None if indent else (",", ":")
    value = budget.made(arguments[0])
    return budget.made(json.dumps(value, ensure_ascii=False, indent=indent, separators=separators))


def _lookup(arguments: list[Any], options: HelperOptions) -> Any:
    collection, key = arguments
    if isinstance(collection, list) and isinstance(key, int):
        return collection[key] if 0 <= key < len(collection) else None
    return collection.get(key) if isinstance(collection, dict) else None


def _media(arguments: list[Any], options: HelperOptions) -> str:
    raise ValueError("{{media}} adds an image or a file, and only text can be tested")


def _indent(arguments: list[Any], options: HelperOptions) -> str:
    text, indent = options.fn(), " " * arguments[0]
    budget.current().spend(len(text) + text.count("\n") * len(indent))
    return re.sub(r"(?m)^(?!\Z)", indent, text)


_HELPERS: dict[str, library.HelperFn] = {
    "role": _role,
    "json": _json,
    "lookup": _lookup,
    "media": _media,
    "history": lambda arguments, options: f"{MARK}assistant{MARK}",
    "section": lambda arguments, options: options.fn(),
    "log": lambda arguments, options: "",
    "ifEquals": lambda both, options: options.fn() if both[0] == both[1] else options.inverse(),
    "unlessEquals": lambda both, options: options.fn() if both[0] != both[1] else options.inverse(),
    # No template can spell these names.
    "<spend>": lambda arguments, options: budget.current().spend(arguments[0]),
    "<print>": lambda arguments, options: budget.made(options.fn()),
    "<indent>": _indent,
}


def _call(helper: str, *numbers: int) -> dict[str, Any]:
    return {"name": helper, "args": [str(number) for number in numbers], "hash": {}, "params": []}


def _metered(body: list[Node]) -> list[Node]:
    """The same program, counting each block that it enters and all that it prints."""
    length = sum(len(node.value) for node in body if isinstance(node, library.Text))
    program: list[Node] = [Mustache(_call("<spend>", length))]
    for node in body:
        if isinstance(node, Block | PartialBlock | InlinePartial):
            node.body = _metered(node.body)
        if isinstance(node, Block):
            node.inverse = _metered(node.inverse)
        elif isinstance(node, Mustache):
            node = Block(_call("<print>"), [node], [])
        elif isinstance(node, Partial) and node.indent:
            width, node.indent = len(node.indent), ""
            node = Block(_call("<indent>", width), [node], [])
        program.append(node)
    return program


@lru_cache(maxsize=128)
def _compile(text: str) -> list[Node]:
    budget.check_source([text])
    try:
        for tag in re.finditer(r"(?<!\\)\{\{(?!~?!)(?=~?(\{)?)", text):
            if text.find("}}" if not tag[1] else "}", tag.end(), tag.end() + TAG_CHARACTERS) < 0:
                line = text.count("\n", 0, tag.start()) + 1
                raise input_error("not valid Handlebars: a tag is not closed", "end it with }}", line=line)
        return _metered(compile_template(text))
    except (ValueError, IndexError, RecursionError) as error:
        remedy = "close each {{#block}} with {{/block}}, and write \\{{ for literal braces"
        raise input_error(f"not valid Handlebars: {clip(str(error), 200)}", remedy) from None


def _walk(body: list[Node], at_top: bool = True) -> Iterator[tuple[Node, bool]]:
    """Each node, and whether its names are the prompt's variables, not an item's keys."""
    for node in body:
        yield node, at_top
        if isinstance(node, Block):
            keeps_scope = node.call["name"] in ("if", "unless", *_HELPERS)
            yield from _walk(node.body, at_top and keeps_scope)
            yield from _walk(node.inverse, at_top)
        elif isinstance(node, PartialBlock | InlinePartial):
            yield from _walk(node.body, at_top)


def _variables(program: list[Node]) -> Iterator[str]:
    for node, at_top in _walk(program):
        words: list[str] = []
        if isinstance(node, Mustache | Block):
            words = [node.call["name"].partition("<")[0], *node.call["args"], *node.call["hash"].values()]
        elif isinstance(node, Partial | PartialBlock):
            words = [node.context_path or "", *node.hash.values()]
        for climb, name in _NAME.findall(" ".join(words)):
            is_keyword = name in ("if", "unless", "each", "with", "this", "true", "false", *_HELPERS)
            if name and name[0] != "@" and not is_keyword and (at_top or climb in ("../", "@root.")):
                yield name


def find_includes(text: str) -> tuple[Include, ...]:
    found = [node for node, _ in _walk(_compile(text))]
    inline = {"@partial-block", *(node.name for node in found if isinstance(node, InlinePartial))}
    includes = []
    for node in found:
        if isinstance(node, Partial | PartialBlock) and node.name not in inline:
            use = re.search(rf">\s*+[\"']?{re.escape(node.name)}", text)
            line = text.count("\n", 0, use.start() if use else 0) + 1
            if node.name.startswith("("):
                remedy = "name each partial, and choose between them with {{#if}}"
                raise input_error("the name of a partial is computed", remedy, line=line)
            includes.append(Include(node.name, line, optional=isinstance(node, PartialBlock)))
    return tuple(includes)


def _failure(error: Exception, values: Mapping[str, Any]) -> Exception:
    said = clip(str(error), 200)
    if isinstance(error, library.StrictModeError) and error.path.isidentifier() and error.path not in values:
        return MissingVariable(error.path)
    if isinstance(error, RecursionError):
        return input_error("the template includes itself without end", "end the recursion")
    return input_error(f"the template cannot be filled in: {said}", "check the tag and the case's values")


def _value(value: Any) -> Any:
    # Handlebars would print 1.0 as 1.
    return Spelled(str(value), value) if isinstance(value, float) and value.is_integer() else prepared(value)


def compile_dotprompt(text: str, includes: Mapping[str, str]) -> Template:
    budget.check_source([text, *includes.values()])
    program, partials = _compile(text.strip()), {name: _compile(source) for name, source in includes.items()}

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        context = {name: _value(value) for name, value in values.items()}
        try:
            with budget.metered():
                filled = render_program(
                    program,
                    context,
                    data=None,
                    helpers=_HELPERS,
                    partials=partials,
                    escape_html=False,
                    strict=True,
                )
        except (
            library.StrictModeError,
            ValueError,
            TypeError,
            LookupError,
            OverflowError,
            RecursionError,
        ) as error:
            raise _failure(error, values) from None
        if len(filled) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        pieces = ["user", *well_formed(filled).split(MARK)]
        return [
            {"role": speaker, "content": content}
            for speaker, content in zip(pieces[::2], pieces[1::2], strict=False)
            if content.strip()
        ]

    return Template(
        frozenset(name for each in (program, *partials.values()) for name in _variables(each)), render
    )
