"""A constant in a TypeScript or JavaScript file, read without running the file."""

import posixpath
import re
from contextlib import suppress

from prompttest.core import limits
from prompttest.core.errors import InputError, input_error, suggest
from prompttest.core.nodes import Fields, Items, Node, Text
from prompttest.core.text import clip, well_formed
from prompttest.prompts.formats import javascript_syntax as js
from prompttest.prompts.formats.changes import Changes, has_words
from prompttest.prompts.formats.code_usage import engine_of_function
from prompttest.prompts.formats.interpolation import INTERPOLATED, interpolated
from prompttest.prompts.formats.javascript_changes import EXPORTS, INSTANCE, find_changes
from prompttest.prompts.formats.javascript_syntax import Syntax, children, field, line_of, text_of
from prompttest.prompts.formats.versions import Position
from prompttest.prompts.templates import too_long
from prompttest.repo.files import Files, relative_to

_TRIMS = {"trim": str.strip, "trimStart": str.lstrip, "trimEnd": str.rstrip}
_MODULE_ENDINGS = (".ts", ".tsx", ".js", ".mjs", "/index.ts", "/index.js")
_MAX_STEPS = 50_000
_VARIABLE = re.compile(r"[^\W\d][\w$]*(\.[\w$]+)*")


class _Computed(Exception):
    """Only running the file could tell this expression's value."""

    def __init__(self, expression: Syntax, path: str) -> None:
        self.expression, self.path = expression, path


class _Changed(Exception):
    """This line may change a name after it is declared."""

    def __init__(self, name: str, path: str, line: int, is_prompt_text: bool) -> None:
        self.name, self.path, self.line = name, path, line
        # A function's own variable, or one that starts out empty, is one of the prompt's variables instead.
        self.is_prompt_text = is_prompt_text


class _Scope:
    """The names of one file or function."""

    def __init__(self, block: Syntax, path: str, modules: "_Modules", parent: "_Scope | None" = None) -> None:
        self._block, self._path, self._modules, self._parent = block, path, modules, parent
        statements = children(block)
        self.declared = dict(js.declarations(statements))
        self._imported = {name: (module, original) for name, module, original in js.imports(statements)}
        self._changes: Changes = parent._changes if parent else find_changes(block)
        # All of a function's own names: also its parameters, and those declared without a plain value.
        self._locals: set[str] = set()
        self._values: dict[int, Node] = {}

    def value_of(self, dotted_name: str) -> Node | None:
        """Reads `NAME` or `NAME.key`, or gives None if it is no constant. Raises _Computed and _Changed."""
        name, *keys = dotted_name.split(".")
        if name in self.declared:
            value = self._follow(self.declared[name], keys)
        elif name in self._imported:
            module, original = self._imported[name]
            scope = self._modules.imported(module, self._path)
            value = scope.value_of(".".join([original, *keys])) if scope else None
        elif self._parent and name not in self._locals:
            return self._parent.value_of(dotted_name)
        else:
            value = None
        found = self._find_change(name, keys, value)
        if found:
            raise _Changed(name, self._path, found[0], is_prompt_text=has_words(value) and not self._parent)
        return value

    def _find_change(self, name: str, keys: list[str], value: Node | None) -> Position | None:
        declaration = self.declared.get(name)
        if keys and declaration and declaration.type == "class_declaration":
            member = js.members(declaration).get(keys[0])
            # Of a field, `members` gives the value.
            if member and (js.is_instance_member(member) or js.is_instance_member(member.parent)):
                keys = [INSTANCE, *keys]
        found = self._changes.find((self._block.id, name), keys, value)
        if found or not declaration or not js.is_assigned_to_exports(declaration):
            return found
        exported = keys if name == "default" else [name, *keys]
        return self._changes.find(EXPORTS, exported, value, since=js.position_of(declaration))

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
            raise _Computed(overrider, self._path)
        scope = self._inside(expression) if expression.type in js.FUNCTIONS else self
        return scope._follow(member, keys[1:])

    def _evaluate(self, expression: Syntax) -> Node:
        self._modules.count_step()
        expression = js.unwrapped(expression)
        value: Node | None = None
        if expression.has_error:
            raise _Computed(expression, self._path)
        if expression.type in ("string", "template_string"):
            value = self._joined([self._piece(piece) for piece in children(expression)], expression)
        elif expression.type == "number":
            value = Text(text_of(expression), self._path, line_of(expression))
        elif expression.type in ("identifier", "member_expression", "shorthand_property_identifier"):
            value = self.value_of(text_of(expression))
        elif expression.type == "binary_expression" and text_of(field(expression, "operator")) == "+":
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
            raise _Computed(expression, self._path)
        return value

    def _text(self, expression: Syntax) -> str:
        """Gives an expression's text. A name whose value only the application knows becomes a variable."""
        is_name = _VARIABLE.fullmatch(text_of(expression))
        try:
            value = self._evaluate(expression)
        except (_Computed, _Changed) as error:
            if not is_name or (isinstance(error, _Changed) and error.is_prompt_text):
                raise
            return interpolated(is_name[0])
        if not isinstance(value, Text):
            raise _Computed(expression, self._path)
        return value

    def _piece(self, piece: Syntax) -> str:
        if piece.type == "template_substitution":
            return self._text(children(piece)[0])
        return js.unescape(text_of(piece)) if piece.type == "escape_sequence" else text_of(piece)

    def _joined(self, texts: list[str], expression: Syntax, separator: str = "") -> Text:
        if sum(len(text) + len(separator) for text in texts) > limits.TEMPLATE_CHARACTERS:
            raise too_long()
        return Text(well_formed(separator.join(texts)), self._path, line_of(expression))

    def _sum(self, expression: Syntax) -> Text:
        """Joins `a + b + c`. Without a string among them it may be arithmetic."""
        terms, rest = [], expression
        while rest.type == "binary_expression" and text_of(field(rest, "operator")) == "+":
            terms.append(field(rest, "right"))
            rest = field(rest, "left")
        texts = [self._text(term) for term in (rest, *reversed(terms))]
        if all(re.fullmatch(r"[\d._]+", text) or INTERPOLATED.fullmatch(text) for text in texts[:2]):
            raise _Computed(expression, self._path)
        return self._joined(texts, expression)

    def _call(self, function: Syntax, arguments: Syntax) -> Node | None:
        given = [arguments] if arguments.type == "template_string" else children(arguments)
        if text_of(function) in ("dedent", "stripIndent") and len(given) == 1:
            return self._joined([_dedented(self._text(given[0]))], given[0])
        if given and (engine_of_function(text_of(function)) or text_of(function) == "Object.freeze"):
            return self._evaluate(given[0])
        if function.type != "member_expression":
            return None
        owner, method = field(function, "object"), text_of(field(function, "property"))
        if method in _TRIMS:
            return self._joined([_TRIMS[method](self._text(owner))], owner)
        if method == "join" and len(given) == 1:
            lines = self._evaluate(owner)
            if isinstance(lines, Items) and all(isinstance(line, Text) for line in lines):
                return self._joined(list(map(str, lines)), owner, self._text(given[0]))
        return None

    def _inside(self, function: Syntax) -> "_Scope":
        """Gives a function's scope, in which its parameters are variables."""
        scope = _Scope(field(function, "body"), self._path, self._modules, parent=self)
        scope._locals.update(js.declared_in_function(function))
        return scope


class _Modules:
    """Reads each file once. Those that the prompt's constants come from are thereby watched."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._scopes: dict[str, _Scope] = {}
        self._steps = 0

    def count_step(self) -> None:
        """Stops constants that each use the one before twice."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise input_error(f"the prompt is built from over {_MAX_STEPS:,} expressions", "simplify it")

    def scope(self, path: str) -> _Scope:
        if path not in self._scopes:
            self._scopes[path] = _Scope(js.parse(self._files.text(path), path), path, self)
        return self._scopes[path]

    def imported(self, module: str, importer: str) -> _Scope | None:
        """Follows a relative import. TypeScript may name `a.ts` as `./a` or as `./a.js`."""
        if not module.startswith("."):
            return None
        stem = re.sub(r"\.m?[jt]sx?$", "", relative_to(importer, module))
        paths = (posixpath.normpath(stem + ending) for ending in _MODULE_ENDINGS)
        path = next(filter(self._files.exists, paths), None)
        return self.scope(path) if path else None


def _dedented(text: str) -> str:
    """Does what npm's `dedent` does: lines that are not indented do not count."""
    indent = min(map(len, re.findall(r"(?m)^[ \t]+(?=\S)", text)), default=0)
    return re.sub(rf"(?m)^[ \t]{{0,{indent}}}", "", text).strip()


def _names(declared: dict[str, Syntax]) -> list[str]:
    return [*declared, *(f"{name}.{key}" for name, value in declared.items() for key in js.members(value))]


def read_constant(files: Files, path: str, name: str) -> Node:
    """Reads a text or a list of messages. `name` may be `NAME.key`. See `interpolation` for `${name}`."""
    remedy = "give the computed part a name, as in ${name}, or test the code itself as an application"
    try:
        scope = _Modules(files).scope(path)
        value = scope.value_of(name)
    except _Changed as changed:
        message = f"{name} cannot be read without running the file"
        message += f", because {changed.name} is changed after it is declared"
        remedy = "give it its whole value in one const, or test the code itself as an application"
        raise input_error(message, remedy, changed.path, changed.line) from None
    except _Computed as computed:
        code = clip(" ".join(text_of(computed.expression).split()), 60)
        message = f"{name} cannot be read without running the file, because of {code}"
        raise input_error(message, remedy, computed.path, line_of(computed.expression)) from None
    except (RecursionError, LookupError, ValueError):
        raise input_error(f"{name} in {path} cannot be read without running the file", remedy) from None
    if value is not None:
        return value
    known = _names(scope.declared)
    raise input_error(f'{path} has no constant "{name}"', suggest(name, known, "declare it at the top level"))


def constants_in(files: Files, path: str) -> Fields:
    """Gives the file's constants that can be read, by name."""
    scope, found = _Modules(files).scope(path), Fields(path, 1)
    for name in _names(scope.declared):
        with suppress(InputError, _Computed, _Changed, RecursionError, LookupError, ValueError):
            if name.partition(".")[0] not in found and (value := scope.value_of(name)) is not None:
                found[name] = value
    return found
