"""Finds what a TypeScript or JavaScript file assigns again or changes in place."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from prompttest.prompts.formats import javascript_syntax as js
from prompttest.prompts.formats.changes import ADDED, LAST, Changes, Place, Site
from prompttest.prompts.formats.javascript_syntax import Syntax, children, field, text_of
from prompttest.prompts.formats.versions import Position

# The variable that `exports` and `module.exports` stand for.
EXPORTS = "module.exports"
# The key under which a class holds the members of its instances.
INSTANCE = "prototype"
_MUTATING_METHODS = {"push", "unshift", "splice", "pop", "shift", "sort", "reverse", "fill", "copyWithin"}
# They change their first argument.
_MUTATING_FUNCTION = re.compile(
    r"(Object|Reflect)\.(assign|set|(define|delete)Propert(y|ies))"
    r"|(_|lodash)\.(assign|defaults|merge|remove|set|unset)"
)
_COPYING_FUNCTIONS = {"Object.values", "Object.entries", "Array.from"}
_COPYING_METHODS = {"slice", "concat", "filter", "values", "entries", "toSorted", "toReversed"}
_CALLBACK_METHODS = {"forEach", "map", "flatMap"}
_BLOCKS = ("statement_block", "switch_body", "for_statement", "for_in_statement", "catch_clause")


def find_changes(program: Syntax) -> Changes:
    """A variable is the pair of its name and the id of the block, or function's body, that declares it."""
    changes = Changes()
    waiting = [(program, _Scope(changes, program.id, js.declared_in(program)))]
    while waiting:
        node, scope = waiting.pop()
        # A node without the part that is looked for, such as a declarator's value, changes nothing.
        with suppress(LookupError, RecursionError):
            scope.record(node)
        with suppress(LookupError):
            scope = scope.inside(node)
        waiting += ((child, scope) for child in reversed(node.named_children))
    changes.resolve()
    return changes


@dataclass(frozen=True)
class _Scope:
    changes: Changes
    block_id: int
    declared: dict[str, Syntax]
    parent: "_Scope | None" = None
    # The innermost function that it is in.
    function: Syntax | None = None
    # The class or object that `this` stands for.
    this: Place | None = None

    def inside(self, node: Syntax) -> "_Scope":
        """Gives the scope of the node's children."""
        this = self.this.at(INSTANCE) if self.this and js.is_instance_member(node) else self.this
        if node.type in js.ALL_FUNCTIONS:
            declared = js.declared_in_function(node)
            return _Scope(self.changes, field(node, "body").id, declared, self, function=node, this=this)
        if node.type == "public_field_definition":
            return replace(self, this=this)
        if node.type in _BLOCKS and node.id != self.block_id:
            return replace(self, block_id=node.id, declared=js.declared_in(node), parent=self)
        is_object = node.type == "variable_declarator" and js.unwrapped(field(node, "value")).type == "object"
        if is_object or node.type == "class_declaration":
            return replace(self, this=self._variable(field(node, "name")))
        return self

    def _owner(self, name: str) -> "_Scope":
        scope = self
        while scope.parent and name not in scope.declared:
            scope = scope.parent
        return scope

    def _variable(self, name: Syntax) -> Place:
        """Gives what the name stands for where it is written."""
        owner, position = self._owner(text_of(name)), js.position_of(name)
        scope = self
        while scope.parent and scope.function != owner.function:
            # A declared function can be called from above its place.
            if scope.function and scope.function.type.endswith("_declaration"):
                position = (0, 0)
            scope = scope.parent
        variable = (owner.block_id, text_of(name))
        version = self.changes.versions.at(variable, position, is_captured=self.function != owner.function)
        return Place(version or variable)

    def _site(self, node: Syntax) -> Site:
        return Site(js.position_of(node), in_function=self.function is not None)

    def record(self, node: Syntax) -> None:
        match node.type:
            case "variable_declarator":
                name = field(node, "name")
                self._bind(name, field(node, "value"))
                for target in js.targets(name):
                    # `var` may declare a name again.
                    if self._owner(text_of(target)).declared.get(text_of(target), node) != node:
                        self._assign(target)
            case "assignment_expression":
                self._assign(field(node, "left"))
                self._rebind(node)
                exported = re.fullmatch(r"(?:module\.)?exports\.([\w$]+)", text_of(field(node, "left")))
                if exported and js.unwrapped(field(node, "right")).type == "identifier":
                    self._export(exported[1], text_of(js.unwrapped(field(node, "right"))), node)
            case "augmented_assignment_expression":
                self._assign(field(node, "left"))
            case "update_expression":
                self._assign(field(node, "argument"))
            case "unary_expression" if text_of(field(node, "operator")) == "delete":
                self._assign(field(node, "argument"))
            case "for_in_statement":
                inner = self.inside(node)
                if js.keyword_of(node) not in ("let", "const"):
                    self._assign(field(node, "left"))
                for target in js.targets(field(node, "left")):
                    self._hold_items(inner._variable(target), field(node, "right"))
            case "export_statement":
                for clause in children(node):
                    for specifier in children(clause) if clause.type == "export_clause" else ():
                        own_name, *_ = names = list(map(text_of, children(specifier)))
                        is_own = node.child_by_field_name("source") is None
                        self._export(names[-1], own_name if is_own else None, specifier)
            case "public_field_definition" if this := self.inside(node).this:
                self._hold(this.at(text_of(field(node, "name"))), field(node, "value"))
            case "call_expression":
                self._record_call(node)

    def _rebind(self, assignment: Syntax) -> None:
        """Binds the targets. A statement that assigns the function's own variable starts a version of it."""
        target, value = field(assignment, "left"), field(assignment, "right")
        owner, span = self._owner(text_of(target)), _rest_of_block(assignment)
        if span and target.type == "identifier" and owner.function == self.function:
            self._hold(Place(self.changes.versions.add((owner.block_id, text_of(target)), *span)), value)
        else:
            self._bind(target, value)

    def _export(self, name: str, own_name: str | None, node: Syntax) -> None:
        """Under a name that is exported with another value, the application gets that other value."""
        if name != own_name:
            variable = Place((self._owner(name).block_id, name))
            self.changes.add_assignment(variable, Site(js.position_of(node), in_function=True))

    def _record_call(self, call: Syntax) -> None:
        function, arguments = field(call, "function"), children(field(call, "arguments"))
        if function.type == "identifier":
            declaration = self._owner(text_of(function)).declared[text_of(function)]
            called = js.unwrapped(declaration.child_by_field_name("value") or declaration)
            for parameter, argument in zip(_aliasing_parameters(called), arguments, strict=False):
                if parameter:
                    self._hold(parameter, argument)
            return
        owner, method = field(function, "object"), text_of(field(function, "property"))
        if owner.type == "identifier" and _MUTATING_FUNCTION.fullmatch(text_of(function)):
            for key in _keys_changed_by(method, arguments):
                self._mutate(arguments[0], key, function)
        elif method in _MUTATING_METHODS:
            self._mutate(owner, None, function)
            for place, argument in product(self._places(owner), arguments):
                self._hold_entry(place.at(None), argument)
            span = _rest_of_block(call) if method == "push" and arguments else None
            for place in self._places(owner):
                if method in ("pop", "reverse", "sort"):
                    self.changes.add_alias(place.at(LAST), place.at(None))
                if span:
                    self._hold_entry(self.changes.add_last_item(place, *span), arguments[-1])
                else:
                    self.changes.forget_last_item(place, js.position_of(call))
        elif method in _CALLBACK_METHODS:
            for parameter in filter(None, _aliasing_parameters(arguments[0])[:1]):
                self._hold_items(parameter, owner)

    def _mutate(self, owner: Syntax, key: str | None, node: Syntax) -> None:
        for place in self._places(owner):
            self.changes.add_mutation(place, key, self._site(node))

    def _assign(self, pattern: Syntax) -> None:
        for target in js.targets(pattern):
            for place in self._places(target):
                self.changes.add_assignment(place, self._site(target))

    def _bind(self, pattern: Syntax, value: Syntax) -> None:
        """Notes that the pattern's targets now stand for the value, or for items of it."""
        is_destructured = pattern.type in ("object_pattern", "array_pattern")
        for target in js.targets(pattern):
            for place in self._places(target):
                if is_destructured:
                    self._hold_items(place, value, js.key_in_pattern(target))
                else:
                    self._hold(place, value)

    def _hold_items(self, holder: Place, collection: Syntax, key: str | None = None) -> None:
        items = Place(collection.id)
        self._hold(items, collection)
        self.changes.add_alias(holder, items.at(key))

    def _hold(self, holder: Place, value: Syntax) -> None:
        value = js.unwrapped(value)
        function = value.child_by_field_name("function")
        if function and function.type == "member_expression" and js.key_of(function) == "concat":
            *others, last = field(function, "object"), *children(field(value, "arguments"))
            for part in others:
                self._hold_items(holder.at(ADDED), part)
            self._hold_items(holder.at(None), last)
            return
        for held in self._places(value):
            self.changes.add_alias(holder, held)
        if value.type in ("array", "object"):
            for key, member in js.members(value).items():
                self._hold(holder.at(key), member)
            for entry in children(value):
                if entry.type == "spread_element":
                    self._hold_entry(holder.at(ADDED), entry)
        if value.type == "array" and children(value):
            self._hold_entry(holder.at(LAST), children(value)[-1])

    def _hold_entry(self, holder: Place, entry: Syntax) -> None:
        if entry.type == "spread_element":
            self._hold_items(holder, children(entry)[0])
        else:
            self._hold(holder, entry)

    def _places(self, expression: Syntax) -> Iterator[Place]:
        """Yields what the expression may be, without being a new object."""
        expression = js.unwrapped(expression)
        match expression.type:
            case "identifier" | "member_expression" if text_of(expression) in ("exports", EXPORTS):
                yield Place(EXPORTS)
            case "identifier" | "shorthand_property_identifier" | "shorthand_property_identifier_pattern":
                yield self._variable(expression)
            case "this" if self.this:
                yield self.this
            case "member_expression" | "subscript_expression":
                yield from self._items(field(expression, "object"), js.key_of(expression))
            case "binary_expression" if text_of(field(expression, "operator")) in ("??", "||"):
                for choice in children(expression):
                    yield from self._places(choice)
            case "ternary_expression":
                for choice in children(expression)[1:]:
                    yield from self._places(choice)
            case "array" | "object" if [each.type for each in children(expression)] == ["spread_element"]:
                yield from map(Place.copied, self._places(children(children(expression)[0])[0]))
            case "call_expression" if field(expression, "function").type == "member_expression":
                yield from self._results(field(expression, "function"), field(expression, "arguments"))

    def _results(self, function: Syntax, arguments: Syntax) -> Iterator[Place]:
        owner, method = field(function, "object"), js.key_of(function)
        if owner.type == "identifier" and text_of(function) in _COPYING_FUNCTIONS:
            yield from map(Place.copied, self._places(children(arguments)[0]))
        elif method in _COPYING_METHODS:
            yield from map(Place.copied, self._places(owner))
        elif method == "at":
            yield from self._items(owner, js.key_in(owner, children(arguments)[0]))
        elif method in ("find", "findLast"):
            yield from self._items(owner, None)

    def _items(self, owner: Syntax, key: str | None) -> Iterator[Place]:
        return (self.changes.item(place, key, js.position_of(owner)) for place in self._places(owner))


def _rest_of_block(expression: Syntax) -> tuple[Position, Position] | None:
    """Gives the start and end of what runs only after the expression, if that is a statement in a block."""
    statement = expression.parent
    block = statement.parent if statement and statement.type == "expression_statement" else None
    if block and block.type in ("program", "statement_block", "switch_case", "switch_default"):
        line, column = js.end_of(block)
        # Without a brace of its own, it must still end after a block inside it.
        return js.end_of(expression), (line, column if block.type == "statement_block" else column + 1)
    return None


def _keys_changed_by(function: str, arguments: list[Syntax]) -> list[str | None]:
    """Lists the keys that a mutating function sets or deletes in its first argument. None is any."""
    if function == "assign":
        return [key for source in arguments[1:] for key in js.keys_of(source)]
    if function in ("defineProperty", "deleteProperty"):
        return [js.key_in(arguments[0], arguments[1])]
    return [None]


def _aliasing_parameters(function: Syntax) -> list[Place | None]:
    """Gives a function's parameters. None is one that is taken apart."""
    if function.type not in js.ALL_FUNCTIONS:
        return []
    body = field(function, "body")
    return [
        Place((body.id, text_of(each))) if each.type == "identifier" else None
        for each in js.parameters(function)
    ]
