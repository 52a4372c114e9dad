"""The texts and imports of a Python file, and the code in it that names a constant."""

import ast
from collections.abc import Iterator

from prompttest.prompts.formats import python_syntax as py
from prompttest.prompts.formats.constants import Import, Mention, NamedText, Spelling, Statement


def texts_in(source: str, path: str) -> Iterator[NamedText]:
    """Yields each string but the docstrings. Strings that are added up, or listed as lines, are one text."""
    for owner, statement in _statements(py.parse_module(source, path)):
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue
        is_constant = isinstance(statement, ast.Assign | ast.AnnAssign) and _owner_of(statement) in owner
        waiting = [(owner, node) for node in reversed(_own_nodes(statement))]
        while waiting:
            name, node = waiting.pop()
            terms = _terms(node)
            pieces = tuple(term for term in terms if isinstance(term, str))
            if pieces:
                text = "".join(
                    term if isinstance(term, str) else f"{{{ast.unparse(term)}}}" for term in terms
                )
                yield NamedText(path, name, text, py.start_of(node)[0], pieces)
                waiting += [(name, term) for term in terms if not isinstance(term, str)]
            elif is_constant and isinstance(node, ast.Dict):
                keys = (".".join(filter(None, [name, py.literal_key(key)])) for key in node.keys)
                waiting += reversed(list(zip(keys, node.values, strict=True)))
            else:
                waiting += [(name, child) for child in reversed(_own_nodes(node))]


def _terms(node: ast.AST) -> list[str | ast.AST]:
    """Cuts an expression that builds a string into its plain texts and the code between them."""
    terms: list[str | ast.AST] = []
    waiting = [node]
    while waiting:
        match waiting.pop():
            case ast.Constant(value=str(text)):
                terms.append(text)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                waiting += [right, left]
            case ast.JoinedStr(values=parts):
                waiting += reversed(parts)
            case ast.List(elts=items) | ast.Tuple(elts=items) if any(map(_is_phrase, items)):
                waiting += reversed(items)
            case ast.FormattedValue(value=code) | code:
                terms.append(code)
    return terms


def _is_phrase(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and " " in str(node.value))


def _statements(parent: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.stmt]]:
    """Yields each statement with the name of the constant, member or function that it is part of."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, py.FunctionNode):
            yield from ((prefix + node.name, each) for each in ast.walk(node) if isinstance(each, ast.stmt))
        elif isinstance(node, ast.ClassDef):
            yield prefix + node.name, node
            yield from _statements(node, f"{prefix}{node.name}.")
        elif not isinstance(node, ast.expr):
            if isinstance(node, ast.stmt):
                yield (prefix + _owner_of(node)).removesuffix("."), node
            yield from _statements(node, prefix)


def _owner_of(statement: ast.stmt) -> str:
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id=name), *_])
            | ast.AnnAssign(target=ast.Name(id=name))
            | ast.AugAssign(target=ast.Name(id=name))
        ):
            return name
    return ""


def _own_nodes(node: ast.AST) -> list[ast.AST]:
    """Lists the node's children, without the statements in its blocks."""
    blocks = ast.stmt | ast.ExceptHandler | ast.match_case
    return [child for child in ast.iter_child_nodes(node) if not isinstance(child, blocks)]


def imports_in(source: str, path: str) -> Iterator[Import]:
    """Yields the imports, also those in functions. `from a import b` may mean the module `a.b`."""
    for node in ast.walk(py.parse_module(source, path)):
        for each in py.imports_of(node):
            yield each
            if each.name.isidentifier():
                yield Import(py.submodule(each.module, each.name), "", each.local_name)


def statements_in(source: str, path: str, spelling: Spelling) -> Iterator[Statement]:
    """Yields all statements, and tells which of them use the constant."""
    module = py.parse_module(source, path)
    uses: set[ast.AST] = set()
    for scope in py.namespaces_in(module):
        imported = {each.local_name for node in scope.nodes for each in py.imports_of(node)}
        for node in scope.nodes:
            match node:
                # A function may have a variable of its own with that name.
                case ast.Name(id=name) if name in spelling.names:
                    is_use = name in imported or not scope.owner(name).in_function
                case ast.Attribute(attr=name, value=holder) if name in spelling.names:
                    is_use = spelling.holders is None or ast.unparse(holder).split(".")[0] in spelling.holders
                case _:
                    is_use = False
            if is_use:
                uses.add(node)
    for node in ast.walk(module) if spelling.key else ():
        if isinstance(node, ast.Subscript) and py.literal_key(node.slice) not in (None, spelling.key):
            uses.discard(node.value)
    whole_file = range(source.count("\n") + 2)
    functions = [
        range(node.lineno, (node.end_lineno or 0) + 1)
        for node in ast.walk(module)
        if isinstance(node, py.FunctionNode)
    ]
    for owner, statement in _statements(module):
        own = _own_nodes(statement)
        nodes = [node for child in own for node in ast.walk(child)]
        found = [node for node in nodes if node in uses]
        code = " ".join([type(statement).__name__, *map(ast.unparse, own)])
        line = min(py.start_of(node)[0] for node in found or [statement])
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        only_read = {
            node.value
            for node in nodes
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) and node not in called
        }
        variables = set(filter(None, (_variable(node) for node in nodes if node not in only_read)))
        lines = min((each for each in functions if line in each), key=len, default=whole_file)
        stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        assigned = {name: whole_file if "." in name else lines for name in map(_variable, stored) if name}
        yield Statement(Mention(path, owner, code, line), bool(found), variables, assigned)


def _variable(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return f"self.{name}"
    return None
