"""What a source file does to its constants after it has assigned them, in any language.

A change is followed back through aliases: after `rules = PROMPT`, `rules.append(x)` changes PROMPT.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from prompttest.core.nodes import Fields, Items, Node, Text
from prompttest.prompts.formats.versions import Position, Versions

# The way into a list or a mapping. None is a key that only running the file could tell.
Keys: TypeAlias = tuple[str | None, ...]

# The key of an item that was put into a list. It stands for any index but one from the end, where the
# application puts the user's message.
ADDED = "<added>"
LAST = "-1"
# A LangChain template's attributes that are not sent to the model.
_LABELS = ("name", "metadata", "tags")
# Aliases can form a cycle. Past these, a change is taken to reach more than it may.
_MAX_KEYS = 8
_MAX_EXACT_CHANGES = 200


class Place(NamedTuple):
    """A variable, or something in it. The variable is its scope and its name."""

    variable: Hashable
    keys: Keys = ()
    # A shallow copy shares only its items with the original.
    is_copy: bool = False

    def at(self, key: str | None) -> "Place":
        return Place(self.variable, (*self.keys, key))

    def copied(self) -> "Place":
        return self._replace(is_copy=True)


class Site(NamedTuple):
    """Where a change is written. One in a function can happen at any time."""

    position: Position
    in_function: bool


class _Aliases:
    """What one variable holds, as a tree by key, so that a change meets only those that it may match."""

    def __init__(self) -> None:
        self._here: set[tuple[Keys, Place]] = set()
        self._under: dict[str | None, _Aliases] = defaultdict(_Aliases)

    def add(self, keys: Keys, held: Place) -> None:
        node = self
        for key in keys:
            node = node._under[None if key == ADDED else key]
        node._here.add((keys, held))

    def above(self, keys: Keys) -> Iterator[tuple[Keys, Place]]:
        """Yields what is held on the way to these keys."""
        yield from self._here
        if len(keys) < 2:
            return
        for key in self._under if keys[0] is None else (keys[0], None):
            if key in self._under:
                yield from self._under[key].above(keys[1:])


class Changes:
    """Is told of a file's changes and aliases, then resolved, and then asked."""

    def __init__(self) -> None:
        self._changes: dict[Hashable, set[tuple[Keys, Site]]] = defaultdict(set)
        self._aliases: dict[Hashable, _Aliases] = defaultdict(_Aliases)
        self.versions = Versions()

    def add_assignment(self, place: Place, site: Site) -> None:
        self._changes[place.variable].add((place.keys, site))

    def add_mutation(self, owner: Place, key: str | None, site: Site) -> None:
        if not owner.is_copy:
            self.add_assignment(owner.at(key), site)

    def add_alias(self, holder: Place, held: Place) -> None:
        self._aliases[holder.variable].add(holder.keys, held)

    def add_last_item(self, owner: Place, start: Position, end: Position) -> Place:
        """Gives a place for what is a list's last item from `start` to `end`, as after an `append`."""
        return Place(self.versions.add(owner.at(LAST), start, end))

    def forget_last_item(self, owner: Place, position: Position) -> None:
        """Notes that a list's last item may no longer be the one that was appended."""
        self.add_alias(self.add_last_item(owner, position, position), owner.at(LAST))

    def item(self, owner: Place, key: str | None, position: Position) -> Place:
        last = self.versions.at(owner.at(key), position)
        return Place(last) if last else owner.at(key)

    def resolve(self) -> None:
        """Adds to each variable the changes that are made through its aliases."""
        for holder, version in self.versions.aliases():
            self.add_alias(Place(holder), Place(version))
        waiting = [(variable, *change) for variable, changes in self._changes.items() for change in changes]
        added: Counter[Hashable] = Counter()
        # What stands for all of a variable's further changes, once it has too many.
        last_sites: dict[Hashable, Site] = {}
        while waiting:
            variable, keys, site = waiting.pop()
            for holder_keys, held in self._aliases[variable].above(keys):
                inside = keys[len(holder_keys) :]
                if len(inside) < (2 if held.is_copy else 1) or not _may_match(keys, holder_keys):
                    continue
                known = self._changes[held.variable]
                change = ((*held.keys, *inside)[:_MAX_KEYS], site)
                if added[held.variable] > _MAX_EXACT_CHANGES:
                    last_site = last_sites.setdefault(held.variable, Site(site.position, in_function=True))
                    change = ((None,) * len(change[0]), last_site)
                if change not in known:
                    known.add(change)
                    added[held.variable] += 1
                    waiting.append((held.variable, *change))

    def find(
        self, variable: Hashable, keys: Sequence[str], value: Node | None, since: Position = (0, 0)
    ) -> Position | None:
        """Finds the first change to `value`, which is what the variable held under `keys` from `since` on."""
        found = []
        versions = (variable, *self.versions.of(variable))
        for changed, site in (change for each in versions for change in self._changes.get(each, ())):
            # An index from the end may be any item.
            changed = tuple(None if key and key.startswith("-") else key for key in changed)
            is_in_time = site.in_function or site.position > since
            if is_in_time and _may_match(changed, keys) and _reaches(changed[len(keys) :], value):
                found.append(site.position)
        return min(found, default=None)


def _may_match(first: Sequence[str | None], second: Sequence[str | None]) -> bool:
    return all(map(_may_be_same, first, second))


def _may_be_same(key: str | None, other: str | None) -> bool:
    if key is None or other is None:
        return True
    return key == other or (other == ADDED and not key.startswith("-"))


def _reaches(keys: Keys, value: Node | None) -> bool:
    """Tells whether an assignment under these keys would change the value."""
    if not keys:
        return True
    key, rest = keys[0], keys[1:]
    if value is None or (isinstance(value, Items) and key in _LABELS):
        return False
    if isinstance(value, Text):
        # A string cannot change, but the template object that holds it can.
        return key == "template"
    is_attribute = isinstance(value, Items) and key is not None and not key.isdecimal()
    if not rest or is_attribute:
        return True
    entries = value.items() if isinstance(value, Fields) else enumerate(value)
    return any(_reaches(rest, item) for name, item in entries if key in (None, str(name)))


def has_words(value: Node | None) -> bool:
    """Tells a piece of a prompt from a start value, such as "" or 0, that the application fills in."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, Text) and any(map(str.isalpha, value)):
            return True
        if isinstance(value, Items | Fields) and id(value) not in seen:
            seen.add(id(value))
            waiting += value.values() if isinstance(value, Fields) else value
    return False
