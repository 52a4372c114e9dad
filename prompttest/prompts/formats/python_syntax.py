"""Parses Python, and finds the names that a statement binds."""

import ast
import warnings
from collections.abc import Iterable, Iterator

from prompttest.core.errors import input_error
from prompttest.prompts.formats.versions import Position

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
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


def start_of(node: ast.AST) -> Position:
    return getattr(node, "lineno", 1), getattr(node, "col_offset", 0)


def end_of(statement: ast.stmt) -> Position:
    return statement.end_lineno or 0, statement.end_col_offset or 0


def end_of_block(block: list[ast.stmt]) -> Position:
    """Gives a position just after the block. Of two that end together, the inner one ends first."""
    return end_of(block[-1])[0] + 1, -block[0].col_offset


def statements_in(nodes: Iterable[ast.AST]) -> list[tuple[ast.stmt, Position]]:
    """Lists the statements of the nodes' blocks in the file's order, each with the end of its block."""
    blocks = (getattr(node, name, None) for node in nodes for name in ("body", "orelse", "finalbody"))
    found = [(each, end_of_block(block)) for block in blocks if isinstance(block, list) for each in block]
    return sorted(found, key=lambda pair: start_of(pair[0]))


def names_in(node: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name)]


def names_of_comprehension(node: Comprehension) -> list[ast.Name]:
    """Lists where its own variables are written. The first iterable is evaluated outside it."""
    own = {name.id for generator in node.generators for name in names_in(generator.target)}
    outside = set(names_in(node.generators[0].iter))
    return [name for name in names_in(node) if name.id in own and name not in outside]


def key_of(subscript: ast.Subscript) -> str | None:
    """Gives the key in `a["key"]`, `a[-1]` or `a[len(a) - 1]`. None is one that is computed."""
    match subscript.slice:
        case ast.BinOp(ast.Call(ast.Name("len"), [measured]), ast.Sub(), ast.Constant(1)):
            return "-1" if ast.dump(measured) == ast.dump(subscript.value) else None
    return literal_key(subscript.slice)


def literal_key(expression: ast.expr | None) -> str | None:
    match expression:
        case ast.Constant(value=key):
            return str(key)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(index))):
            return str(-index)
    return None


def parameters_of(function: Function | ast.Lambda) -> list[str]:
    """Lists the parameters' names, with those that take a positional argument first."""
    given = function.args
    parameters = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in parameters if parameter]
