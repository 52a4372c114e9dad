"""A constant in a Python file, read without running the file."""

import ast
import inspect
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from prompttest.core import limits
from prompttest.core.errors import InputError, input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text
from prompttest.core.text import clip, well_formed
from prompttest.prompts.formats import python_syntax as py
from prompttest.prompts.formats.code_usage import engine_of_function
from prompttest.prompts.formats.constants import (
    Changed,
    Computed,
    Constant,
    Import,
    Mutation,
    Position,
    find_module,
    first_change,
    has_words,
    unreadable,
)
from prompttest.prompts.formats.interpolation import interpolated, interpolated_expression
from prompttest.prompts.formats.python_syntax import FunctionNode
from prompttest.prompts.formats.structured import descend
from prompttest.prompts.templates import too_long
from prompttest.repo.files import Files

_TIDIERS: dict[str, Callable[[str], str]] = {
    "strip": str.strip,
    "lstrip": str.lstrip,
    "rstrip": str.rstrip,
    "dedent": textwrap.dedent,
    "cleandoc": inspect.cleandoc,
}


def read_constant(files: Files, path: str, name: str) -> tuple[Node, set[Constant]]:
    """Reads a text or a list of messages, and names the constants that it is built from.

    `name` may be `Class.NAME`, and go on with a dict's keys.
    """
    modules = _PythonModules(files)
    first, *keys = re.findall(r"[^.\[\]]+", name) or [name]
    try:
        module = modules.scope(path)
        names = list(module.names())
        if not any(f"{name}.".startswith((f"{known}.", f"{known}[")) for known in names):
            remedy = suggest(name, names, "assign it at the top level")
            raise input_error(f'{path} has no constant "{name}"', remedy)
        return module.value_of(first, keys), modules.used
    except (Computed, Changed) as cause:
        raise unreadable(name, cause) from None
    except RecursionError:
        raise unreadable(name, Computed(path, 1)) from None


def constants_in(files: Files, path: str) -> Fields:
    """Gives the file's own constants that can be read, by name."""
    module, found = _PythonModules(files).scope(path), Fields(path, 1)
    for name in module.names(with_imports=False):
        first, *keys = name.split(".")
        with suppress(Computed, Changed, RecursionError):
            found[name] = module.value_of(first, keys)
    return found


class _PythonModules:
    """Reads each file once. Those that the prompt's constants come from are thereby watched."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._scopes: dict[str, _PythonScope] = {}
        self.used: set[Constant] = set()

    def scope(self, path: str) -> "_PythonScope":
        if path not in self._scopes:
            module = py.parse_module(self._files.text(path), path)
            self._scopes[path] = _PythonScope(module, path, self, py.find_changes(module))
        return self._scopes[path]

    def imported_value(self, imported: Import, keys: Sequence[str], importer: str) -> Node | None:
        """Reads what the keys lead to in an import. Gives None for what is no constant of the repository."""
        module, keys = imported.module, [*filter(None, [imported.name]), *keys]
        if module.partition(".")[0] in sys.stdlib_module_names:
            return None
        while keys:
            path = find_module(self._files, importer, module)
            with suppress(Computed, Changed, InputError):
                if path and path != importer:
                    return self.scope(path).value_of(keys[0], keys[1:])
            module = py.submodule(module, keys.pop(0))
        return None


@dataclass
class _Binding:
    # None where only running the file could tell.
    source: "ast.expr | FunctionNode | _PythonScope | Import | None"
    line: int
    # Where the statement that gave the value ends.
    since: Position
    # The value of an expression or a function, once it has been asked for.
    value: Node | Computed | Changed | None = None


class _PythonScope:
    """The names of a module, class or function, each with the values that its statements give it in turn."""

    def __init__(
        self,
        node: ast.Module | ast.ClassDef | FunctionNode,
        path: str,
        modules: _PythonModules,
        changes: list[Mutation],
        outer: "_PythonScope | None" = None,
    ) -> None:
        self.path, self.is_function = path, isinstance(node, FunctionNode)
        self._node, self._modules, self._changes = node, modules, changes
        self._module: _PythonScope = outer._module if outer else self
        self._prefix: str = f"{outer._prefix}{getattr(node, 'name', '')}." if outer else ""
        self._bindings: dict[str, list[_Binding]] = defaultdict(list)
        self._star_imports: list[Import] = []
        for parameter in py.parameters_of(node) if isinstance(node, FunctionNode) else ():
            self._bindings[parameter].append(_Binding(None, getattr(node, "lineno", 1), (0, 0)))
        for statement in node.body:
            self._bind(statement)

    def _bind(self, statement: ast.stmt) -> None:
        known = self._assigned_by(statement)
        bound = set(filter(None, map(py.name_bound_by, py.nodes_in_scope([statement]))))
        if py.EVERY_NAME in bound:
            bound = {*bound, *self._bindings} - {py.EVERY_NAME}
            self._star_imports += py.imports_of(statement)
        for name in sorted(bound):
            self._bindings[name].append(_Binding(known.get(name), statement.lineno, py.end_of(statement)))

    def _assigned_by(
        self, statement: ast.stmt
    ) -> "dict[str, ast.expr | FunctionNode | _PythonScope | Import]":
        """Gives the sources of the names that a plain assignment, a definition or an import binds."""
        match statement:
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef() if self._is_wrapped(statement):
                return {}
            case ast.ClassDef():
                return {statement.name: self._inside(statement)}
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return {statement.name: statement}
            case ast.Import() | ast.ImportFrom():
                # `import a.b` binds only `a`.
                packages = (each.local_name.partition(".")[0] for each in py.imports_of(statement))
                imports = [*(Import(name, "", name) for name in packages), *py.imports_of(statement)]
                return {each.local_name: each for each in imports}
            case ast.Assign():
                targets, expression = statement.targets, statement.value
            case ast.AnnAssign(value=ast.expr() as expression):
                targets = [statement.target]
            case ast.AugAssign(op=ast.Add()):
                targets = [statement.target]
                expression = ast.copy_location(ast.BinOp(targets[0], ast.Add(), statement.value), statement)
            case _:
                return {}
        return {target.id: expression for target in targets if isinstance(target, ast.Name)}

    def _inside(self, definition: ast.ClassDef | FunctionNode) -> "_PythonScope":
        return _PythonScope(definition, self.path, self._modules, self._changes, self)

    def _is_wrapped(self, definition: ast.ClassDef | FunctionNode) -> bool:
        """A library's decorator registers or caches a function. One of the file's own may replace it."""
        decorators = (each.func if isinstance(each, ast.Call) else each for each in definition.decorator_list)
        return any(map(self.defines, decorators))

    def defines(self, function: ast.expr) -> bool:
        """Tells whether it is the name of a function that this file defines."""
        bindings = self._module._bindings.get(function.id) if isinstance(function, ast.Name) else None
        return bool(bindings and isinstance(bindings[-1].source, FunctionNode))

    def names(self, with_imports: bool = True) -> Iterator[str]:
        """Yields its names, and for a class in it those of its members, as `Class.NAME`."""
        for name, (*earlier, last) in self._bindings.items():
            if isinstance(last.source, _PythonScope) and not earlier:
                yield from (f"{name}.{member}" for member in last.source.names())
            elif with_imports or not isinstance(last.source, Import):
                yield name

    def _bound_before(self, name: str, at: Position | None) -> list[_Binding]:
        return [each for each in self._bindings.get(name, []) if at is None or each.since <= at]

    def load(self, name: ast.Name, keys: Sequence[str]) -> Node:
        """Gives the value of a name in an expression. Raises Computed and Changed."""
        at = py.start_of(name)
        if self._bound_before(name.id, at):
            return self.value_of(name.id, keys, at)
        # A function runs when the whole file has.
        return self._module.value_of(name.id, keys, None if self.is_function else at)

    def value_of(self, name: str, keys: Sequence[str] = (), at: Position | None = None) -> Node:
        """Gives the value of one of its names, when the file has run or `at` a place."""
        bindings = self._bound_before(name, at)
        if not bindings:
            return self._star_imported(name, keys)
        # A function's own name is a variable of the prompt, however often it is assigned.
        had_words = False
        for binding in bindings:
            self._compute(binding, name, had_words)
            has_text = isinstance(binding.value, Text | Items | Fields) and has_words(binding.value)
            had_words = had_words or (has_text and not self.is_function)
        if keys:
            # The key may be one that a later statement adds.
            self._require_unchanged([name, *keys], None, bindings[-1], at)
        value = self._value(bindings[-1], keys)
        self._require_unchanged([name, *keys], value, bindings[-1], at)
        self._modules.used.add(Constant(self.path, ".".join([self._prefix + name, *keys])))
        return value

    def _star_imported(self, name: str, keys: Sequence[str]) -> Node:
        for each in reversed(self._star_imports):
            value = self._modules.imported_value(each._replace(name=name), keys, self.path)
            if value is not None:
                return value
        raise Computed(self.path, 1)

    def _compute(self, binding: _Binding, name: str, had_words: bool) -> None:
        """Sets the binding's value. Once a name has held words, only more known words may replace them."""
        if binding.value is not None:
            return
        if isinstance(binding.source, ast.expr):
            # Stands while it is computed, in case files import each other.
            binding.value = Computed(self.path, binding.line)
            try:
                binding.value = _evaluate(binding.source, self, is_strict=had_words)
            except (Computed, Changed) as cause:
                binding.value = cause
        elif binding.source is None or had_words:
            binding.value = Computed(self.path, binding.line)
        if had_words and isinstance(binding.value, Computed):
            binding.value = Changed(self.path, binding.line, name)

    def _value(self, binding: _Binding, keys: Sequence[str]) -> Node:
        source, value = binding.source, binding.value
        if isinstance(value, Computed | Changed):
            raise value
        if isinstance(source, _PythonScope) and keys:
            return source.value_of(keys[0], keys[1:])
        if isinstance(source, Import):
            value, keys = self._modules.imported_value(source, keys, self.path), ()
        elif isinstance(source, FunctionNode) and value is None:
            value = binding.value = self._returned(source)
        if value is None:
            raise Computed(self.path, binding.line)
        return descend(value, "".join(f".{key}" for key in keys))

    def _require_unchanged(
        self, keys: Sequence[str], value: Node | None, binding: _Binding, at: Position | None
    ) -> None:
        found = first_change(self._changes, self._node, keys, value, binding.since)
        # A text that was used before the change stays as it was. A list is still the same list.
        if not found or (at and isinstance(value, Text) and found > at):
            return
        if not self.is_function and (has_words(value) or (value is None and not at)):
            raise Changed(self.path, found[0], keys[0])
        raise Computed(self.path, found[0])

    def _returned(self, function: FunctionNode) -> Node:
        """Reads a function that always returns the same expression. Its parameters become variables."""
        returns = [node for node in py.nodes_in_scope(function.body) if isinstance(node, ast.Return)]
        if returns != function.body[-1:] or returns[0].value is None:
            raise Computed(self.path, function.lineno)
        return _evaluate(returns[0].value, self._inside(function))


def _evaluate(expression: ast.expr, scope: _PythonScope, is_strict: bool = False) -> Node:
    """Raises Computed and Changed. Unless `is_strict`, a computed term of a sum becomes a variable."""
    path, line = scope.path, expression.lineno
    match expression:
        case ast.Constant(value=str(constant)):
            return Text(well_formed(constant), path, line)
        case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
            return Text(str(number), path, line, plain=True)
        case ast.Name() | ast.Attribute() | ast.Subscript():
            root, keys = py.split_keys(expression)
            # A key that is not there is an InputError. It may be an attribute, such as `__doc__`.
            with suppress(Computed, *([InputError] if keys else [])):
                if isinstance(root, ast.Name) and None not in keys:
                    return scope.load(root, list(map(str, keys)))
        case ast.BinOp(op=ast.Add()):
            return _sum(expression, scope, is_strict)
        case ast.JoinedStr(values=parts):
            return _joined([_piece(part, scope) for part in parts], path, line)
        case ast.Call():
            return _call(expression, scope)
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            items = Items(path, line)
            items.extend(_evaluate(element, scope) for element in elements)
            return items
        case ast.Dict(keys=names, values=entries) if all(names):
            fields = Fields(path, line)
            pairs = zip(filter(None, names), entries, strict=True)
            fields.update((_text(name, scope), _evaluate(entry, scope)) for name, entry in pairs)
            return fields
    raise _computed(expression, scope)


def _computed(expression: ast.expr, scope: _PythonScope) -> Computed:
    return Computed(scope.path, expression.lineno, clip(" ".join(ast.unparse(expression).split()), 60))


def _text(expression: ast.expr, scope: _PythonScope) -> Text:
    value = _evaluate(expression, scope)
    if not isinstance(value, Text):
        raise _computed(expression, scope)
    return value


def _joined(texts: Sequence[str], path: str, line: int, separator: str = "") -> Text:
    if sum(len(text) + len(separator) for text in texts) > limits.TEMPLATE_CHARACTERS:
        raise too_long()
    # A text that is built from other constants starts where the first of them does.
    lines = [text.line for text in texts if isinstance(text, Text) and text.path == path]
    return Text(separator.join(texts), path, min([line, *lines]))


def _piece(part: ast.expr, scope: _PythonScope) -> str:
    """Gives the text of one part of an f-string."""
    if not isinstance(part, ast.FormattedValue):
        return _text(part, scope)
    with suppress(Computed):
        value = _text(part.value, scope)
        # Suites give values to the numbers in a function's text, and their stored ids rest on that.
        if part.conversion == -1 and not part.format_spec and not (value.plain and scope.is_function):
            return value
    style = "" if part.conversion == -1 else f"!{chr(part.conversion)}"
    if part.format_spec:
        style += ":" + ast.unparse(part.format_spec)[2:-1]
    return _variable(part.value, style)


def _variable(expression: ast.expr, style: str = "") -> str:
    """Gives a placeholder for what only the application can compute. `style` is as in `{price:.2f}`."""
    source = ast.unparse(expression)
    name = re.sub(r"\['(\w+)'\]", r"[\1]", source)
    # A date's format and a computed width could not be applied to the value that a suite gives.
    if re.fullmatch(r"[^\W\d]\w*(\.\w+|\[\w+\])*", name) and not re.search(r"%\w|\{", style):
        return interpolated(name + style)
    return interpolated_expression(source, source + style)


def _sum(expression: ast.expr, scope: _PythonScope, is_strict: bool) -> Text:
    """Joins `a + b + c`. Without a text among them, it may be a sum of numbers or of lists."""
    terms, rest = [], expression
    while isinstance(rest, ast.BinOp) and isinstance(rest.op, ast.Add):
        terms.append(rest.right)
        rest = rest.left
    texts: list[str] = []
    for term in (rest, *reversed(terms)):
        try:
            texts.append(_text(term, scope))
        except Computed:
            if is_strict:
                raise
            texts.append(_variable(term))
    if not any(isinstance(text, Text) and not text.plain for text in texts):
        raise _computed(expression, scope)
    return _joined(texts, scope.path, expression.lineno)


def _call(call: ast.Call, scope: _PythonScope) -> Node:
    match call:
        case (
            ast.Call(func=ast.Attribute(attr=("strip" | "lstrip" | "rstrip") as tidy, value=inner), args=[])
            | ast.Call(func=ast.Attribute(attr=("dedent" | "cleandoc") as tidy), args=[inner])
            | ast.Call(func=ast.Name(id=("dedent" | "cleandoc") as tidy), args=[inner])
        ) if not scope.defines(call.func):
            untidy = _text(inner, scope)
            return Text(_TIDIERS[tidy](untidy), untidy.path, untidy.line)
        case ast.Call(func=ast.Attribute(attr="join", value=separator), args=[argument]):
            lines = _evaluate(argument, scope)
            texts = [line for line in lines if isinstance(line, Text)]
            if isinstance(lines, Items) and has_words(lines) and len(texts) == len(lines):
                return _joined(texts, scope.path, call.lineno, _text(separator, scope))
        case ast.Call(func=function, args=arguments, keywords=keywords) if _takes_template(function):
            named = [keyword.value for keyword in keywords if keyword.arg in ("template", "messages")]
            if arguments or named:
                return _evaluate([*arguments, *named][0], scope)
    raise _computed(call, scope)


def _takes_template(function: ast.expr) -> bool:
    """Tells whether it only wraps a text, as LangChain's `PromptTemplate.from_template` does."""
    name = ast.unparse(function)
    return name == "Template" or bool(engine_of_function(name))
