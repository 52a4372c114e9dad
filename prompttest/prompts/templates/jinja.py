"""Jinja, Nunjucks and .prompty, in Jinja's sandbox. Includes come from the prompt, not the disk."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from prompttest.core.errors import InputError, input_error
from prompttest.core.messages import Message
from prompttest.core.text import clip, well_formed
from prompttest.prompts.templates.template import (
    EACH,
    MARK,
    Include,
    MissingVariable,
    Template,
    ValuePath,
    cannot_fill,
)
from prompttest.prompts.templates.values import (
    as_compact_json,
    as_javascript_prints,
    map_scalars,
    meaning,
    not_a_list,
    spelled,
)

_ROLE = r"system|developer|user|assistant"
_TAGS = r"(?:[ \t]*+\{%[^%\n]*+%\})*+"
# The role itself may come from a value, as in a loop over earlier turns. Its line must be the template's.
_SPEAKER = rf"(?:{_ROLE}|\{{\{{[^{{}}\n]*+\}}\}})(?:\[[^\]\n]*+\])?"
_ROLE_LINE = re.compile(
    rf"^({_TAGS})([ \t]*+#?[ \t]*+{_SPEAKER}[ \t]*+:[ \t]*+)(?={_TAGS}$)", re.IGNORECASE | re.MULTILINE
)
_FILLED_ROLE_LINE = re.compile(rf"\s*+#?\s*+({_ROLE})(?:\[[^\]\n]*+\])?\s*+:\s*+", re.IGNORECASE)
# Filters that take a list. The first ones give its items back.
_REORDERING_FILTERS = ("sort", "unique", "select", "reject", "selectattr", "rejectattr")
_LIST_FILTERS = (*_REORDERING_FILTERS, "join", "map", "groupby", "sum")
_MAPPING_METHODS = ("items", "keys", "values", "get")
# The step from a mapping to a key that the template does not name.
_ANY_KEY = "key"


class _Absent(jinja2.StrictUndefined):
    """A value that is not there: false in a condition, and an error anywhere else."""

    __slots__ = ()

    def __init__(self, *arguments: Any, **named: Any) -> None:
        # For a variable Jinja passes only the name. For a key it passes the mapping too.
        if not arguments and list(named) == ["name"]:
            named["exc"] = lambda message: MissingVariable(named["name"])
        super().__init__(*arguments, **named)

    def __bool__(self) -> bool:  # type: ignore[override]
        return False

    def __repr__(self) -> str:
        # Raises, so that a list that holds it is not printed either.
        return str(self)


class _TextForList(str):
    """Text in the place of a list. Jinja would loop over its letters."""

    variable: str

    def __iter__(self) -> Iterator[str]:
        raise not_a_list(self.variable)


def _printable(value: Any) -> Any:
    """Refuses what Python would print with its address, which differs from run to run."""
    if isinstance(value, jinja2.Undefined):
        return value
    if isinstance(value, Iterator):
        raise TypeError("it prints an unfinished list; add | list or | join")
    if callable(value):
        raise TypeError("it prints a function; for a key such as items, write value['items']")
    return value


def _not_json(value: Any) -> str:
    if isinstance(value, jinja2.Undefined):
        # Raises the error that names the variable.
        return str(value)
    raise TypeError("it writes something as JSON that is not data")


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "-", "*", "/", "//", "%", "**"))

    def __init__(self, includes: Mapping[str, str], finalize: Callable[[Any], Any] = _printable) -> None:
        super().__init__(
            loader=jinja2.DictLoader(includes),
            undefined=_Absent,
            finalize=finalize,
            extensions=["jinja2.ext.loopcontrols"],
            auto_reload=False,
        )
        self.policies["json.dumps_kwargs"] = {"sort_keys": True, "default": _not_json}
        # These two would change the request from run to run.
        del self.globals["lipsum"], self.filters["random"]
        # Nunjucks' filters, which prompts written for promptfoo use.
        self.filters["dump"] = lambda value, indent=None: as_compact_json(value, indent, default=_not_json)
        self.filters["load"] = lambda text: json.loads(text)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Lets `1.10`, which is kept as text, take part in arithmetic."""
        if all(isinstance(meaning(side), int | float) for side in (left, right)):
            left, right = meaning(left), meaning(right)
        return super().call_binop(context, operator, left, right)


@contextmanager
def _syntax_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except jinja2.TemplateSyntaxError as error:
        remedy = "fix the tag, or put literal {{ and {% between {% raw %} and {% endraw %}"
        cause = clip(str(error.message), 200)
        raise input_error(f"not valid Jinja: {cause}", remedy, line=error.lineno) from None
    except (RecursionError, SyntaxError, ValueError, TypeError):
        raise input_error("not valid Jinja: a tag is misplaced or nested too deeply", "simplify it") from None


def find_includes(text: str) -> list[Include]:
    environment = _Sandbox({})
    with _syntax_errors():
        tree = environment.parse(text)
        includes = includes_in(tree)
        # Finds unknown filters now, while the error can still be given this file's name.
        environment.compile(tree, raw=True)
    return includes


def _compile(environment: _Sandbox, text: str, includes: Mapping[str, str]) -> Template:
    with _syntax_errors():
        template = environment.from_string(text)
        for name in includes:
            environment.get_template(name)
        paths = paths_in([text, *includes.values()], _Sandbox({}))
    lists = {path[0] for path in paths if path[1:2] == (EACH,)}

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        context = map_scalars(dict(values), spelled)
        for name in lists:
            if isinstance(context.get(name), str) and context[name] != "":
                context[name] = _TextForList(context[name])
                context[name].variable = name
        try:
            return [{"role": role, "content": template.render(context)}]
        except (InputError, MissingVariable, MemoryError):
            raise
        except SecurityError as error:
            cause = clip(well_formed(str(error)), 200)
            remedy = "templates cannot change values or reach Python's objects; use a filter"
            raise input_error(f"the template is not allowed this: {cause}", remedy) from None
        except Exception as error:
            # A template is the user's program, and can raise anything.
            raise cannot_fill(error) from None

    return Template(render, paths)


def compile_jinja(text: str, includes: Mapping[str, str]) -> Template:
    return _compile(_Sandbox(includes), text, includes)


def compile_nunjucks(text: str, includes: Mapping[str, str]) -> Template:
    """Nunjucks copies Jinja, but prints values as JavaScript does."""
    environment = _Sandbox(includes, lambda value: as_javascript_prints(_printable(value)))
    return _compile(environment, text, includes)


def _mark_role_lines(text: str) -> str:
    """Marks them before values are filled in, so that no value can start a message."""
    return _ROLE_LINE.sub(lambda line: f"{line[1]}{MARK}{line[2]}{MARK}", text)


def compile_prompty(text: str, includes: Mapping[str, str]) -> Template:
    """A .prompty's body is Jinja, cut into messages at lines such as `system:`."""
    marked_includes = {name: _mark_role_lines(source) for name, source in includes.items()}
    body = compile_jinja(_mark_role_lines(text), marked_includes)

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        turns: list[tuple[str, list[str]]] = [("system", [])]
        for number, piece in enumerate(body.render(values, role)[0]["content"].split(MARK)):
            role_line = _FILLED_ROLE_LINE.fullmatch(piece) if number % 2 else None
            if role_line:
                turns.append((role_line[1].lower(), []))
            else:
                turns[-1][1].append(piece)
        contents = ((speaker, "".join(pieces).strip()) for speaker, pieces in turns)
        return [{"role": speaker, "content": content} for speaker, content in contents if content]

    return replace(body, render=render)


def includes_in(tree: nodes.Template) -> list[Include]:
    uses: Iterator[Any] = tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends))
    includes: list[Include] = []
    for use in uses:
        includes += _files_named(use.template, use.lineno, getattr(use, "ignore_missing", False))
    return includes


def _files_named(expression: nodes.Node, line: int, optional: bool) -> Iterator[Include]:
    if isinstance(expression, nodes.Const) and isinstance(expression.value, str):
        yield Include(expression.value, line, optional)
    elif isinstance(expression, nodes.List | nodes.Tuple):
        for item in expression.items:
            yield from _files_named(item, line, optional=True)
    elif isinstance(expression, nodes.CondExpr) and expression.expr2:
        yield from _files_named(expression.expr1, line, optional)
        yield from _files_named(expression.expr2, line, optional)
    else:
        raise input_error(
            "the name of an included file is computed, so its changes could not be seen",
            "name each file in quotes, and choose between them with {% if %}",
            line=line,
        )


def paths_in(texts: Iterable[str], environment: jinja2.Environment) -> frozenset[ValuePath]:
    """Lists the values that the texts read. Empties the environment's globals."""
    functions = set(environment.globals)
    # Jinja would not report a variable that is named like one of its functions, such as `namespace`.
    environment.globals.clear()
    found: set[ValuePath] = set()
    for text in texts:
        tree = environment.parse(text)
        called = {call.node.name for call in tree.find_all(nodes.Call) if isinstance(call.node, nodes.Name)}
        variables = meta.find_undeclared_variables(environment.parse(text)) - (functions & called)
        found.update((name,) for name in variables)
        found.update(_paths_below(tree, {name: (name,) for name in variables}))
    return frozenset(found)


def _paths_below(node: nodes.Node, scope: Mapping[str, ValuePath]) -> Iterator[ValuePath]:
    """`scope` has the path that each name stands for at this place."""
    children: Iterable[nodes.Node] = node.iter_child_nodes()
    match node:
        case nodes.For(target=target, iter=source):
            yield from _paths_below(source, scope)
            children = node.iter_child_nodes(exclude=("iter", "target"))
            items = _extend(_path_of(source, scope), EACH)
            yield from items
            if items and isinstance(target, nodes.Name):
                scope = {**scope, target.name: items[0]}
        case nodes.Filter(node=nodes.Expr() as source, name=name) if name in _LIST_FILTERS:
            yield from _extend(_path_of(source, scope), EACH)
        case nodes.Call(node=nodes.Getattr(node=owner, attr=method)):
            # A method's name is no key.
            children = [owner, *node.iter_child_nodes(exclude=("node",))]
            if method in _MAPPING_METHODS:
                yield from _extend(_path_of(owner, scope), _ANY_KEY)
        case nodes.Getattr() | nodes.Getitem():
            yield from _extend(_path_of(node, scope))
    for child in children:
        yield from _paths_below(child, scope)


def _extend(path: ValuePath | None, *steps: str) -> list[ValuePath]:
    return [(*path, *steps)] if path else []


def _path_of(expression: nodes.Node, scope: Mapping[str, ValuePath]) -> ValuePath | None:
    """Gives None for an expression that is more than a name with keys."""
    match expression:
        case nodes.Name(name=name):
            return scope.get(name)
        case (
            nodes.Getattr(node=owner, attr=key)
            | nodes.Getitem(node=owner, arg=nodes.Const(value=str(key) | int(key)))
        ):
            path = _path_of(owner, scope)
            return (*path, str(key)) if path else None
        case nodes.Filter(node=nodes.Expr() as source, name=name) if name in (
            *_REORDERING_FILTERS,
            "default",
        ):
            return _path_of(source, scope)
    return None
