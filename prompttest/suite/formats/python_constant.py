"""A constant in a Python file, read without running the file."""

import ast
import inspect
import re
import textwrap
import warnings
from collections import ChainMap
from collections.abc import Callable, MutableMapping
from typing import TypeAlias

from prompttest.core import limits
from prompttest.core.errors import input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text
from prompttest.core.text import well_formed
from prompttest.suite.formats.code_usage import engine_of_function
from prompttest.suite.formats.interpolation import interpolated
from prompttest.suite.formats.structured import descend
from prompttest.suite.templates import too_long

# By name. For a value that only running the file could tell, the line that assigns it.
_Values: TypeAlias = MutableMapping[str, Node | int]
# Is among the names inside a function. No variable can have it.
_IN_FUNCTION = "<function>"
_TIDIERS: dict[str, Callable[[str], str]] = {
    "strip": str.strip,
    "lstrip": str.lstrip,
    "rstrip": str.rstrip,
    "dedent": textwrap.dedent,
    "cleandoc": inspect.cleandoc,
}


def parse_module(source: str, path: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError) as error:
        cause, line = getattr(error, "msg", "it is nested too deeply"), getattr(error, "lineno", 1)
        raise input_error(f"not valid Python: {cause}", "fix the file", path, line) from None


def read_constant(source: str, path: str, name: str) -> Node:
    """Reads a text or a list of messages. `name` may be `Class.NAME`, and go on with a dict's keys."""
    values = _values_in(parse_module(source, path).body, path)
    constant = next((known for known in values if f"{name}.".startswith(f"{known}.")), None)
    if constant is None:
        raise input_error(
            f'{path} has no constant "{name}"', suggest(name, values, "assign it at the top level")
        )
    value = values[constant]
    if isinstance(value, int):
        raise input_error(
            f"{name} cannot be read without running the file",
            "make it a plain string with {placeholders}, or test the code itself with provider: python",
            path,
            value,
        )
    return descend(value, name.removeprefix(constant))


def constants_in(source: str, path: str) -> Fields:
    """Gives the file's constants that can be read, by name."""
    values, found = _values_in(parse_module(source, path).body, path), Fields(path, 1)
    found.update((name, value) for name, value in values.items() if not isinstance(value, int))
    return found


def _values_in(body: list[ast.stmt], path: str, outer: _Values | None = None) -> _Values:
    """Gives the value of each name that a module or class defines, and of those of the classes in it."""
    values = dict(outer or {})
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            members = _values_in(statement.body, path, values)
            values.update((f"{statement.name}.{name}", value) for name, value in members.items())
        else:
            _follow(statement, values, path)
    # A function sees the module's last values, and none of its class's.
    visible = values if outer is None else outer
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            values[statement.name] = _returned(statement, visible, path)
    return {name: value for name, value in values.items() if not outer or outer.get(name) is not value}


def _returned(function: ast.FunctionDef | ast.AsyncFunctionDef, outer: _Values, path: str) -> Node | int:
    """Reads a function that always returns the same expression. Its parameters become variables."""
    *statements, last = function.body
    returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)]
    if returns != [last]:
        return function.lineno
    values = ChainMap[str, Node | int]({_IN_FUNCTION: 0}, outer)
    values.update((node.arg, node.lineno) for node in ast.walk(function.args) if isinstance(node, ast.arg))
    try:
        for statement in statements:
            _follow(statement, values, path)
        return _evaluate(returns[0].value, values, path)
    except (ValueError, RecursionError):
        return last.lineno


def _variable(field: ast.FormattedValue, values: _Values) -> str | None:
    """Gives an f-string's field as str.format would write it, if only a function's caller knows its value."""
    written = re.sub(r"\['(\w+)'\]", r"[\1]", ast.unparse(field.value))
    name = re.fullmatch(r"([^\W\d]\w*)(\.\w+|\[\w+\])*", written)
    if _IN_FUNCTION not in values or not name or not isinstance(values.get(name[1], 0), int):
        return None
    if field.conversion != -1:
        written += f"!{chr(field.conversion)}"
    match field.format_spec:
        case None:
            return written
        case ast.JoinedStr(values=[ast.Constant(value=str(specification))]):
            return f"{written}:{specification}"
    return None


def _follow(statement: ast.stmt, values: _Values, path: str) -> None:
    """Applies one statement. A name whose value only running could tell gets the statement's line."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        return
    value: Node | int = statement.lineno
    try:
        match statement:
            case (
                ast.Assign(targets=[ast.Name()], value=expression)
                | ast.AnnAssign(value=ast.expr() as expression)
            ):
                value = _evaluate(expression, values, path)
            case ast.AugAssign(target=ast.Name() as target, op=ast.Add()):
                value = _evaluate(ast.BinOp(target, ast.Add(), statement.value), values, path)
    except (ValueError, RecursionError):
        pass
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                values[name] = value
            case (
                ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
                | ast.Attribute(value=ast.Name(id=name))
            ):
                # A list may be changed in place.
                if isinstance(values.get(name), Items | Fields):
                    values[name] = statement.lineno


def _takes_template(function: ast.expr) -> bool:
    """Tells whether it only wraps a text, as LangChain's `PromptTemplate.from_template` does."""
    name = ast.unparse(function)
    return name == "Template" or bool(engine_of_function(name))


def _evaluate(expression: ast.expr | None, values: _Values, path: str) -> Node:
    def text(part: ast.expr) -> Text:
        if not isinstance(value := _evaluate(part, values, path), Text):
            raise ValueError
        return value

    def joined(parts: list[Text]) -> Text:
        if sum(map(len, parts)) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        return Text("".join(parts), path, min((part.line for part in parts), default=1))

    match expression:
        case ast.Constant(value=str(constant)):
            return Text(well_formed(constant), path, expression.lineno)
        case ast.Name(id=name) if not isinstance(known := values.get(name, 0), int):
            return known
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return joined([text(left), text(right)])
        case ast.JoinedStr(values=parts):
            return joined([text(part) for part in parts])
        case ast.FormattedValue() if variable := _variable(expression, values):
            return Text(interpolated(variable), path, expression.lineno)
        case ast.FormattedValue(value=inner, conversion=-1, format_spec=None):
            return text(inner)
        case (
            ast.Call(func=ast.Attribute(attr=("strip" | "lstrip" | "rstrip") as tidy, value=inner), args=[])
            | ast.Call(func=ast.Attribute(attr=("dedent" | "cleandoc") as tidy), args=[inner])
            | ast.Call(func=ast.Name(id=("dedent" | "cleandoc") as tidy), args=[inner])
        ):
            untidy = text(inner)
            return Text(_TIDIERS[tidy](untidy), path, untidy.line)
        case ast.Call(func=function, args=arguments, keywords=keywords) if _takes_template(function):
            named = [keyword.value for keyword in keywords if keyword.arg in ("template", "messages")]
            return _evaluate(next(iter([*arguments, *named]), None), values, path)
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            items = Items(path, expression.lineno)
            items.extend(_evaluate(element, values, path) for element in elements)
            return items
        case ast.Dict(keys=keys, values=entries) if all(keys):
            fields = Fields(path, expression.lineno)
            fields.update(
                (text(k), _evaluate(v, values, path)) for k, v in zip(keys, entries, strict=True) if k
            )
            return fields
    raise ValueError
