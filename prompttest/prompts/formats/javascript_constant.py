"""A constant in a TypeScript or JavaScript file, read without running the file."""

import re
from contextlib import suppress

from prompttest.core import limits
from prompttest.core.errors import InputError, input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text
from prompttest.core.text import clip, well_formed
from prompttest.prompts.formats import javascript_syntax as js
from prompttest.prompts.formats.code_usage import engine_of_function
from prompttest.prompts.formats.constants import (
    Changed,
    Computed,
    Constant,
    Import,
    Mutation,
    Position,
    find_module,
    first_change,
    has_words,
    unreadable,
)
from prompttest.prompts.formats.interpolation import INTERPOLATED, interpolated, interpolated_expression
from prompttest.prompts.formats.javascript_syntax import Syntax, children, field, line_of, text_of
from prompttest.prompts.templates import too_long
from prompttest.repo.files import Files

_TRIMS = {"trim": str.strip, "trimStart": str.lstrip, "trimEnd": str.rstrip}
_MAX_STEPS = 50_000
_VARIABLE = re.compile(r"[^\W\d][\w$]*(\.[\w$]+)*")


class _JavaScriptScope:
    """The names of one file or function."""

    def __init__(
        self,
        block: Syntax,
        path: str,
        modules: "_JavaScriptModules",
        parent: "_JavaScriptScope | None" = None,
    ) -> None:
        self._block, self._path, self._modules, self._parent = block, path, modules, parent
        statements = children(block)
        self.declared = dict(js.declarations(statements))
        self._imports = [each for statement in statements for each in js.imports_of(statement)]
        self._changes: list[Mutation] = parent._changes if parent else js.find_changes(block)
        self._renamed_exports = {} if parent else dict(js.renamed_exports(block))
        # All of a function's own names: also its parameters, and those declared without a plain value.
        self._locals: set[str] = set()
        self._values: dict[int, Node] = {}

    def value_of(self, dotted_name: str) -> Node | None:
        """Reads `NAME` or `NAME.key`, or gives None if it is no constant. Raises Computed and Changed."""
        name, *keys = dotted_name.split(".")
        if name in self.declared:
            value = self._follow(self.declared[name], keys)
        elif self._parent:
            return None if name in self._locals else self._parent.value_of(dotted_name)
        else:
            value = self._imported(name, keys)
        found = self._find_change(name, keys, value)
        # A function's own variable, or one that starts out empty, is one of the prompt's variables instead.
        if found and has_words(value) and not self._parent:
            raise Changed(self._path, found[0], name)
        if found:
            raise Computed(self._path, found[0])
        if value is not None and not self._parent:
            self._modules.used.add(Constant(self._path, dotted_name))
        return value

    def _imported(self, name: str, keys: list[str]) -> Node | None:
        imports = [each for each in self._imports if each.local_name == name]
        imports += [Import(each.module, name, name) for each in self._imports if each.name == "*"]
        for each in imports:
            scope = self._modules.imported(each.module, self._path)
            value = scope.value_of(".".join(filter(None, [each.name, *keys]))) if scope else None
            if value is not None:
                return value
        return None

    def _find_change(self, name: str, keys: list[str], value: Node | None) -> Position | None:
        declaration = self.declared.get(name)
        if declaration and name in self._renamed_exports:
            return js.position_of(self._renamed_exports[name])
        if keys and declaration and declaration.type == "class_declaration":
            member = js.members(declaration).get(keys[0])
            # Of a field, `members` gives the value.
            if member and (js.is_instance_member(member) or js.is_instance_member(member.parent)):
                keys = [js.INSTANCE, *keys]
        found = first_change(self._changes, self._block.id, [name, *keys], value, since=(0, 0))
        if found or not declaration or not js.is_assigned_to_exports(declaration):
            return found
        exported = keys if name == "default" else [name, *keys]
        return first_change(self._changes, js.EXPORTS, exported, value, since=js.position_of(declaration))

    def _follow(self, expression: Syntax, keys: list[str]) -> Node | None:
        """Follows keys into an object, or into the one that a function returns."""
        if not keys:
            if expression.id not in self._values:
                self._values[expression.id] = self._evaluate(expression)
            return self._values[expression.id]
        member = js.members(expression).get(keys[0])
        if member is None:
            return None
        overrider = js.overrider_of(expression, keys[0], member)
        if overrider:
            raise self._computed(overrider)
        scope = self._inside(expression) if expression.type in js.FUNCTIONS else self
        return scope._follow(member, keys[1:])

    def _evaluate(self, expression: Syntax) -> Node:
        self._modules.count_step()
        expression = js.unwrapped(expression)
        value: Node | None = None
        if expression.has_error:
            raise self._computed(expression)
        if expression.type in ("string", "template_string"):
            value = self._joined([self._piece(piece) for piece in children(expression)], expression)
        elif expression.type == "number":
            value = Text(text_of(expression), self._path, line_of(expression))
        elif expression.type in ("identifier", "member_expression", "shorthand_property_identifier"):
            value = self.value_of(text_of(expression))
        elif js.is_sum(expression):
            value = self._sum(expression)
        elif expression.type == "array":
            value = Items(self._path, line_of(expression))
            value.extend(map(self._evaluate, children(expression)))
        elif expression.type == "object" and len(js.members(expression)) == len(children(expression)):
            value = Fields(self._path, line_of(expression))
            value.update((key, self._evaluate(member)) for key, member in js.members(expression).items())
        elif expression.type == "call_expression":
            value = self._call(field(expression, "function"), field(expression, "arguments"))
        elif expression.type in js.FUNCTIONS and (returned := js.returned_by(expression)):
            value = self._inside(expression)._evaluate(returned)
        if value is None:
            raise self._computed(expression)
        return value

    def _computed(self, expression: Syntax) -> Computed:
        return Computed(self._path, line_of(expression), clip(" ".join(text_of(expression).split()), 60))

    def _text_or_name(self, expression: Syntax) -> str:
        """Gives an expression's text. A name whose value only the application knows becomes a variable."""
        with suppress(Computed):
            value = self._evaluate(expression)
            if isinstance(value, Text):
                return value
        if not _VARIABLE.fullmatch(text_of(expression)):
            raise self._computed(expression)
        return interpolated(text_of(expression))

    def _text_or_variable(self, expression: Syntax) -> str:
        """Does the same for a part of a larger text, where any other expression is a variable too."""
        try:
            return self._text_or_name(expression)
        except Computed:
            return interpolated_expression(text_of(expression), js.code_of(expression))

    def _piece(self, piece: Syntax) -> str:
        if piece.type == "template_substitution":
            return self._text_or_variable(children(piece)[0])
        return js.plain_text(piece)

    def _joined(self, texts: list[str], expression: Syntax, separator: str = "") -> Text:
        if sum(len(text) + len(separator) for text in texts) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        return Text(well_formed(separator.join(texts)), self._path, line_of(expression))

    def _sum(self, expression: Syntax) -> Text:
        """Joins `a + b + c`. Without a string among them it may be arithmetic."""
        terms, rest = [], expression
        while js.is_sum(rest):
            terms.append(field(rest, "right"))
            rest = field(rest, "left")
        texts = [self._text_or_variable(term) for term in (rest, *reversed(terms))]
        if all(re.fullmatch(r"[\d._]+", text) or INTERPOLATED.fullmatch(text) for text in texts[:2]):
            raise self._computed(expression)
        return self._joined(texts, expression)

    def _call(self, function: Syntax, arguments: Syntax) -> Node | None:
        given = [arguments] if arguments.type == "template_string" else children(arguments)
        if text_of(function) in ("dedent", "stripIndent") and len(given) == 1:
            return self._joined([_dedented(self._text_or_name(given[0]))], given[0])
        if given and (engine_of_function(text_of(function)) or text_of(function) == "Object.freeze"):
            return self._evaluate(given[0])
        if function.type != "member_expression":
            return None
        owner, method = field(function, "object"), text_of(field(function, "property"))
        if method in _TRIMS:
            return self._joined([_TRIMS[method](self._text_or_name(owner))], owner)
        if method == "join" and len(given) == 1:
            lines = self._evaluate(owner)
            if isinstance(lines, Items) and all(isinstance(line, Text) for line in lines):
                return self._joined(list(map(str, lines)), owner, self._text_or_name(given[0]))
        return None

    def _inside(self, function: Syntax) -> "_JavaScriptScope":
        """Gives a function's scope, in which its parameters are variables."""
        scope = _JavaScriptScope(field(function, "body"), self._path, self._modules, parent=self)
        scope._locals.update(js.declared_in_function(function))
        return scope


class _JavaScriptModules:
    """Reads each file once. Those that the prompt's constants come from are thereby watched."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._scopes: dict[str, _JavaScriptScope] = {}
        self._steps = 0
        self.used: set[Constant] = set()

    def count_step(self) -> None:
        """Stops constants that each use the one before twice."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise input_error(f"the prompt is built from over {_MAX_STEPS:,} expressions", "simplify it")

    def scope(self, path: str) -> _JavaScriptScope:
        if path not in self._scopes:
            self._scopes[path] = _JavaScriptScope(js.parse(self._files.text(path), path), path, self)
        return self._scopes[path]

    def imported(self, module: str, importer: str) -> _JavaScriptScope | None:
        path = find_module(self._files, importer, module)
        return self.scope(path) if path else None


def _dedented(text: str) -> str:
    """Does what npm's `dedent` does: lines that are not indented do not count."""
    indent = min(map(len, re.findall(r"(?m)^[ \t]+(?=\S)", text)), default=0)
    return re.sub(rf"(?m)^[ \t]{{0,{indent}}}", "", text).strip()


def _names(declared: dict[str, Syntax]) -> list[str]:
    return [*declared, *(f"{name}.{key}" for name, value in declared.items() for key in js.members(value))]


def read_constant(files: Files, path: str, name: str) -> tuple[Node, set[Constant]]:
    """Reads a text or a list of messages, and names the constants that it is built from."""
    modules = _JavaScriptModules(files)
    try:
        scope = modules.scope(path)
        value = scope.value_of(name)
    except (Computed, Changed) as cause:
        raise unreadable(name, cause) from None
    except (RecursionError, LookupError, ValueError):
        raise unreadable(name, Computed(path, 1)) from None
    if value is None:
        remedy = suggest(name, _names(scope.declared), "declare it at the top level")
        raise input_error(f'{path} has no constant "{name}"', remedy)
    return value, modules.used


def constants_in(files: Files, path: str) -> Fields:
    """Gives the file's constants that can be read, by name."""
    scope, found = _JavaScriptModules(files).scope(path), Fields(path, 1)
    for name in _names(scope.declared):
        with suppress(InputError, Computed, Changed, RecursionError, LookupError, ValueError):
            if name.partition(".")[0] not in found and (value := scope.value_of(name)) is not None:
                found[name] = value
    return found
