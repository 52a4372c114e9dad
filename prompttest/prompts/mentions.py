"""Finds the code that uses a prompt's constant, in its own file and in those that import it."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from prompttest.core.errors import InputError
from prompttest.prompts.formats.constants import (
    Constant,
    Import,
    Mention,
    Spelling,
    Statement,
    find_module,
    is_python,
)
from prompttest.repo.files import Files

# Stands for the constant in a mention's code, so that renaming it everywhere changes nothing.
_NAME = "<constant>"
# The code of a file that imports the constant and has no use for it but to pass it on.
_PASSED_ON = "import"
# As Python's code and JavaScript's are given. The latter has no parentheses.
_CALLS_A_MODEL = re.compile(r"(?<!\bdict)\(.*\bmodel=|= .*\w \{ .*\bmodel :")
_IMPORTS_ALL = re.compile(r"(import|export) \*")


def changed_mentions(
    base: Files,
    head: Files,
    paths: Sequence[str],
    old: Constant,
    new: Constant,
    tested: Collection[tuple[str, str]],
) -> tuple[list[Mention], list[Mention]]:
    """Gives the mentions in these files that came, and those that went. One that only moved is neither.

    `old` is the constant at the base commit. The definitions of the `tested` constants are left out.
    """
    before, after = _mentions_in(base, paths, old, tested), _mentions_in(head, paths, new, tested)
    old_code, new_code = (Counter(mention.code for mention in each) for each in (before, after))
    came = [each for each in after if each.code != _PASSED_ON and new_code[each.code] > old_code[each.code]]
    went = [each for each in before if each.code != _PASSED_ON and old_code[each.code] > new_code[each.code]]
    for mention in before:
        # A file that passed the constant on now takes that name from somewhere else.
        if mention.code == _PASSED_ON and head.exists(mention.path) and mention.path != new.path:
            source = head.text(mention.path)
            has_name = re.search(rf"\b{re.escape(_first_name(old))}\b", source) or _IMPORTS_ALL.search(source)
            if has_name and not _mentions_in(head, [mention.path], new, ()):
                went.append(mention)
    return came, went


def _mentions_in(
    files: Files, paths: Sequence[str], constant: Constant, tested: Collection[tuple[str, str]]
) -> list[Mention]:
    found: list[Mention] = []
    for path in paths:
        names = [name for tested_path, name in tested if tested_path == path]
        # Code that cannot be parsed does not run either.
        with suppress(InputError, LookupError, RecursionError):
            if is_python(path) == is_python(constant.path) and files.exists(path):
                mentions = _mentions(files, path, constant)
                found += (each for each in mentions if not any(_overlap(each.owner, name) for name in names))
    return found


def _overlap(name: str, other: str) -> bool:
    """Tells whether two dotted names are the same, or one is a part of the other."""
    return f"{name}.".startswith(f"{other}.") or f"{other}.".startswith(f"{name}.")


def _first_name(constant: Constant) -> str:
    return re.split(r"[.\[]", constant.name)[0]


def _mentions(files: Files, path: str, constant: Constant) -> Iterator[Mention]:
    source = files.text(path)
    first, *keys = re.findall(r"[^.\[\]]+", constant.name)
    # Parsing is slow, and most files do not have the words.
    words = [_module_name(constant.path) if first == "default" else first, *keys[:1]]
    if not any(word in source for word in words) and not _IMPORTS_ALL.search(source):
        return
    imports = [each for each in _imports(files, path) if _leads_to(files, path, each, constant, {path})]
    if path != constant.path and not imports:
        return
    is_member = bool(keys and re.search(rf"\bclass\s+{re.escape(first)}\b", files.text(constant.path)))
    if is_member:
        # A member is reached through `self` or any instance.
        spelling = Spelling({keys[0]}, None, next(iter(keys[1:]), None))
    else:
        aliases = [each.local_name for each in imports if each.name == first]
        modules = {each.local_name.partition(".")[0] for each in imports}
        spelling = Spelling({first, *aliases}, modules, next(iter(keys), None))
    if is_python(path):
        from prompttest.prompts.formats.python_outline import statements_in
    else:
        from prompttest.prompts.formats.javascript_outline import statements_in
    mentions = _uses(list(statements_in(source, path, spelling)), spelling)
    pattern = re.compile(rf"(?<![\w$])({'|'.join(map(re.escape, spelling.names))})(?![\w$])")
    for mention in mentions:
        # Another class in its file may have a member of the same name.
        if not (is_member and path == constant.path and mention.owner.endswith(f".{keys[0]}")):
            yield mention._replace(code=pattern.sub(_NAME, mention.code))
    if not mentions and any(each.name in (first, "*") for each in imports):
        yield Mention(path, "", _PASSED_ON, source.count("\n", 0, max(source.find(first), 0)) + 1)


def _uses(statements: Sequence[Statement], spelling: Spelling) -> list[Mention]:
    """Gives the statements that name the constant, or a variable that is made from it."""
    uses = {each.mention for each in statements if each.names_constant}
    waiting = [each for each in statements if each.names_constant]
    followed = set()
    while waiting:
        statement = waiting.pop()
        # What such a call gives is the model's answer, and no longer the prompt.
        if _CALLS_A_MODEL.search(statement.mention.code):
            continue
        for name, lines in statement.assigned.items():
            if name in spelling.names or (name, lines) in followed:
                continue
            followed.add((name, lines))
            found = [each for each in statements if name in each.variables and each.mention.line in lines]
            uses.update(each.mention for each in found)
            waiting += found
    return [each.mention for each in statements if each.mention in uses]


def _module_name(path: str) -> str:
    stem = posixpath.splitext(path)[0].removesuffix("/__init__").removesuffix("/index")
    return posixpath.basename(stem)


def _imports(files: Files, path: str) -> list[Import]:
    if is_python(path):
        from prompttest.prompts.formats.python_outline import imports_in
    else:
        from prompttest.prompts.formats.javascript_outline import imports_in
    return list(imports_in(files.text(path), path))


def imported_files(files: Files, entry: str) -> set[str]:
    """Gives a file of code, and the repository's files that it imports, directly or through others."""
    found, waiting = {entry}, [entry]
    while waiting:
        importer = waiting.pop()
        with suppress(InputError, LookupError):
            paths = {find_module(files, importer, each.module) for each in _imports(files, importer)}
            new_paths = set(filter(None, paths)) - found
            found |= new_paths
            waiting += new_paths
    return found


def _leads_to(files: Files, importer: str, imported: Import, constant: Constant, seen: set[str]) -> bool:
    """Tells whether an import can give the constant, directly or through files that pass it on."""
    name = _first_name(constant)
    if imported.name not in (name, "", "*", "default"):
        return False
    path = find_module(files, importer, imported.module)
    if path is None:
        # An alias or a workspace's package may lead anywhere, so the names have to decide.
        words = re.split(r"[./]", re.sub(r"\.[cm]?[jt]sx?$", "", imported.module))
        is_named = imported.name == name != "default" or words[-1] == _module_name(constant.path)
        return is_named and not imported.module.startswith(".")
    if path == constant.path:
        return True
    if path in seen or not any(word in files.text(path) for word in (name, _module_name(constant.path))):
        return False
    seen.add(path)
    return any(_leads_to(files, path, each, constant, seen) for each in _imports(files, path))
