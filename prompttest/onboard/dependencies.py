"""Writes `depends_on` for an application. It errs on the wide side: a file that it misses goes untested."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection

from prompttest.core.errors import InputError
from prompttest.onboard.new_suite import Notes
from prompttest.repo.files import Files, is_glob
from prompttest.repo.trees import Tree
from prompttest.suite.discovery import find_suites

_CODE = "py js mjs cjs jsx ts mts cts tsx go rb rs java kt cs php ex swift sh sql"
_TEXTS = "md mdx txt j2 jinja jinja2 njk hbs mustache tmpl prompt prompty json jsonl toml yaml yml csv xml"
_ENDINGS = frozenset(f".{ending}" for ending in f"{_CODE} {_TEXTS}".split())
_NOT_THE_APPLICATION = re.compile(r"\..*|node_modules|vendor|venv|dist|tests?|__tests__|e2e|examples?")
_ABOUT_THE_PROJECT = re.compile(
    r"\..*|(readme|changelog|contributing|license|security|code_of_conduct)\b.*|promptfooconfig.*",
    re.IGNORECASE,
)
# Suites and their cases are YAML. An edit of the tests must not count as one of the application.
_YAML = (".yaml", ".yml")
# More of the root's texts with one ending are listed as a glob.
MAX_NAMED = 3


def find_dependencies(
    tree: Tree, suite_folder: str, entry_files: Collection[str], test_files: Collection[str] = ()
) -> list[str]:
    """Lists the files of code and text, as paths and globs from the suite's folder.

    Tests, examples and hidden folders count only if they hold an entry file, or if one names them.
    """
    files = Files(tree)
    mentions = " ".join([*(f"/{path}" for path in entry_files), *map(files.text, entry_files)])
    tests = {*find_suites(tree), *test_files}
    by_pattern: dict[str, list[str]] = defaultdict(list)
    for path in tree.paths:
        top, slash, _ = path.partition("/")
        ending = posixpath.splitext(path)[1]
        if ending not in _ENDINGS or path in tests or _ABOUT_THE_PROJECT.fullmatch(posixpath.basename(path)):
            continue
        if slash and _NOT_THE_APPLICATION.fullmatch(top) and not _names_folder(mentions, top):
            continue
        if ending in _YAML and f"{suite_folder}/".startswith(f"{top}/" if slash else "/"):
            by_pattern[path].append(path)
        else:
            by_pattern[f"{top}/**/*{ending}" if slash else f"*{ending}"].append(path)

    patterns = []
    for pattern, paths in by_pattern.items():
        # New code must be watched too, but a glob of the root's texts takes in the README.
        is_code = posixpath.splitext(pattern)[1][1:] in _CODE.split()
        if (is_code or "/" in pattern or len(paths) > MAX_NAMED) and _is_readable(files, pattern):
            patterns.append(pattern)
        else:
            patterns += [path for path in paths if _is_readable(files, path)]
    patterns = _with_whole_folders(files, patterns, suite_folder)
    return [_from_folder(pattern, suite_folder) for pattern in sorted(patterns)]


def note_dependencies(origin: object, notes: Notes) -> None:
    remedy = "remove what your application does not read, so that fewer changes start a run"
    notes.add(origin, "depends_on lists all code and texts, except for tests and hidden folders", remedy)


def _names_folder(code: str, folder: str) -> bool:
    return bool(re.search(rf"""["'`/]{re.escape(folder)}["'`/]""", code))


def _with_whole_folders(files: Files, patterns: list[str], suite_folder: str) -> list[str]:
    """Writes `src/` for all patterns in a folder, unless it holds the suite or a file that is unreadable."""
    tops = {pattern.partition("/")[0] for pattern in patterns if "/" in pattern}
    tops.discard(suite_folder.partition("/")[0])
    whole = {top for top in tops if not is_glob(top) and _is_readable(files, f"{top}/**")}
    return [f"{top}/" for top in whole] + [each for each in patterns if each.partition("/")[0] not in whole]


def _is_readable(files: Files, pattern: str) -> bool:
    try:
        for path in files.glob(pattern):
            files.bytes(path)
    except InputError:
        return False
    return True


def _from_folder(pattern: str, folder: str) -> str:
    relative = posixpath.relpath(f"/{pattern}", f"/{folder}")
    return f"{relative}/" if pattern.endswith("/") else relative
