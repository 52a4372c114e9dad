"""Parses TypeScript and JavaScript, and finds what a file declares."""

import re
from collections.abc import Iterator
from typing import TypeAlias

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from prompttest.core import limits
from prompttest.core.errors import input_error

Syntax: TypeAlias = Node
FUNCTIONS = ("arrow_function", "function_declaration", "function_expression", "method_definition")
_WRAPPERS = ("parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


def parse(source: str, path: str) -> Syntax:
    """Gives the file's tree. What cannot be parsed becomes an ERROR node in it."""
    if len(source) > limits.SOURCE_CHARACTERS:
        raise input_error(f"{path} is over {limits.SOURCE_CHARACTERS:,} characters", "split it")
    # The TSX grammar reads JavaScript too. Only plain TypeScript may cast with <T>.
    is_plain = path.lower().endswith("ts")
    grammar = tree_sitter_typescript.language_typescript if is_plain else tree_sitter_typescript.language_tsx
    return Parser(Language(grammar())).parse(source.encode()).root_node


def text_of(node: Syntax) -> str:
    return (node.text or b"").decode()


def line_of(node: Syntax) -> int:
    return node.start_point[0] + 1


def field(node: Syntax, name: str) -> Syntax:
    """Gives a child by its name in the grammar. Raises LookupError."""
    child = node.child_by_field_name(name)
    if child is None:
        raise LookupError(name)
    return child


def children(node: Syntax) -> list[Syntax]:
    return [child for child in node.named_children if child.type != "comment"]


def descendants(node: Syntax, *types: str) -> Iterator[Syntax]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if node.type in types:
            yield node
        waiting += node.named_children


def unescape(sequence: str) -> str:
    """Gives the character of an escape sequence, such as `\\n` or `\\u{1F600}`."""
    code = re.fullmatch(r"\\[ux]\{?([0-9a-fA-F]+)\}?", sequence)
    return chr(int(code[1], 16)) if code else _ESCAPES.get(sequence[1:], sequence[1:])


def name_of(node: Syntax) -> str:
    """Gives a key or a module's name without its quotes."""
    return text_of(node).strip("\"'")


def declarations(statements: list[Syntax]) -> Iterator[tuple[str, Syntax]]:
    """Yields each name that the statements declare, with the expression, function or class behind it."""
    for statement in statements:
        name, value = statement.child_by_field_name("name"), statement.child_by_field_name("value")
        if statement.type in ("export_statement", "lexical_declaration", "variable_declaration"):
            yield from [("default", value)] if value else declarations(children(statement))
        elif statement.type in ("variable_declarator", "public_field_definition") and name and value:
            yield text_of(name), value
        elif statement.type in ("function_declaration", "class_declaration", "method_definition") and name:
            yield text_of(name), statement
        elif statement.type == "expression_statement":
            yield from declarations(children(statement))
        elif statement.type == "assignment_expression" and not statement.has_error:
            export = re.fullmatch(r"(?:module\.)?exports(?:\.([\w$]+))?", text_of(field(statement, "left")))
            if export and field(statement, "right").type != "identifier":
                yield export[1] or "default", field(statement, "right")


def imports(statements: list[Syntax]) -> Iterator[tuple[str, str, str]]:
    """Yields each imported name, with its module and its name there."""
    for statement in statements:
        if statement.type != "import_statement" or not statement.child_by_field_name("source"):
            continue
        module = name_of(field(statement, "source"))
        for specifier in descendants(statement, "import_specifier"):
            names = children(specifier)
            yield text_of(names[-1]), module, text_of(names[0])
        for clause in descendants(statement, "import_clause"):
            if children(clause)[0].type == "identifier":
                yield text_of(children(clause)[0]), module, "default"


def changed_names(node: Syntax) -> set[str]:
    """Lists the names whose values some statement may change after they are declared."""
    targets = [
        field(each, "left")
        for each in descendants(node, "assignment_expression", "augmented_assignment_expression")
    ]
    for member in descendants(node, "member_expression"):
        if text_of(field(member, "property")) in ("push", "unshift", "splice", "pop", "shift"):
            targets.append(member)
    return {re.split(r"[.\[]", text_of(target))[0] for target in targets}


def returned_by(function: Syntax) -> Syntax | None:
    """Gives the expression that a function returns, if it is always the same one."""
    body = field(function, "body")
    if body.type != "statement_block":
        return body
    returns = list(descendants(body, "return_statement"))
    if returns and returns == children(body)[-1:]:
        return next(iter(children(returns[0])), None)
    return None


def unwrapped(expression: Syntax) -> Syntax:
    while expression.type in _WRAPPERS:
        expression = children(expression)[0]
    return expression


def members(expression: Syntax) -> dict[str, Syntax]:
    """Gives what an object, an array, a class or a function's result holds, by key."""
    if expression.type in FUNCTIONS:
        expression = returned_by(expression) or expression
    expression = unwrapped(expression)
    if expression.type == "class_declaration":
        return dict(declarations(children(field(expression, "body"))))
    if expression.type == "array":
        return {str(index): item for index, item in enumerate(children(expression))}
    found = {}
    for entry in children(expression) if expression.type == "object" else ():
        if entry.type == "pair":
            found[name_of(field(entry, "key"))] = field(entry, "value")
        elif entry.type == "shorthand_property_identifier":
            found[text_of(entry)] = entry
        elif entry.type == "method_definition":
            found[text_of(field(entry, "name"))] = entry
    return found
