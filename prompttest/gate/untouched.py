"""Rules suites out without reading their cases, which is most of the time that a suite takes to load.

It may only ever say that a change does not touch a suite. In any doubt the suite is loaded in full.
"""

import posixpath
import re
from contextlib import suppress

from prompttest.core.errors import InputError
from prompttest.repo.edited_tree import EditedTree
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree
from prompttest.suite.loader import load_suite

# From the key `cases` to the next key of the suite.
_CASES = re.compile(r"^cases:[ ]*\n((?:[-# ].*\n?|\n)*)", re.MULTILINE)
# What may lead to a file that the cases do not name in plain letters: a file that names others, a link, a
# glob, an escape, or an anchor that the rest of the suite uses.
_LEADS_ELSEWHERE = ("file", "attach", "schema", "python", "javascript", "*", "\\", "&", "!!")
_STAND_IN = "cases: [{id: a, checks: valid_json}]\n"


def is_untouched(tree: Tree, path: str, changed: set[str]) -> bool:
    if path in changed:
        return False
    with suppress(InputError):
        files = Files(tree)
        text = files.text(path)
        cases = _CASES.search(text)
        if cases and not files.reads.touches(changed) and _names_no_file(cases[1], changed):
            rest = text[: cases.start()] + _STAND_IN + text[cases.end() :]
            loaded = load_suite(EditedTree(tree, path, rest.encode()), path, "")
            return loaded.suite is not None and not loaded.reads.touches(changed)
    return False


def _names_no_file(cases: str, changed: set[str]) -> bool:
    indent = re.search(r"^( *)- ", cases, re.MULTILINE)
    # An item that is no mapping is the name of a file of cases.
    if not indent or re.search(rf"^{indent[1]}-(?! +(\{{|\w+: |\w+:$))", cases, re.MULTILINE):
        return False
    if any(sign in cases for sign in _LEADS_ELSEWHERE):
        return False
    return not any(posixpath.basename(path) in cases for path in changed)
