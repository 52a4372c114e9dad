"""What reading source code has in common in all languages. No code is ever run."""

import posixpath
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from prompttest.core.errors import InputError, input_error
from prompttest.core.nodes import Fields, Items, Node, Text
from prompttest.repo.files import Files, relative_to

JAVASCRIPT_ENDINGS = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
# A line and a column.
Position: TypeAlias = tuple[int, int]
# The way into a list or a mapping. None is a key that only running the file could tell.
Keys: TypeAlias = tuple[str | None, ...]
# A LangChain template's attributes that are not sent to the model.
_LABELS = ("name", "metadata", "tags")


class Constant(NamedTuple):
    path: str
    # With its class or keys, as in `Bot.PROMPT`.
    name: str


@dataclass(frozen=True)
class NamedText:
    """A string in a file of code or data."""

    path: str
    # The constant, function or key that it belongs to. Empty where there is none.
    name: str
    # With the source of the values that the code puts into it.
    text: str
    line: int
    # The stretches of plain text between those values.
    pieces: tuple[str, ...]


class Import(NamedTuple):
    # As it is written, such as `..prompts` or `./prompts.js`.
    module: str
    # The name in that module. Empty where the module itself is imported, and `*` for all its names.
    name: str
    local_name: str


class Spelling(NamedTuple):
    """How one file's code refers to a constant."""

    # Its own name, and any under which it is imported.
    names: Collection[str]
    # The names whose attribute it is, such as its module's. None is any, as for a class's member.
    holders: Collection[str] | None
    # The key in it that holds the prompt. Code that takes another key does not use the prompt.
    key: str | None


class Mention(NamedTuple):
    """A statement that names a constant, or a variable that is made from it."""

    path: str
    # The constant or function whose definition it is part of.
    owner: str
    # Without its formatting, and without the statements inside it.
    code: str
    line: int


class Statement(NamedTuple):
    """Any statement of a file, as far as it bears on where a constant goes."""

    mention: Mention
    names_constant: bool
    # The variables that it names, unless it only reads a field of one, as of a model's response.
    variables: set[str]
    # The variables that it assigns, each with the lines in which it is known.
    assigned: dict[str, range]


class Computed(Exception):
    """Only running the file could tell a value, because of the code at this place."""

    def __init__(self, path: str, line: int, code: str = "") -> None:
        self.path, self.line, self.code = path, line, code


class Changed(Exception):
    """This line may change a constant that holds words of the prompt."""

    def __init__(self, path: str, line: int, name: str) -> None:
        self.path, self.line, self.name = path, line, name


def unreadable(name: str, cause: Computed | Changed) -> InputError:
    message = f"{name} cannot be read without running the file"
    remedy = "name the texts that it is made of, as in prompt: [FILE:FIRST, FILE:SECOND]"
    if isinstance(cause, Changed):
        message += f", because this line may change {cause.name}"
        remedy = "assign it only once, name the file that has its final text"
    elif cause.code:
        message += f", because of {cause.code}"
    return input_error(
        message, f"{remedy}, or test the code itself as an application", cause.path, cause.line
    )


class Mutation(NamedTuple):
    """Code that changes a variable under its own name, as `P.append(x)` and `P[0] = x` do."""

    # The module, class, function or block that the variable belongs to.
    scope: Hashable
    # The variable's name, and then the keys that are assigned in it.
    keys: Keys
    position: Position
    # A change in a function can happen at any time.
    in_function: bool


def first_change(
    changes: Iterable[Mutation], scope: Hashable, keys: Sequence[str], value: Node | None, since: Position
) -> Position | None:
    """Finds the first change to `value`, which is what `keys` led to from `since` on."""
    found = []
    for change in changes:
        is_in_time = change.in_function or change.position > since
        may_match = all(changed in (None, key) for changed, key in zip(change.keys, keys, strict=False))
        if change.scope == scope and is_in_time and may_match and _alters(change.keys[len(keys) :], value):
            found.append(change.position)
    return min(found, default=None)


def _alters(keys: Keys, value: Node | None) -> bool:
    """Tells whether an assignment under these keys would change the value."""
    if not keys:
        return True
    if isinstance(value, Text):
        # A string cannot change, but the template object that holds it can.
        return keys[0] == "template"
    return isinstance(value, Fields) or (isinstance(value, Items) and keys[0] not in _LABELS)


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


def is_python(path: str) -> bool:
    return path.lower().endswith(".py")


def is_code(path: str) -> bool:
    return path.lower().endswith((".py", *JAVASCRIPT_ENDINGS))


def find_module(files: Files, importer: str, module: str) -> str | None:
    """Gives the repository's file that an import names, if there is one."""
    paths = _python_paths(importer, module) if is_python(importer) else _javascript_paths(importer, module)
    # The path may lead out of the repository, or to a file that git ignores.
    with suppress(InputError):
        return next((files.resolve(path) for path in paths if files.exists(path)), None)
    return None


def _python_paths(importer: str, module: str) -> Iterator[str]:
    name = module.lstrip(".").replace(".", "/")
    dots = len(module) - len(module.lstrip("."))
    stems = [relative_to(importer, "../" * (dots - 1) + name)] if dots else _from_any_root(importer, name)
    for stem in stems:
        yield from (f"{stem}.py", posixpath.normpath(f"{stem}/__init__.py"))


def _javascript_paths(importer: str, module: str) -> Iterator[str]:
    # TypeScript may name `a.ts` as `./a` or as `./a.js`.
    name = re.sub(r"\.[cm]?[jt]sx?$", "", module)
    stems: Iterable[str] = ()
    if name.startswith("."):
        stems = [relative_to(importer, name)]
        if name != module:
            # `a.cjs` may lie beside `a.mjs`.
            yield relative_to(importer, module)
    elif name.startswith(("@/", "~/")):
        # The usual aliases of a project's root.
        stems = _from_any_root(importer, name[2:])
    for stem in stems:
        for ending in (*JAVASCRIPT_ENDINGS, "/index.ts", "/index.js"):
            yield posixpath.normpath(stem + ending)


def _from_any_root(importer: str, name: str) -> Iterator[str]:
    """Imports run from the importer's folder or one above it, or from a `src` there."""
    folder = importer
    while folder:
        folder = posixpath.dirname(folder)
        yield from (posixpath.join(folder, name), posixpath.join(folder, "src", name))
