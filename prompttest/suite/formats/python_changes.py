"""Finds what a Python file changes in place, and the outer names that its functions assign."""

import ast
from collections.abc import Iterator
from itertools import product

from prompttest.suite.formats.changes import ADDED, Changes, Place, Site
from prompttest.suite.formats.python_syntax import (
    Function,
    body_of,
    name_bound_by,
    nodes_in_scope,
    parameters_of,
)

# The variable that `globals()` gives. Its keys are the module's names.
GLOBALS = "globals()"
_MUTATING_METHODS = {
    *("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse"),
    *("update", "setdefault", "popitem", "__setitem__", "__delitem__", "__iadd__", "__ior__"),
}
# They change their first argument.
_MUTATING_FUNCTIONS = {"shuffle", "heappush", "insort", "iadd", "ior"}
_SETTING_FUNCTIONS = {"setattr", "delattr", "setitem", "delitem"}
_COPYING_FUNCTIONS = {"list", "dict", "tuple", "copy", "sorted", "reversed", "enumerate", "zip"}


def find_changes(module: ast.Module) -> Changes:
    """A variable is the pair of its name and the module, class or function that it belongs to."""
    changes = Changes()
    waiting = [_Scope(module, None, changes)]
    while waiting:
        scope = waiting.pop()
        for node in scope.nodes:
            scope.record(node)
            if isinstance(node, ast.ClassDef | Function | ast.Lambda):
                waiting.append(_Scope(node, scope, changes))
    changes.resolve()
    return changes


class _Scope:
    def __init__(
        self,
        node: ast.Module | ast.ClassDef | Function | ast.Lambda,
        parent: "_Scope | None",
        changes: Changes,
    ) -> None:
        self._node, self._parent, self._changes = node, parent, changes
        self.nodes = list(nodes_in_scope(body_of(node)))
        self._module: _Scope = parent._module if parent else self
        self._in_function: bool = bool(parent and (parent._in_function or not isinstance(node, ast.ClassDef)))
        self._functions = {each.name: each for each in self.nodes if isinstance(each, Function)}
        self._globals = {name for each in self.nodes if isinstance(each, ast.Global) for name in each.names}
        nonlocals = {name for each in self.nodes if isinstance(each, ast.Nonlocal) for name in each.names}
        self._locals = set(map(name_bound_by, self.nodes)) - self._globals - nonlocals
        self._collections: set[ast.expr | None] = set()
        # What a method's `self` or `cls` stands for.
        self._receiver: dict[str, Place] = {}
        if isinstance(node, Function | ast.Lambda):
            self._locals.update(parameters_of(node))
            self._add_parameters(node)

    def _add_parameters(self, function: Function | ast.Lambda) -> None:
        parent, given = self._parent, function.args
        assert parent
        defaults = [
            *zip(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults), strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        for parameter, default in defaults:
            parent._pass(function, parameter.arg, default)
        if isinstance(parent._node, ast.ClassDef) and parent._parent:
            the_class = parent._parent._variable(parent._node.name)
            instance = Place((parent._node, "self"))
            self._changes.add_alias(instance, the_class.copied())
            self._changes.add_alias(instance.at("__class__"), the_class)
            self._receiver = {"self": instance, "cls": the_class}

    def _owner(self, name: str) -> "_Scope":
        scope = self
        while scope._parent and name not in scope._globals:
            # A method does not see its class's names.
            if name in scope._locals and (scope is self or not isinstance(scope._node, ast.ClassDef)):
                return scope
            scope = scope._parent
        return self._module

    def _variable(self, name: str) -> Place:
        owner = self._owner(name)
        return owner._receiver.get(name) or Place((owner._node, name))

    def _site(self, node: ast.AST) -> Site:
        return Site((getattr(node, "lineno", 1), getattr(node, "col_offset", 0)), self._in_function)

    def record(self, node: ast.AST) -> None:
        name = name_bound_by(node)
        if name and self._owner(name) is not self:
            self._changes.add_assignment(self._variable(name), self._site(node))
        match node:
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self._mutate(node.value, _key(node.slice), node)
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                self._mutate(node.value, node.attr, node)
            case ast.AugAssign():
                self._mutate(node.target, None, node)
                for place in self._places(node.target):
                    self._hold_items(place.at(ADDED), node.value)
            case ast.Assign():
                for target in node.targets:
                    self._assign(target, node.value)
            case ast.AnnAssign() | ast.NamedExpr():
                self._assign(node.target, node.value)
            case ast.For() | ast.AsyncFor() | ast.comprehension():
                self._unpack(node.target, node.iter)
            case ast.Call():
                self._record_call(node)

    def _record_call(self, call: ast.Call) -> None:
        called = _name_called(call)
        match call:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="list" | "dict")), args=[owner, *_]):
                if called in _MUTATING_METHODS:
                    self._mutate(owner, None, call)
            case ast.Call(func=ast.Attribute(value=owner)) if called in _MUTATING_METHODS:
                self._mutate(owner, None, call)
                hold = self._hold_items if called in ("extend", "update") else self._hold
                for place, argument in product(self._places(owner), call.args):
                    hold(place.at(ADDED), argument)
            case ast.Call(args=[owner, key, *_]) if called in _SETTING_FUNCTIONS:
                self._mutate(owner, _key(key), call)
            case ast.Call(args=[owner, *_]) if called in _MUTATING_FUNCTIONS:
                self._mutate(owner, None, call)
            case ast.Call(func=ast.Name(id="exec"), args=[_, namespace, *_]):
                self._mutate(namespace, None, call)
            case ast.Call(func=ast.Name(id="exec")) if self is self._module:
                self._changes.add_mutation(Place(GLOBALS), None, self._site(call))
            case ast.Call(func=ast.Name(id=name)) if name in self._owner(name)._functions:
                function = self._owner(name)._functions[name]
                for parameter, argument in zip(parameters_of(function), call.args, strict=False):
                    self._pass(function, parameter, argument)
                for keyword in call.keywords:
                    self._pass(function, keyword.arg, keyword.value)

    def _pass(
        self, function: Function | ast.Lambda, parameter: str | None, argument: ast.expr | None
    ) -> None:
        for statement in body_of(function):
            match statement:
                # As in `messages = list(messages)`: what follows changes a copy.
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name == parameter:
                    if all(place.is_copy for place in self._places(value)):
                        return
        self._hold(Place((function, parameter)), argument)

    def _mutate(self, owner: ast.expr, key: str | None, node: ast.AST) -> None:
        for place in self._places(owner):
            self._changes.add_mutation(place, key, self._site(node))

    def _assign(self, target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            self._unpack(target, value)
        for place in self._places(target):
            self._hold(place, value)

    def _unpack(self, target: ast.expr, collection: ast.expr | None) -> None:
        """Makes each name in the target an alias of any of the collection's items."""
        for name in ast.walk(target):
            if isinstance(name, ast.Name):
                self._hold_items(self._variable(name.id), collection)

    def _hold_items(self, holder: Place, collection: ast.expr | None) -> None:
        items = Place(collection)
        if collection not in self._collections:
            self._collections.add(collection)
            self._hold(items, collection)
        self._changes.add_alias(holder, items.at(None))

    def _hold(self, holder: Place, value: ast.expr | None) -> None:
        for held in self._places(value):
            self._changes.add_alias(holder, held)
        if isinstance(value, ast.List | ast.Tuple):
            for index, item in enumerate(value.elts):
                if isinstance(item, ast.Starred):
                    self._hold_items(holder.at(ADDED), item.value)
                else:
                    self._hold(holder.at(str(index)), item)
        elif isinstance(value, ast.Dict):
            for key, item in zip(value.keys, value.values, strict=True):
                if key:
                    self._hold(holder.at(_key(key)), item)
                else:
                    self._hold_items(holder.at(ADDED), item)
        # A long text can be a sum of a thousand parts, which is too deep for recursion.
        while isinstance(value, ast.BinOp):
            self._hold_items(holder.at(ADDED), value.right)
            value = value.left
            if not isinstance(value, ast.BinOp):
                self._hold_items(holder.at(ADDED), value)

    def _places(self, expression: ast.expr | None) -> Iterator[Place]:
        """Yields what the expression may be, without being a new object."""
        match expression:
            case ast.Name():
                yield self._variable(expression.id)
            case ast.Subscript(value=ast.Attribute(attr="modules"), slice=ast.Name(id="__name__")):
                yield Place(GLOBALS)
            case ast.Attribute(attr="__dict__", value=owner):
                yield from self._places(owner)
            case ast.Attribute():
                yield from (place.at(expression.attr) for place in self._places(expression.value))
            case (
                ast.Subscript(slice=ast.Slice(), value=original)
                | ast.List(elts=[ast.Starred(value=original)])
                | ast.Dict(keys=[None], values=[original])
            ):
                yield from map(Place.copied, self._places(original))
            case ast.Subscript():
                yield from (place.at(_key(expression.slice)) for place in self._places(expression.value))
            case ast.BoolOp():
                for choice in expression.values:
                    yield from self._places(choice)
            case ast.IfExp():
                yield from self._places(expression.body)
                yield from self._places(expression.orelse)
            case ast.Call():
                yield from self._results(expression)

    def _results(self, call: ast.Call) -> Iterator[Place]:
        match call:
            case ast.Call(func=ast.Name(id="globals")):
                yield Place(GLOBALS)
            case ast.Call(func=ast.Name(id="locals" | "vars"), args=[]) if self is self._module:
                yield Place(GLOBALS)
            case ast.Call(func=ast.Name(id="type"), args=[instance]):
                yield from (place.at("__class__") for place in self._places(instance))
            case ast.Call(func=ast.Attribute(attr="get", value=owner), args=[key, *_]):
                yield from (place.at(_key(key)) for place in self._places(owner))
            case ast.Call(func=ast.Attribute(attr="copy" | "values" | "items", value=owner), args=[]):
                yield from map(Place.copied, self._places(owner))
            case ast.Call() if _name_called(call) in _COPYING_FUNCTIONS:
                for argument in call.args:
                    yield from map(Place.copied, self._places(argument))


def _name_called(call: ast.Call) -> str | None:
    match call.func:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return None


def _key(expression: ast.expr) -> str | None:
    match expression:
        case ast.Constant(value=key):
            return str(key)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(index))):
            return str(-index)
    return None
