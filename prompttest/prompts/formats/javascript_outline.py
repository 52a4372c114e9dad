"""The texts and imports of a TypeScript or JavaScript file, and the code in it that names a constant."""

from collections import defaultdict
from collections.abc import Iterator

from prompttest.prompts.formats import javascript_syntax as js
from prompttest.prompts.formats.constants import Import, Mention, NamedText, Spelling, Statement
from prompttest.prompts.formats.javascript_syntax import Syntax, children, field, line_of, text_of

_STRINGS = ("string", "template_string")
_NAMES = ("identifier", "property_identifier", "shorthand_property_identifier")
# The nodes whose children are statements or a class's members.
_BLOCKS = ("program", "statement_block", "class_body", "switch_case", "switch_default")


def texts_in(source: str, path: str) -> Iterator[NamedText]:
    """Yields each string. Strings that are added up, or listed as lines, are one text."""
    waiting = [js.parse(source, path)]
    while waiting:
        node = waiting.pop()
        terms = _terms(node)
        pieces = tuple(term for term in terms if isinstance(term, str))
        if pieces:
            text = "".join(term if isinstance(term, str) else f"{{{js.code_of(term)}}}" for term in terms)
            yield NamedText(path, _owner_of(node), text, line_of(node), pieces)
            waiting += reversed([term for term in terms if not isinstance(term, str)])
        else:
            waiting += reversed(children(node))


def _terms(expression: Syntax) -> list[str | Syntax]:
    """Cuts an expression that builds a string into its plain texts and the code between them."""
    terms: list[str | Syntax] = []
    waiting = [expression]
    while waiting:
        node = waiting.pop()
        is_lines = node.type == "array" and any(map(_is_phrase, children(node)))
        if node.type in ("string_fragment", "escape_sequence"):
            terms.append(js.plain_text(node))
        elif node.type in _STRINGS or js.is_sum(node) or is_lines:
            waiting += reversed(children(node))
        else:
            terms.append(node)
    return terms


def _is_phrase(node: Syntax) -> bool:
    return node.type in _STRINGS and " " in text_of(node)


def _ancestors(node: Syntax) -> list[Syntax]:
    """Lists the nodes from the file's root down to this one."""
    found = [node]
    while parent := found[-1].parent:
        found.append(parent)
    return found[::-1]


def _owner_of(node: Syntax) -> str:
    """Names the constant, member or function that a node is part of, as in `PROMPTS.reply`."""
    names: list[str] = []
    for each in _ancestors(node):
        if each.type == "pair" and names:
            names.append(js.name_of(field(each, "key")))
        elif each.type not in ("lexical_declaration", "variable_declaration", "expression_statement"):
            is_list = each.type == "export_statement" and not each.child_by_field_name("value")
            names += [] if is_list else [name for name, _ in js.declarations([each])]
        if each.type in js.ALL_FUNCTIONS:
            break
    return ".".join(names)


def imports_in(source: str, path: str) -> Iterator[Import]:
    """Yields what the file imports, requires or passes on from another module."""
    program = js.parse(source, path)
    for statement in children(program):
        yield from js.imports_of(statement)
    for call in js.descendants(program, "call_expression"):
        if text_of(field(call, "function")) in ("require", "import"):
            for argument in children(field(call, "arguments"))[:1]:
                declarator = next(
                    (each for each in _ancestors(call)[-3:] if each.type == "variable_declarator"), None
                )
                yield Import(
                    js.name_of(argument), "", text_of(field(declarator, "name")) if declarator else ""
                )


def statements_in(source: str, path: str, spelling: Spelling) -> Iterator[Statement]:
    """Yields all statements that name anything, and tells which of them use the constant."""
    program = js.parse(source, path)
    names: dict[Syntax, list[Syntax]] = defaultdict(list)
    for node in reversed(list(js.descendants(program, *_NAMES))):
        lineage = reversed(_ancestors(node))
        names[next(each for each in lineage if each.parent and each.parent.type in _BLOCKS)].append(node)
    for statement, nodes in names.items():
        found = [node for node in nodes if text_of(node) in spelling.names and _is_use(node, spelling)]
        first = (found or nodes)[0]
        mention = Mention(path, _owner_of(first), js.code_of(statement, without=_BLOCKS), line_of(first))
        variables, assigned = set(), {}
        for variable in filter(None, map(_variable, nodes)):
            if not _has_only_a_field_read(variable):
                variables.add(text_of(variable))
            if _is_assigned(variable):
                block = js.block_declaring(variable)
                assigned[text_of(variable)] = range(
                    line_of(block), line_of(block) + text_of(block).count("\n") + 1
                )
        yield Statement(mention, bool(found), variables, assigned)


def _variable(name: Syntax) -> Syntax | None:
    """Gives the name itself, or `this.name`. Any other key is no variable."""
    if name.type != "property_identifier":
        return name
    return name.parent if name.parent and text_of(name.parent) == f"this.{text_of(name)}" else None


def _is_assigned(node: Syntax) -> bool:
    parent = node.parent
    if parent and parent.type in ("assignment_expression", "augmented_assignment_expression"):
        return field(parent, "left") == node
    return bool(parent and parent.type == "variable_declarator" and field(parent, "name") == node)


def _has_only_a_field_read(variable: Syntax) -> bool:
    member = variable.parent
    if not member or member.type != "member_expression" or _is_assigned(member):
        return False
    return not member.parent or member.parent.type != "call_expression"


def _is_use(name: Syntax, spelling: Spelling) -> bool:
    """Tells a use from a list of imports or exports, an object's key, and a function's own variable."""
    *outer, parent, _ = _ancestors(name)
    if parent.type in ("import_specifier", "import_clause", "export_specifier"):
        return False
    if name.type == "property_identifier":
        if parent.type != "member_expression":
            return False
        return spelling.holders is None or text_of(field(parent, "object")) in spelling.holders
    if name.type == "shorthand_property_identifier" and text_of(outer[-1]).startswith("module.exports"):
        return False
    is_member = parent.type in ("member_expression", "subscript_expression")
    if spelling.key and is_member and field(parent, "object") == name:
        is_method = outer[-1].type == "call_expression" and field(outer[-1], "function") == parent
        if not is_method and js.key_of(parent) not in (None, spelling.key):
            return False
    return js.block_declaring(name).type == "program"
