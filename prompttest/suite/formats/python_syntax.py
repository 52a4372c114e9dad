"""Parses Python, and finds the names that a statement binds."""

import ast
import warnings
from collections.abc import Iterable, Iterator

from prompttest.core.errors import input_error

Function = ast.FunctionDef | ast.AsyncFunctionDef
# What `from module import *` binds.
EVERY_NAME = "*"


def parse_module(source: str, path: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError) as error:
        cause, line = getattr(error, "msg", "it is nested too deeply"), getattr(error, "lineno", 1)
        raise input_error(f"not valid Python: {cause}", "fix the file", path, line) from None


def body_of(scope: ast.Module | ast.ClassDef | Function | ast.Lambda) -> list[ast.AST]:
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


def parameters_of(function: Function | ast.Lambda) -> list[str]:
    """Lists the parameters' names, with those that take a positional argument first."""
    given = function.args
    parameters = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in parameters if parameter]
