"""Rules suites out without reading their tests, which is most of the time that a suite takes to load.

It searches the tests' text for any sign of a file, and loads only the rest of the suite. It may only ever
say that a change does not touch a suite. In any doubt the suite is loaded in full.
"""

import posixpath
import re
from contextlib import suppress

from prompttest.core.errors import InputError
from prompttest.core.nodes import as_fields, as_list
from prompttest.repo.edited_tree import EditedTree
from prompttest.repo.files import Files, relative_to
from prompttest.repo.trees import Tree
from prompttest.suite.cases.entry import read_entry
from prompttest.suite.documents import parse_yaml
from prompttest.suite.loader import TEST_KEYS, load_suite

# From a key that holds tests to the next key of the suite.
_TESTS = re.compile(rf"^({'|'.join(TEST_KEYS)}):((?: .*)?$\n?(?:[-# ].*\n?|\n)*)", re.MULTILINE)
# The keys that name a file, and `file://`. That file may be a link, or name other files.
# Searching for several patterns that each start with fixed text is much faster than for one that joins them.
_NAMES_A_FILE = [
    re.compile(rf"{key}[\s\"']*[:#]") for key in ("file", "attach", "schema", "python", "javascript")
]
_ATTACH_COLUMN = re.compile(r"attach(?! ?[a-z])")
# YAML and JSON can spell those keys without their letters: by an escaped letter or line break.
_ESCAPE = re.compile(r"\\(?:x[2-7]|u00[2-7]|U000000|\n)")
# An anchor, but not Q&A. It can bring text from the rest of the suite into the tests.
_ANCHOR = re.compile(r"&(?<!\w&)\S")
# A longer list has cases of its own, and parsing it twice would cost more than it saves.
MAX_ENTRIES_CHARACTERS = 2_000


def is_untouched(tree: Tree, path: str, changed: set[str]) -> bool:
    if path in changed:
        return False
    with suppress(InputError):
        return _reads_none(tree, path, changed)
    return False


def _reads_none(tree: Tree, path: str, changed: set[str]) -> bool:
    files = Files(tree)
    text = files.text(path)
    if _ESCAPE.search(text) or _ANCHOR.search(text):
        return False
    # Splitting gives other text, a key and its tests in turn.
    parts = _TESTS.split(text)
    for key, written in zip(parts[1::3], parts[2::3], strict=True):
        if key == "cases" and (_may_name_a_file(written, changed) or not _lists_only_mappings(written)):
            if not _lists_only_plain_datasets(written, files, path, changed):
                return False
        elif _may_name_a_file(written, changed):
            return False
    if files.reads.touches(changed):
        return False

    without_tests = EditedTree(tree, path, "".join(parts[::3]).encode())
    loaded = load_suite(without_tests, path, "", with_cases=False)
    if not loaded.suite or loaded.problems or loaded.reads.touches(changed):
        return False
    # Tests in a layout that the pattern does not know are still there, and have not been searched.
    return loaded.suite.lines.keys().isdisjoint(TEST_KEYS)


def _may_name_a_file(text: str, changed: set[str]) -> bool:
    if any(sign.search(text) for sign in _NAMES_A_FILE):
        return True
    return any(posixpath.basename(path) in text for path in changed)


def _lists_only_mappings(cases: str) -> bool:
    """Any other item is the name of a file of cases."""
    first_item = re.match(r"(?: *(?:#.*)?\n)+( *)- ", cases)
    return bool(first_item and not re.search(rf"\n{first_item[1]}-(?! +(\{{|\w+:\s))", cases))


def _lists_only_plain_datasets(cases: str, files: Files, suite_path: str, changed: set[str]) -> bool:
    """Whether each item names files of cases that name no other file. It reads them through `files`."""
    if len(cases) > MAX_ENTRIES_CHARACTERS or _ATTACH_COLUMN.search(cases.lower()):
        return False
    fields = as_fields(parse_yaml(f"cases:{cases}", suite_path), "a suite")
    for item in as_list(fields["cases"]):
        entry = read_entry(item)
        if entry is None:
            return False
        for path in files.glob(relative_to(suite_path, entry.file)):
            dataset = files.text(path)
            if _ESCAPE.search(dataset) or _may_name_a_file(dataset, changed):
                return False
            if _ATTACH_COLUMN.search(dataset.lower()):
                return False
    return True
