"""Parses Python, and finds what its statements bind, import and change."""

import ast
import warnings
from collections.abc import Iterable, Iterator

from prompttest.core.errors import input_error
from prompttest.prompts.formats.constants import Import, Keys, Mutation, Position

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
# What `from module import *` binds.
EVERY_NAME = "*"
_MUTATING_METHODS = {
    *("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse"),
    *("update", "setdefault", "popitem"),
}


def parse_module(source: str, path: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError) as error:
        cause, line = getattr(error, "msg", "it is nested too deeply"), getattr(error, "lineno", 1)
        raise input_error(f"not valid Python: {cause}", "fix the file", path, line) from None


def body_of(scope: ast.Module | ast.ClassDef | FunctionNode | ast.Lambda) -> list[ast.AST]:
    return [scope.body] if isinstance(scope, ast.Lambda) else list(scope.body)


def nodes_in_scope(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walks the statements, but not the bodies of the functions and classes in them."""
    waiting = list(statements)
    while waiting:
        node = waiting.pop()
        yield node
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                waiting += [node.args, *node.decorator_list]
            case ast.Lambda():
                waiting.append(node.args)
            case ast.ClassDef():
                waiting += [*node.bases, *node.keywords, *node.decorator_list]
            case ast.comprehension():
                # Its target is a variable of the comprehension's own.
                waiting += [node.iter, *node.ifs]
            case ast.AnnAssign(value=None):
                pass
            case _:
                waiting += ast.iter_child_nodes(node)


def name_bound_by(node: ast.AST) -> str | None:
    """Gives the name that this node itself assigns, defines, imports or deletes."""
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None


def start_of(node: ast.AST) -> Position:
    return getattr(node, "lineno", 1), getattr(node, "col_offset", 0)


def end_of(statement: ast.stmt) -> Position:
    return statement.end_lineno or 0, statement.end_col_offset or 0


def literal_key(expression: ast.expr | None) -> str | None:
    return str(expression.value) if isinstance(expression, ast.Constant) else None


def parameters_of(function: FunctionNode | ast.Lambda) -> list[str]:
    given = function.args
    parameters = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in parameters if parameter]


def imports_of(statement: ast.AST) -> list[Import]:
    if isinstance(statement, ast.ImportFrom):
        module = "." * statement.level + (statement.module or "")
        return [Import(module, alias.name, alias.asname or alias.name) for alias in statement.names]
    if isinstance(statement, ast.Import):
        return [Import(alias.name, "", alias.asname or alias.name) for alias in statement.names]
    return []


def submodule(module: str, name: str) -> str:
    return module + name if module.endswith(".") else f"{module}.{name}"


def split_keys(expression: ast.expr) -> tuple[ast.expr, Keys]:
    """Splits `a.b["c"]` into `a` and the keys after it."""
    keys: Keys = ()
    while isinstance(expression, ast.Attribute | ast.Subscript):
        key = expression.attr if isinstance(expression, ast.Attribute) else literal_key(expression.slice)
        expression, keys = expression.value, (key, *keys)
    return expression, keys


class Namespace:
    """A module, class or function, and the names that are its own."""

    def __init__(
        self, node: ast.Module | ast.ClassDef | FunctionNode | ast.Lambda, parent: "Namespace | None"
    ):
        self.node, self.parent = node, parent
        self.nodes = list(nodes_in_scope(body_of(node)))
        self.module: Namespace = parent.module if parent else self
        is_function = isinstance(node, FunctionNode | ast.Lambda)
        self.in_function: bool = is_function or bool(parent and parent.in_function)
        self._globals = {name for each in self.nodes if isinstance(each, ast.Global) for name in each.names}
        nonlocals = {name for each in self.nodes if isinstance(each, ast.Nonlocal) for name in each.names}
        self._own = set(map(name_bound_by, self.nodes)) - self._globals - nonlocals
        if isinstance(node, FunctionNode | ast.Lambda):
            self._own.update(parameters_of(node))

    def owner(self, name: str) -> "Namespace":
        """Gives the namespace whose variable the name stands for here."""
        scope = self
        while scope.parent and name not in scope._globals:
            # A method does not see its class's names.
            if name in scope._own and (scope is self or not isinstance(scope.node, ast.ClassDef)):
                return scope
            scope = scope.parent
        return self.module


def namespaces_in(module: ast.Module) -> Iterator[Namespace]:
    waiting = [Namespace(module, None)]
    while waiting:
        scope = waiting.pop()
        yield scope
        inner = (node for node in scope.nodes if isinstance(node, ast.ClassDef | FunctionNode | ast.Lambda))
        waiting += (Namespace(node, scope) for node in inner)


def find_changes(module: ast.Module) -> list[Mutation]:
    """Lists what the file changes in place, and the outer names that its functions and classes assign."""
    changes = []
    for scope in namespaces_in(module):
        for node in scope.nodes:
            targets = [_variable(scope, root, keys) for root, keys in _assigned_in_place(node)]
            name = name_bound_by(node)
            if name and scope.owner(name) is not scope:
                targets.append((scope.owner(name), (name,)))
            for owner, keys in targets:
                changes.append(Mutation(owner.node, keys, start_of(node), scope.in_function))
    return changes


def _assigned_in_place(node: ast.AST) -> Iterator[tuple[ast.expr, Keys]]:
    """Yields each object that the node changes, with the keys that it assigns or deletes in it."""
    changed: Iterable[str | None] = [None]
    match node:
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
            yield split_keys(node)
            return
        case ast.AugAssign(target=owner):
            pass
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _MUTATING_METHODS:
            changed = _keys_changed_by(method, node)
        case ast.Call(func=ast.Name(id="setattr" | "delattr"), args=[owner, attribute, *_]):
            changed = [literal_key(attribute)]
        case ast.Call(func=ast.Name(id="exec"), args=[_]):
            owner = ast.Call(ast.Name("locals"), [], [])
        case _:
            return
    root, keys = split_keys(owner)
    yield from ((root, (*keys, key)) for key in changed)


def _keys_changed_by(method: str, call: ast.Call) -> list[str | None]:
    match method, call.args:
        case "pop" | "setdefault", [ast.Constant(value=str(key)), *_]:
            return [key]
        case "update", []:
            return [keyword.arg for keyword in call.keywords]
        case "update", [ast.Dict(keys=keys)]:
            return [*map(literal_key, keys), *(keyword.arg for keyword in call.keywords)]
    return [None]


def _variable(scope: Namespace, root: ast.expr, keys: Keys) -> tuple[Namespace, Keys]:
    """Gives the namespace that a changed object belongs to, and the keys that lead from there."""
    name = root.id if isinstance(root, ast.Name) else ast.unparse(root)
    if name in ("globals()", "locals()"):
        return (scope.module if name == "globals()" else scope), keys
    if name == "sys" and keys[:2] == ("modules", None):
        return scope.module, keys[2:]
    # `self.P = x` only hides the class's P from one instance, but `self.P.append(x)` changes it.
    is_class = name in ("cls", "type(self)") or (name == "self" and len(keys) > 1)
    if is_class and scope.parent and isinstance(scope.parent.node, ast.ClassDef):
        return scope.parent, keys
    return scope.owner(name), (name, *keys)
