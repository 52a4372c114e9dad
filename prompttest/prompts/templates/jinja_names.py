"""Reads from a Jinja template's syntax tree which values and which files it uses."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jinja2
from jinja2 import meta, nodes

from prompttest.core.errors import input_error
from prompttest.prompts.templates.template import EACH, Include, ValuePath

# Filters that take a list. The first ones give its items back.
_REORDERING_FILTERS = ("sort", "unique", "select", "reject", "selectattr", "rejectattr")
_LIST_FILTERS = (*_REORDERING_FILTERS, "join", "map", "groupby", "sum")
_MAPPING_METHODS = ("items", "keys", "values", "get")
# The step from a mapping to a key that the template does not name.
_ANY_KEY = "key"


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
