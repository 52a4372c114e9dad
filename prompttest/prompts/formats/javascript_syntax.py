"""Parses TypeScript and JavaScript, and finds what a file declares, imports and changes."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from prompttest.core import limits
from prompttest.core.errors import input_error
from prompttest.prompts.formats.constants import Import, Keys, Mutation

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
_BLOCKS = ("statement_block", "switch_body", "for_statement", "for_in_statement", "catch_clause")
_MUTATING_METHODS = {"push", "unshift", "splice", "pop", "shift", "sort", "reverse", "fill", "copyWithin"}
# What formatters add and take away.
_PUNCTUATION = (",", ";", "(", ")", "'", '"', "`", "comment")
# The variable that `exports` and `module.exports` stand for.
EXPORTS = "module.exports"
# The key under which a class holds the members of its instances.
INSTANCE = "prototype"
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


def plain_text(piece: Syntax) -> str:
    """Gives the text of a stretch of a string, or of an escape sequence such as `\\n` or `\\u{1F600}`."""
    text = text_of(piece)
    if piece.type != "escape_sequence":
        return text
    code = re.fullmatch(r"\\[ux]\{?([0-9a-fA-F]+)\}?", text)
    return chr(int(code[1], 16)) if code else _ESCAPES.get(text[1:], text[1:])


def code_of(node: Syntax, without: Collection[str] = ()) -> str:
    """Gives the node's code without its formatting, and without the nodes of these types in it."""
    tokens, waiting = [], [node]
    while waiting:
        node = waiting.pop()
        if node.type in _PUNCTUATION or node.type in without:
            continue
        if node.children:
            waiting += reversed(node.children)
        else:
            tokens.append(plain_text(node))
    return " ".join(tokens)


def is_sum(node: Syntax) -> bool:
    return node.type == "binary_expression" and text_of(field(node, "operator")) == "+"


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


def imports_of(statement: Syntax) -> Iterator[Import]:
    """Yields what an `import` or an `export ... from` takes from its module."""
    source = statement.child_by_field_name("source")
    if not source or statement.type not in ("import_statement", "export_statement"):
        return
    module = name_of(source)
    for specifier in descendants(statement, "import_specifier", "export_specifier"):
        names = children(specifier)
        yield Import(module, text_of(names[0]), text_of(names[-1]))
    for clause in descendants(statement, "import_clause"):
        if children(clause)[0].type == "identifier":
            yield Import(module, "default", text_of(children(clause)[0]))
    for namespace in descendants(statement, "namespace_import", "namespace_export"):
        yield Import(module, "", text_of(children(namespace)[0]))
    if any(child.type == "*" for child in statement.children):
        yield Import(module, "*", "*")


# Asked for again at each assignment in the block.
@lru_cache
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


@lru_cache
def declared_in_function(function: Syntax) -> dict[str, Syntax]:
    """Does the same for a function's body, with the parameters."""
    body = field(function, "body")
    declared = dict(declared_in(body)) if body.type == "statement_block" else {}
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


def key_of(member: Syntax) -> str | None:
    """Gives the key in `a.key`, `a["key"]` or `a[0]`. None is one that is computed."""
    if member.type == "member_expression":
        return text_of(field(member, "property"))
    return _literal_key(field(member, "index"))


def _literal_key(index: Syntax) -> str | None:
    return name_of(index) if index.type in ("string", "number") else None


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
    returns = [each for each in descendants(body, "return_statement") if _function_around(each) == function]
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


def _function_around(node: Syntax) -> Syntax | None:
    parent = node.parent
    while parent and parent.type not in ALL_FUNCTIONS:
        parent = parent.parent
    return parent


def block_declaring(name: Syntax) -> Syntax:
    """Gives the block, or the function's body, whose variable a name stands for where it is written."""
    node = name
    while node.parent:
        node = node.parent
        if node.type in ALL_FUNCTIONS and text_of(name) in declared_in_function(node):
            return field(node, "body")
        if node.type in _BLOCKS and text_of(name) in declared_in(node):
            return node
    return node


def find_changes(program: Syntax) -> list[Mutation]:
    """Lists what the file assigns again or changes in place."""
    changes: list[Mutation] = []
    waiting = [program]
    while waiting:
        node = waiting.pop()
        waiting += node.named_children
        # A node without the part that is looked for changes nothing.
        with suppress(LookupError):
            for target, keys in _assigned_by(node):
                changes += _changes_of(target, keys)
    return changes


def _assigned_by(node: Syntax) -> Iterator[tuple[Syntax, Keys]]:
    """Yields each name or member that the node changes, with the keys that it sets in it."""
    match node.type:
        case "assignment_expression" | "augmented_assignment_expression":
            yield from ((target, ()) for target in targets(field(node, "left")))
        case "for_in_statement" if keyword_of(node) not in ("let", "const"):
            yield from ((target, ()) for target in targets(field(node, "left")))
        case "update_expression":
            yield field(node, "argument"), ()
        case "unary_expression" if text_of(field(node, "operator")) == "delete":
            yield field(node, "argument"), ()
        case "variable_declarator" if node.parent and node.parent.type == "variable_declaration":
            # `var` may declare a name again.
            for target in targets(field(node, "name")):
                if declared_in(block_declaring(target)).get(text_of(target), node) != node:
                    yield target, ()
        case "call_expression":
            function, arguments = field(node, "function"), children(field(node, "arguments"))
            if text_of(function) == "Object.assign":
                yield from ((arguments[0], (key,)) for source in arguments[1:] for key in keys_of(source))
            elif text_of(function) in ("Object.defineProperty", "Reflect.set"):
                yield arguments[0], (_literal_key(arguments[1]),)
            elif text_of(field(function, "property")) in _MUTATING_METHODS:
                yield field(function, "object"), (None,)


def _changes_of(target: Syntax, keys: Keys) -> Iterator[Mutation]:
    """Yields the change, if the target is a variable or something in one."""
    root = unwrapped(target)
    while root.type in ("member_expression", "subscript_expression") and text_of(root) != EXPORTS:
        root, keys = unwrapped(field(root, "object")), (key_of(root), *keys)
    position, in_function = position_of(target), _function_around(target) is not None
    if text_of(root) in ("exports", EXPORTS):
        yield Mutation(EXPORTS, keys, position, in_function)
    elif root.type == "this":
        owner = root
        while owner.parent and owner.type != "class_declaration" and not _is_named_object(owner):
            keys = (INSTANCE, *keys) if is_instance_member(owner) else keys
            owner = owner.parent
        yield from _changes_of(field(owner, "name"), keys)
    elif "identifier" in root.type:
        yield Mutation(block_declaring(root).id, (text_of(root), *keys), position, in_function)


def _is_named_object(node: Syntax) -> bool:
    return node.type == "variable_declarator" and unwrapped(field(node, "value")).type == "object"


def renamed_exports(program: Syntax) -> Iterator[tuple[str, Syntax]]:
    """Yields the names under which the file exports something else than its variable of that name."""
    for statement in children(program):
        for specifier in descendants(statement, "export_specifier"):
            names = [text_of(each) for each in children(specifier)]
            if names[0] != names[-1] or statement.child_by_field_name("source"):
                yield names[-1], specifier
        export = re.fullmatch(r"(?:module\.)?exports\.([\w$]+) *= *([^\W\d][\w$]*);?", text_of(statement))
        if export and export[1] != export[2]:
            yield export[1], statement
