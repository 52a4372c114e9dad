"""A constant in a Python file, read without running the file."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from prompttest.core import limits
from prompttest.core.errors import input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text
from prompttest.core.text import well_formed
from prompttest.prompts.formats.changes import Changes, has_words
from prompttest.prompts.formats.code_usage import engine_of_function
from prompttest.prompts.formats.interpolation import interpolated
from prompttest.prompts.formats.python_changes import GLOBALS, find_changes
from prompttest.prompts.formats.python_syntax import (
    EVERY_NAME,
    Function,
    name_bound_by,
    nodes_in_scope,
    parameters_of,
    parse_module,
)
from prompttest.prompts.formats.structured import descend
from prompttest.prompts.formats.versions import Position
from prompttest.prompts.templates import too_long

_TIDIERS: dict[str, Callable[[str], str]] = {
    "strip": str.strip,
    "lstrip": str.lstrip,
    "rstrip": str.rstrip,
    "dedent": textwrap.dedent,
    "cleandoc": inspect.cleandoc,
}


class _Computed(Exception):
    """Only running the file could tell the value, because of this line."""

    def __init__(self, line: int, changed_name: str | None = None) -> None:
        # `changed_name` is set where the line changes a constant that held words of the prompt.
        self.line, self.changed_name = line, changed_name


@dataclass(frozen=True)
class _Binding:
    value: "Node | Function | _Scope | _Computed"
    # Where the statement that gave the value ends.
    since: Position


def read_constant(source: str, path: str, name: str) -> Node:
    """Reads a text or a list of messages. `name` may be `Class.NAME`, and go on with a dict's keys."""
    module = _read_module(source, path)
    names = list(module.names())
    if not any(f"{name}.".startswith(f"{known}.") for known in names):
        raise input_error(
            f'{path} has no constant "{name}"', suggest(name, names, "assign it at the top level")
        )
    first, *keys = re.findall(r"[^.\[\]]+", name)
    try:
        return module.value_of(first, keys)
    except _Computed as computed:
        message, remedy = (
            f"{name} cannot be read without running the file",
            "make it a plain string with {placeholders}",
        )
        if computed.changed_name:
            message += f", because this line may change {computed.changed_name}"
            remedy = "assign it only once, name the file that has its final text"
        remedy += ", or test the code itself with provider: python"
        raise input_error(message, remedy, path, computed.line) from None


def constants_in(source: str, path: str) -> Fields:
    """Gives the file's constants that can be read, by name."""
    module, found = _read_module(source, path), Fields(path, 1)
    for name in module.names():
        first, *keys = name.split(".")
        with suppress(_Computed):
            found[name] = module.value_of(first, keys)
    return found


def _read_module(source: str, path: str) -> "_Scope":
    module = parse_module(source, path)
    try:
        scope = _Scope(module, path, find_changes(module))
        scope.follow(module.body)
    except RecursionError:
        raise input_error(
            "the code is nested too deeply", "move the prompt to a file of its own", path
        ) from None
    return scope


class _Scope:
    """The names of a module, class or function, as its statements bind them one after another."""

    def __init__(
        self,
        node: ast.Module | ast.ClassDef | Function,
        path: str,
        changes: Changes,
        module: "_Scope | None" = None,
    ) -> None:
        self.path, self.is_function = path, isinstance(node, Function)
        self._node, self._changes, self._module = node, changes, module or self
        self._bindings: dict[str, _Binding] = {}

    def names(self) -> Iterator[str]:
        """Yields its names, and for a class in it those of its members, as `Class.NAME`."""
        for name, binding in self._bindings.items():
            if isinstance(binding.value, _Scope):
                yield from (f"{name}.{member}" for member in binding.value.names())
            else:
                yield name

    def follow(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            known = self._assigned_by(statement)
            end = (statement.end_lineno or 0, (statement.end_col_offset or 0) - 1)
            for node in nodes_in_scope([statement]):
                name = name_bound_by(node)
                for each in list(self._bindings) if name == EVERY_NAME else filter(None, [name]):
                    if each not in known:
                        self._forget(each, getattr(node, "lineno", statement.lineno), end)
            for name, value in known.items():
                if isinstance(value, _Computed) and not value.changed_name:
                    self._forget(name, value.line, end)
                else:
                    self._bindings[name] = _Binding(value, end)

    def _forget(self, name: str, line: int, since: Position) -> None:
        """Gives the name a value that only running the file could tell."""
        self._bindings[name] = _Binding(_Computed(line, name if self._had_words(name) else None), since)

    def _had_words(self, name: str) -> bool:
        """Tells whether it has held a piece of the prompt. A function's own name is a variable instead."""
        if name not in self._bindings or self.is_function:
            return False
        value = self._bindings[name].value
        if isinstance(value, _Computed):
            return value.changed_name is not None
        return isinstance(value, Text | Items | Fields) and has_words(value)

    def _assigned_by(self, statement: ast.stmt) -> "dict[str, Node | Function | _Scope | _Computed]":
        """Gives the values of the names that a plain assignment or a definition binds."""
        match statement:
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef() if self._is_wrapped(
                statement
            ) or self._had_words(statement.name):
                return {}
            case ast.ClassDef():
                members = _Scope(statement, self.path, self._changes, self._module)
                members.follow(statement.body)
                return {statement.name: members}
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return {statement.name: statement}
            case ast.Assign():
                targets, expression = statement.targets, statement.value
            case ast.AnnAssign(value=ast.expr() as expression):
                targets = [statement.target]
            case ast.AugAssign(op=ast.Add()):
                targets = [statement.target]
                expression = ast.copy_location(ast.BinOp(targets[0], ast.Add(), statement.value), statement)
            case _:
                return {}
        value: Node | _Computed
        try:
            value = _evaluate(expression, self)
        except _Computed as computed:
            value = computed if computed.changed_name else _Computed(statement.lineno)
        except RecursionError:
            value = _Computed(statement.lineno)
        return {target.id: value for target in targets if isinstance(target, ast.Name)}

    def _is_wrapped(self, definition: ast.ClassDef | Function) -> bool:
        """A library's decorator registers or caches a function. One of the file's own may replace it."""
        decorators = (each.func if isinstance(each, ast.Call) else each for each in definition.decorator_list)
        return any(map(self.defines, decorators))

    def defines(self, function: ast.expr) -> bool:
        """Tells whether it is the name of a function that this file defines."""
        binding = self._module._bindings.get(function.id) if isinstance(function, ast.Name) else None
        return binding is not None and isinstance(binding.value, Function)

    def value_of(self, name: str, keys: Sequence[str] = (), at: Position | None = None) -> Node:
        """Gives the value of one of its names, when the file has run or `at` a place. Raises _Computed."""
        binding = self._bindings[name]
        if isinstance(binding.value, _Computed):
            raise _Computed(binding.value.line, binding.value.changed_name)
        if isinstance(binding.value, _Scope):
            value = binding.value.value_of(keys[0], keys[1:])
        else:
            whole = self._returned(binding.value) if isinstance(binding.value, Function) else binding.value
            if keys:
                # The key may be one that a later statement adds.
                self._require_unchanged(name, keys, None, at)
            value = descend(whole, "".join(f".{key}" for key in keys))
        self._require_unchanged(name, keys, value, at)
        return value

    def _require_unchanged(
        self, name: str, keys: Sequence[str], value: Node | None, at: Position | None
    ) -> None:
        since = self._bindings[name].since
        found = self._changes.find((self._node, name), keys, value, since)
        if not found and self is self._module:
            found = self._changes.find(GLOBALS, [name, *keys], value, since)
        # A text that was used before the change stays as it was. A list is still the same list.
        if found and not (at and isinstance(value, Text) and found > at):
            is_prompt_text = not self.is_function and (value is None or has_words(value))
            raise _Computed(found[0], name if is_prompt_text else None)

    def load(self, name: ast.Name) -> Node:
        """Gives the value of a name in an expression. Raises _Computed."""
        owner = self if name.id in self._bindings else self._module
        binding = owner._bindings.get(name.id)
        if binding is None or isinstance(binding.value, _Scope | Function):
            raise _Computed(name.lineno)
        return owner.value_of(name.id, at=None if self.is_function else (name.lineno, name.col_offset))

    def _returned(self, function: Function) -> Node:
        """Reads a function that always returns the same expression. Its parameters become variables."""
        *statements, last = function.body
        returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)]
        if returns != [last] or returns[0].value is None:
            raise _Computed(function.lineno)
        scope = _Scope(function, self.path, self._changes, self._module)
        for parameter in parameters_of(function):
            scope._forget(parameter, function.lineno, (0, 0))
        scope.follow(statements)
        try:
            return _evaluate(returns[0].value, scope)
        except RecursionError:
            raise _Computed(last.lineno) from None


def _variable(field: ast.FormattedValue, scope: _Scope) -> str | None:
    """Gives an f-string's field as str.format would write it, if only a function's caller knows its value."""
    written = re.sub(r"\['(\w+)'\]", r"[\1]", ast.unparse(field.value))
    name = re.fullmatch(r"([^\W\d]\w*)(\.\w+|\[\w+\])*", written)
    if not scope.is_function or not name:
        return None
    try:
        scope.load(ast.copy_location(ast.Name(name[1]), field))
        return None
    except _Computed as computed:
        if computed.changed_name:
            raise
    if field.conversion != -1:
        written += f"!{chr(field.conversion)}"
    match field.format_spec:
        case None:
            return written
        case ast.JoinedStr(values=[ast.Constant(value=str(specification))]):
            return f"{written}:{specification}"
    return None


def _takes_template(function: ast.expr) -> bool:
    """Tells whether it only wraps a text, as LangChain's `PromptTemplate.from_template` does."""
    name = ast.unparse(function)
    return name == "Template" or bool(engine_of_function(name))


def _evaluate(expression: ast.expr, scope: _Scope) -> Node:
    path = scope.path

    def text(part: ast.expr) -> Text:
        if not isinstance(value := _evaluate(part, scope), Text):
            raise _Computed(expression.lineno)
        return value

    def joined(parts: list[Text]) -> Text:
        if sum(map(len, parts)) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        return Text("".join(parts), path, min((part.line for part in parts), default=1))

    match expression:
        case ast.Constant(value=str(constant)):
            return Text(well_formed(constant), path, expression.lineno)
        case ast.Name():
            return scope.load(expression)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return joined([text(left), text(right)])
        case ast.JoinedStr(values=parts):
            return joined([text(part) for part in parts])
        case ast.FormattedValue() if variable := _variable(expression, scope):
            return Text(interpolated(variable), path, expression.lineno)
        case ast.FormattedValue(value=inner, conversion=-1, format_spec=None):
            return text(inner)
        case (
            ast.Call(func=ast.Attribute(attr=("strip" | "lstrip" | "rstrip") as tidy, value=inner), args=[])
            | ast.Call(func=ast.Attribute(attr=("dedent" | "cleandoc") as tidy), args=[inner])
            | ast.Call(func=ast.Name(id=("dedent" | "cleandoc") as tidy), args=[inner])
        ) if not scope.defines(expression.func):
            untidy = text(inner)
            return Text(_TIDIERS[tidy](untidy), path, untidy.line)
        case ast.Call(func=function, args=arguments, keywords=keywords) if _takes_template(function):
            named = [keyword.value for keyword in keywords if keyword.arg in ("template", "messages")]
            if arguments or named:
                return _evaluate([*arguments, *named][0], scope)
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            items = Items(path, expression.lineno)
            items.extend(_evaluate(element, scope) for element in elements)
            return items
        case ast.Dict(keys=keys, values=entries) if all(keys):
            fields = Fields(path, expression.lineno)
            fields.update((text(k), _evaluate(v, scope)) for k, v in zip(keys, entries, strict=True) if k)
            return fields
    raise _Computed(expression.lineno)
