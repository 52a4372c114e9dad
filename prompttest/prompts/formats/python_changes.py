"""Finds what a Python file changes in place, and the outer names that its functions assign."""

import ast
from collections import Counter
from collections.abc import Iterator
from itertools import product

from prompttest.prompts.formats.changes import ADDED, LAST, Changes, Place, Site
from prompttest.prompts.formats.python_syntax import (
    Comprehension,
    Function,
    body_of,
    end_of,
    end_of_block,
    key_of,
    literal_key,
    name_bound_by,
    names_in,
    names_of_comprehension,
    nodes_in_scope,
    parameters_of,
    start_of,
    statements_in,
)
from prompttest.prompts.formats.versions import Position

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
_Definition = ast.ClassDef | Function | ast.Lambda


def find_changes(module: ast.Module) -> Changes:
    """A variable is the pair of its name and the module, class or function that it belongs to."""
    changes = Changes()
    waiting = [_Scope(module, None, changes)]
    while waiting:
        scope = waiting.pop()
        for node in scope.nodes:
            scope.record(node)
            if isinstance(node, _Definition):
                waiting.append(_Scope(node, scope, changes))
    changes.resolve()
    return changes


class _Scope:
    def __init__(
        self,
        node: ast.Module | _Definition,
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
        # How often each of its own names is bound.
        bound = filter(None, map(name_bound_by, self.nodes))
        self._locals = Counter(name for name in bound if name not in self._globals and name not in nonlocals)
        # A comprehension's own variables, and the targets that start a version, wherever they are written.
        self._known: dict[ast.Name, Place] = parent._known if parent else {}
        self._collections: set[ast.expr | None] = set()
        # What a method's `self` or `cls` stands for.
        self._receiver: dict[str, Place] = {}
        if isinstance(node, Function | ast.Lambda):
            self._locals.update(parameters_of(node))
            self._add_parameters(node)
        for each in self.nodes:
            if isinstance(each, Comprehension):
                self._known.update((name, Place((each, name.id))) for name in names_of_comprehension(each))
        blocks = [node, *(each for each in self.nodes if not isinstance(each, _Definition))]
        for statement, block_end in statements_in(blocks):
            self._start_versions(statement, block_end)

    def _start_versions(self, statement: ast.stmt, end: Position) -> None:
        """Notes what the statement replaces for the rest of its block: a variable, or a list's last item."""
        start = end_of(statement)
        match statement:
            case ast.Assign():
                self._rebind(statement.targets, start, end)
            case ast.AnnAssign(value=ast.expr()):
                self._rebind([statement.target], start, end)
            case ast.For(body=body) | ast.AsyncFor(body=body):
                self._rebind([statement.target], start_of(body[0]), end_of_block(body))
                # The loop may or may not have appended something.
                for node in nodes_in_scope(body):
                    if isinstance(node, ast.Attribute) and node.attr == "append":
                        for place in self._places(node.value):
                            last = self._changes.add_last_item(place, start, end)
                            self._changes.add_alias(last, place.at(LAST))
            case ast.AugAssign():
                for place in self._places(statement.target):
                    self._hold_items(self._changes.add_last_item(place, start, end), statement.value)
            case ast.Expr(ast.Call(ast.Attribute(owner, "append" | "extend" as method), [added])):
                hold = self._hold if method == "append" else self._hold_items
                for place in self._places(owner):
                    hold(self._changes.add_last_item(place, start, end), added)

    def _rebind(self, targets: list[ast.expr], start: Position, end: Position) -> None:
        for name in (name for target in targets for name in names_in(target)):
            if isinstance(name.ctx, ast.Store) and self._locals[name.id] > 1:
                self._known[name] = Place(self._changes.versions.add((self._node, name.id), start, end))

    def _add_parameters(self, function: Function | ast.Lambda) -> None:
        parent, given = self._parent, function.args
        assert parent
        defaults = [
            *zip(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults), strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        for parameter, default in defaults:
            parent._hold(Place((function, parameter.arg)), default)
        if isinstance(parent._node, ast.ClassDef) and parent._parent:
            the_class = parent._parent._variable(parent._node.name, parent._node)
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

    def _variable(self, name: str, node: ast.AST) -> Place:
        """Gives what the name stands for where the node is written."""
        if isinstance(node, ast.Name) and node in self._known:
            return self._known[node]
        owner = self._owner(name)
        version = self._changes.versions.at(
            (owner._node, name), start_of(node), is_captured=owner is not self
        )
        return owner._receiver.get(name) or Place(version or (owner._node, name))

    def _site(self, node: ast.AST) -> Site:
        return Site(start_of(node), self._in_function)

    def record(self, node: ast.AST) -> None:
        name = name_bound_by(node)
        if name and self._owner(name) is not self:
            self._changes.add_assignment(self._variable(name, node), self._site(node))
        match node:
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self._mutate(node.value, key_of(node), node)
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
                for changed in _keys_changed_by(call):
                    self._mutate(owner, changed, call)
                hold = self._hold_items if called in ("extend", "update") else self._hold
                for place, argument in product(self._places(owner), call.args):
                    hold(place.at(ADDED), argument)
            case ast.Call(args=[owner, key, *_]) if called in _SETTING_FUNCTIONS:
                self._mutate(owner, literal_key(key), call)
            case ast.Call(args=[owner, *_]) if called in _MUTATING_FUNCTIONS:
                self._mutate(owner, None, call)
            case ast.Call(func=ast.Name(id="exec"), args=[_, namespace, *_]):
                self._mutate(namespace, None, call)
            case ast.Call(func=ast.Name(id="exec")) if self is self._module:
                self._changes.add_mutation(Place(GLOBALS), None, self._site(call))
            case ast.Call(func=ast.Name(id=name)) if name in self._owner(name)._functions:
                function = self._owner(name)._functions[name]
                for parameter, argument in zip(parameters_of(function), call.args, strict=False):
                    self._hold(Place((function, parameter)), argument)
                for keyword in call.keywords:
                    self._hold(Place((function, keyword.arg)), keyword.value)

    def _mutate(self, owner: ast.expr, key: str | None, node: ast.AST) -> None:
        for place in self._places(owner):
            self._changes.add_mutation(place, key, self._site(node))
            if not (isinstance(node, ast.Call) and _name_called(node) in ("append", "extend")):
                self._changes.forget_last_item(place, start_of(node))

    def _assign(self, target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and _are_paired(target, value):
            for pair in zip(target.elts, value.elts, strict=True):
                self._assign(*pair)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target, value)
        for place in self._places(target):
            self._hold(place, value)

    def _unpack(self, target: ast.expr, collection: ast.expr | None) -> None:
        """Makes each name in the target an alias of any of the collection's items."""
        for name in names_in(target):
            self._hold_items(self._variable(name.id, name), collection)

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
                    self._hold(holder.at(literal_key(key)), item)
                else:
                    self._hold_items(holder.at(ADDED), item)
        match value:
            case ast.BinOp(op=ast.Add(), right=last) | ast.List(elts=[*_, ast.Starred(value=last)]):
                for held in self._places(last):
                    self._changes.add_alias(holder.at(LAST), held.at(LAST))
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
                yield self._variable(expression.id, expression)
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
                for place in self._places(expression.value):
                    yield self._changes.item(place, key_of(expression), start_of(expression))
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
                yield from (place.at(literal_key(key)) for place in self._places(owner))
            case ast.Call(func=ast.Attribute(attr="copy" | "values" | "items", value=owner), args=[]):
                yield from map(Place.copied, self._places(owner))
            case ast.Call() if _name_called(call) in _COPYING_FUNCTIONS:
                for argument in call.args:
                    yield from map(Place.copied, self._places(argument))


def _are_paired(targets: ast.Tuple, values: ast.Tuple) -> bool:
    has_star = any(isinstance(each, ast.Starred) for each in (*targets.elts, *values.elts))
    return len(targets.elts) == len(values.elts) and not has_star


def _name_called(call: ast.Call) -> str | None:
    match call.func:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return None


def _keys_changed_by(call: ast.Call) -> list[str | None]:
    """Lists the keys that a mutating method sets or deletes. None is any."""
    match _name_called(call), call.args:
        case "pop" | "setdefault", [ast.Constant(value=str(key)), *_]:
            return [key]
        case "update", []:
            return [keyword.arg for keyword in call.keywords]
        case "update", [ast.Dict(keys=keys)]:
            return [*map(literal_key, keys), *(keyword.arg for keyword in call.keywords)]
    return [None]
