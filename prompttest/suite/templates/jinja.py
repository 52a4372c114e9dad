"""`template: jinja`. Includes come from the prompt, never from the disk."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from functools import cache, lru_cache
from types import CodeType
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.lexer import Token, TokenStream
from jinja2.visitor import NodeTransformer

from prompttest import limits
from prompttest.errors import InputError, input_error
from prompttest.models.types import Message
from prompttest.nodes import clip, well_formed
from prompttest.suite.templates import budget
from prompttest.suite.templates.jinja_sandbox import Sandbox
from prompttest.suite.templates.template import Include, MissingVariable, Template, too_long
from prompttest.suite.templates.values import prepared

TOKENS = 10_000


class _TokenLimit(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterable[Token]:
        for number, token in enumerate(stream):
            if number > TOKENS:
                raise jinja2.TemplateSyntaxError(
                    f"its tags hold over {TOKENS:,} words and signs", token.lineno
                )
            yield token


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class _Meter(NodeTransformer):
    """Routes all that prints, repeats or builds a value through the sandbox's counting filters."""

    def visit(self, node: nodes.Node, *arguments: Any, **named: Any) -> nodes.Node:
        node = self.generic_visit(node)
        if isinstance(node, nodes.Output):
            node.nodes = [_through("<print>", child) for child in node.nodes]
        elif isinstance(node, nodes.For | nodes.Block | nodes.Template):
            step = _through("<made>", nodes.Const(0, lineno=node.lineno))
            node.body.insert(0, nodes.ExprStmt(step, lineno=node.lineno))
            if isinstance(node, nodes.For):
                node.iter = _through("<loop>", node.iter)
        elif isinstance(node, nodes.Concat):
            return _through("<concat>", _through("<made>", nodes.List(node.nodes, lineno=node.lineno)))
        elif (
            isinstance(node, nodes.List | nodes.Dict | nodes.Compare)
            or (isinstance(node, nodes.Tuple) and node.ctx == "load")
            or (isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice))
        ):
            return _through("<made>", node)
        return node


class _Generator(CodeGenerator):
    """Notes the variables while it writes the code. `jinja2.meta` would generate the code a second time."""

    def __init__(self, environment: jinja2.Environment) -> None:
        super().__init__(environment, None, None, defer_init=False, optimized=False)
        self.variables: set[str] = set()

    def enter_frame(self, frame: Frame) -> None:
        super().enter_frame(frame)
        self.variables |= {
            name for action, name in frame.symbols.loads.values() if action == "resolve" and name
        }


@cache
def _environment() -> Sandbox:
    environment = Sandbox()
    environment.add_extension(_TokenLimit)
    environment.add_extension(loopcontrols)
    return environment


@dataclass(frozen=True)
class _Compiled:
    code: CodeType
    variables: frozenset[str]
    includes: tuple[Include, ...]


def _named(expression: nodes.Node, line: int, optional: bool) -> Iterator[Include]:
    if isinstance(expression, nodes.Const) and isinstance(expression.value, str):
        yield Include(expression.value, line, optional)
    elif isinstance(expression, nodes.List | nodes.Tuple):
        for item in expression.items:
            yield from _named(item, line, optional=True)
    elif isinstance(expression, nodes.CondExpr) and expression.expr2:
        yield from _named(expression.expr1, line, optional)
        yield from _named(expression.expr2, line, optional)
    else:
        raise input_error(
            "the name of an included file is computed, so its changes could not be seen",
            "name each file in quotes, and choose between them with {% if %}",
            line=line,
        )


@lru_cache(maxsize=128)
def _compile(text: str) -> _Compiled:
    budget.check_source([text])
    environment = _environment()
    try:
        with warnings.catch_warnings(action="ignore"), budget.metered():
            tree = environment.parse(text)
            uses: Iterator[Any] = tree.find_all(
                (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
            )
            includes = tuple(
                include
                for use in uses
                for include in _named(use.template, use.lineno, getattr(use, "ignore_missing", False))
            )
            generator = _Generator(environment)
            generator.visit(_Meter().visit(tree).set_environment(environment))
            code = compile(generator.stream.getvalue(), "<template>", "exec")  # type: ignore[attr-defined]
    except jinja2.TemplateSyntaxError as error:
        remedy = "fix the tag, or put literal {{ and {% between {% raw %} and {% endraw %}"
        raise input_error(
            f"not valid Jinja: {clip(str(error.message), 200)}", remedy, line=error.lineno
        ) from None
    except (RecursionError, SyntaxError, MemoryError, ValueError, TypeError):
        raise input_error("not valid Jinja: a tag is misplaced or nested too deeply", "simplify it") from None
    return _Compiled(code, frozenset(generator.variables - environment.globals.keys()), includes)


class _Loader(jinja2.BaseLoader):
    def __init__(self, compiled: Mapping[str, _Compiled]) -> None:
        self._compiled = compiled

    def load(
        self, environment: jinja2.Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> jinja2.Template:
        if name not in self._compiled:
            raise jinja2.TemplateNotFound(name, f"{name} is not among the prompt's files")
        return jinja2.Template.from_code(environment, self._compiled[name].code, globals or {})


def find_includes(text: str) -> tuple[Include, ...]:
    return _compile(text).includes


def _failure(error: Exception) -> Exception:
    said = clip(well_formed(str(error)), 200)
    if isinstance(error, jinja2.UndefinedError) and (name := re.fullmatch(r"'(.+)' is undefined", said)):
        return MissingVariable(name[1])
    if isinstance(error, RecursionError):
        return input_error("the template includes or calls itself without end", "end the recursion")
    if isinstance(error, SecurityError):
        remedy = "templates cannot change values or reach Python's objects; use a filter, such as format"
        return input_error(f"the template is not allowed this: {said}", remedy)
    return input_error(f"the template cannot be filled in: {said}", "check the tag and the case's values")


def compile_jinja(text: str, includes: Mapping[str, str]) -> Template:
    budget.check_source([text, *includes.values()])
    main, compiled = _compile(text), {name: _compile(source) for name, source in includes.items()}
    environment = _environment().overlay(loader=_Loader(compiled), cache_size=len(compiled) + 1)
    template = jinja2.Template.from_code(environment, main.code, environment.make_globals(None))
    variables = main.variables.union(*(each.variables for each in compiled.values()))

    def render(values: Mapping[str, Any], role: str) -> list[Message]:
        pieces, length = [], 0
        context = template.new_context({name: prepared(values[name]) for name in variables if name in values})
        try:
            with budget.metered():
                for piece in template.root_render_func(context):
                    pieces.append(piece)
                    if (length := length + len(piece)) > limits.TEMPLATE_CHARACTERS:
                        raise too_long()
            return [{"role": role, "content": well_formed("".join(pieces))}]
        except InputError:
            raise
        except Exception as error:
            # A template is the user's program, and can raise anything.
            raise _failure(error) from None

    return Template(variables, render)
