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
ALL_FUNCTIONS = (*FUNCTIONS, "generator_function", "generator_function_declaration")
_WRAPPERS = (
    "parenthesized_expression",
    "as_expression",
    "satisfies_expression",
    "non_null_expression",
    "type_assertion",
)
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


def position_of(node: Syntax) -> tuple[int, int]:
    return line_of(node), node.start_point[1]


def end_of(node: Syntax) -> tuple[int, int]:
    return node.end_point[0] + 1, node.end_point[1]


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


def declared_in(block: Syntax) -> dict[str, Syntax]:
    """Gives the first declaration of each of a block's names: a declarator, function, class or pattern."""
    declared: dict[str, Syntax] = {}
    waiting = children(block)[::-1]
    while waiting:
        node = waiting.pop()
        name = node.child_by_field_name("name")
        is_top_var = node.type == "variable_declaration" and block.type == "program"
        if is_top_var or node.type in (
            "export_statement",
            "lexical_declaration",
            "switch_case",
            "switch_default",
        ):
            waiting += children(node)[::-1]
        elif node.type in ("variable_declarator", "function_declaration", "class_declaration") and name:
            for target in targets(name):
                declared.setdefault(text_of(target), node)
    pattern = block.child_by_field_name("parameter")
    if block.type == "for_in_statement" and keyword_of(block) in ("let", "const"):
        pattern = field(block, "left")
    if pattern:
        declared.update((text_of(target), pattern) for target in targets(pattern))
    return declared


def declared_in_function(function: Syntax) -> dict[str, Syntax]:
    """Does the same for a function's body, with the parameters."""
    body = field(function, "body")
    declared = declared_in(body) if body.type == "statement_block" else {}
    # A `var` belongs to the function, in whatever block it stands.
    waiting = [body]
    while waiting:
        node = waiting.pop()
        if node.type == "variable_declaration":
            for declarator in children(node):
                for target in targets(field(declarator, "name")):
                    declared.setdefault(text_of(target), declarator)
        elif node.type not in ALL_FUNCTIONS:
            waiting += node.named_children[::-1]
    for parameter in parameters(function):
        declared.update((text_of(target), parameter) for target in targets(parameter))
    return declared


def is_instance_member(node: Syntax | None) -> bool:
    """Tells whether it is a class's field or method that is not static."""
    if node is None or node.type not in ("method_definition", "public_field_definition"):
        return False
    is_static = any(child.type == "static" for child in node.children)
    return not is_static and node.parent is not None and node.parent.type == "class_body"


def is_assigned_to_exports(value: Syntax) -> bool:
    """Tells whether a value from `declarations` was declared as in `exports.NAME = value`."""
    return value.parent is not None and value.parent.type == "assignment_expression"


def parameters(function: Syntax) -> list[Syntax]:
    """Gives the name or the pattern of each parameter."""
    only = function.child_by_field_name("parameter")
    if only:
        return [only]
    return [each.child_by_field_name("pattern") or each for each in children(field(function, "parameters"))]


def targets(pattern: Syntax) -> Iterator[Syntax]:
    """Yields the names and members that an assignment to the pattern sets."""
    waiting = [pattern]
    while waiting:
        node = unwrapped(waiting.pop())
        if node.type in ("object_pattern", "array_pattern", "rest_pattern"):
            waiting += children(node)
        elif node.type == "pair_pattern":
            waiting.append(field(node, "value"))
        elif node.type in ("assignment_pattern", "object_assignment_pattern"):
            waiting.append(field(node, "left"))
        else:
            yield node


def key_in_pattern(target: Syntax) -> str | None:
    """Gives the key that `{ name }` takes. None stands for any, in other patterns."""
    return text_of(target) if target.type == "shorthand_property_identifier_pattern" else None


def key_of(member: Syntax) -> str | None:
    """Gives the key in `a.key`, `a["key"]` or `a[0]`. None is one that is computed."""
    if member.type == "member_expression":
        return text_of(field(member, "property"))
    return key_in(field(member, "object"), field(member, "index"))


def key_in(owner: Syntax, index: Syntax) -> str | None:
    """Gives the key that an index stands for. That of the last item is "-1"."""
    if index.type in ("string", "number"):
        return name_of(index)
    return "-1" if text_of(index).replace(" ", "") in ("-1", f"{text_of(owner)}.length-1") else None


def keys_of(expression: Syntax) -> list[str | None]:
    """Lists an object's keys. None stands for those that only running the file could tell."""
    expression = unwrapped(expression)
    is_and = expression.type == "binary_expression" and text_of(field(expression, "operator")) == "&&"
    if is_and or expression.type == "ternary_expression":
        return [key for choice in children(expression)[1:] for key in keys_of(choice)]
    if expression.type != "object":
        return [None]
    keys = list(members(expression))
    is_open = len(keys) < len(children(expression)) or any(key.startswith("[") for key in keys)
    return [None] if is_open else list(keys)


def keyword_of(loop: Syntax) -> str | None:
    """Gives the `const`, `let` or `var` of a `for (... of ...)`."""
    keyword = loop.child_by_field_name("kind")
    return text_of(keyword) if keyword else None


def overrider_of(container: Syntax, name: str, member: Syntax) -> Syntax | None:
    """Finds a spread or a computed key that may put another value under this member's key."""
    container = result_of(container)
    for entry in children(container) if container.type in ("object", "array") else ():
        key = entry.child_by_field_name("key")
        is_open = entry.type == "spread_element" or (key and key.type == "computed_property_name")
        if entry.type == "spread_element" and container.type == "object":
            is_open = not {None, name}.isdisjoint(keys_of(children(entry)[0]))
        # In an object the last entry wins. In an array an earlier one moves the rest.
        if is_open and (entry.start_byte > member.start_byte) == (container.type == "object"):
            return entry
    return None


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
        expression = children(expression)[-1 if expression.type == "type_assertion" else 0]
    return expression


def result_of(expression: Syntax) -> Syntax:
    """Gives what a function returns, and any other expression as it is."""
    if expression.type in FUNCTIONS:
        expression = returned_by(expression) or expression
    return unwrapped(expression)


def members(expression: Syntax) -> dict[str, Syntax]:
    """Gives what an object, an array, a class or a function's result holds, by key."""
    expression = result_of(expression)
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
