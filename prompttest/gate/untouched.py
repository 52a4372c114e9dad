"""Rules suites out without reading their tests, which is most of the time that a suite takes to load.

It may only ever say that a change does not touch a suite. In any doubt the suite is loaded in full.
"""

import posixpath
import re
from contextlib import suppress

from prompttest.core.errors import InputError
from prompttest.repo.edited_tree import EditedTree
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree
from prompttest.suite.loader import TEST_KEYS, load_suite

# From a key that holds tests to the next key of the suite.
_TESTS = re.compile(rf"^({'|'.join(TEST_KEYS)}):[ ]*\n((?:[-# ].*\n?|\n)*)", re.MULTILINE)
# The keys that name a file, and `file://`. That file may be a link, or name other files.
# Searching for several patterns that each start with fixed text is much faster than for one that joins them.
_NAMES_A_FILE = [
    re.compile(rf"{key}[\s\"']*[:#]") for key in ("file", "attach", "schema", "python", "javascript")
]
# YAML that can spell those without their letters.
_HIDES_TEXT = [
    re.compile(r"&(?<!\w&)\S"),  # An anchor, but not Q&A.
    re.compile("!!"),  # A tag.
    re.compile(r"\\(?:x[2-7]|u00[2-7]|U000000|\n)"),  # An escaped letter or line break.
]


def is_untouched(tree: Tree, path: str, changed: set[str]) -> bool:
    if path in changed:
        return False
    with suppress(InputError):
        return _reads_none(tree, path, changed)
    return False


def _reads_none(tree: Tree, path: str, changed: set[str]) -> bool:
    files = Files(tree)
    text = files.text(path)
    tests = _TESTS.findall(text)
    if not tests or files.reads.touches(changed) or any(sign.search(text) for sign in _HIDES_TEXT):
        return False
    if any(_may_name_a_file(key, written, changed) for key, written in tests):
        return False
    without_tests = EditedTree(tree, path, _TESTS.sub("", text).encode())
    loaded = load_suite(without_tests, path, "", with_cases=False)
    if not loaded.suite or loaded.problems or loaded.reads.touches(changed):
        return False
    # Tests in a layout that the pattern does not know are still there, and have not been searched.
    return loaded.suite.lines.keys().isdisjoint(TEST_KEYS)


def _may_name_a_file(key: str, written: str, changed: set[str]) -> bool:
    if key == "cases" and not _lists_only_mappings(written):
        return True
    if any(sign.search(written) for sign in _NAMES_A_FILE):
        return True
    return any(posixpath.basename(path) in written for path in changed)


def _lists_only_mappings(cases: str) -> bool:
    """Any other item is the name of a file of cases."""
    first_item = re.match(r"(?: *(?:#.*)?\n)*( *)- ", cases)
    return bool(first_item and not re.search(rf"\n{first_item[1]}-(?! +(\{{|\w+:\s))", f"\n{cases}"))
