"""Finds which removed suite each new one is, so that a suite that was renamed keeps its baseline."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from prompttest.repo.files import Files
from prompttest.repo.trees import Tree
from prompttest.suite.discovery import stem
from prompttest.suite.loader import Loaded
from prompttest.suite.types import Suite

# Of the words of two prompts together. Unrelated prompts have only everyday words in common.
MIN_SHARE_OF_WORDS = 1 / 3
# The length is limited for the languages that are written without spaces.
_WORD = re.compile(r"\w{1,8}")


@dataclass(frozen=True)
class Rename:
    old: Loaded
    # False where only the cases or the file's name are alike: it may as well be a new suite from one pattern.
    tests_the_same: bool


@dataclass(frozen=True)
class _Traits:
    name: str
    prompt_file: str = ""
    words: frozenset[str] = frozenset()
    cases: frozenset[str] = frozenset()


@dataclass(frozen=True, order=True)
class _Likeness:
    """The signs that two suites are the same one, strongest first."""

    tests_the_same: bool
    keeps_most_cases: bool
    share_of_words: float
    same_name: bool


def find_renames(new: Sequence[Suite], gone: Sequence[Loaded], base: Tree, head: Tree) -> dict[str, Rename]:
    """By the new suite's path. The most alike are paired first."""
    if not new or not gone:
        return {}
    before = [_traits(each.suite, base) if each.suite else _Traits(stem(each.path)) for each in gone]
    candidates = []
    for suite in new:
        now = _traits(suite, head)
        candidates += [(_likeness(was, now), old, suite) for was, old in zip(before, gone, strict=True)]
    candidates.sort(key=lambda candidate: candidate[0], reverse=True)

    renames: dict[str, Rename] = {}
    paired = set()
    for likeness, old, suite in candidates:
        is_alike = likeness.tests_the_same or likeness.keeps_most_cases or likeness.same_name
        if is_alike and suite.path not in renames and old.path not in paired:
            renames[suite.path] = Rename(old, likeness.tests_the_same)
            paired.add(old.path)
    return renames


def _traits(suite: Suite, tree: Tree) -> _Traits:
    prompt, application = suite.configuration.prompt, suite.configuration.application
    text = prompt.text
    if application and application.provider in ("python", "javascript"):
        # Its entry point may move together with the suite.
        text += Files(tree).text(application.name.rpartition(":")[0])
    words = set(_WORD.findall(text.lower()))
    cases = frozenset(case.content_id for case in suite.cases)
    tested = str(application) if application else prompt.reference
    return _Traits(stem(suite.path), tested, frozenset(words), cases)


def _likeness(was: _Traits, now: _Traits) -> _Likeness:
    share = len(was.words & now.words) / max(1, len(was.words | now.words))
    same_file = bool(was.prompt_file) and was.prompt_file == now.prompt_file
    keeps_most_cases = 2 * len(was.cases & now.cases) > len(was.cases)
    same_name = was.name == now.name
    only_grew = bool(was.words) and was.words <= now.words
    # Prompts that share their boilerplate are alike too, so that alone is not enough.
    is_edited_prompt = (share >= MIN_SHARE_OF_WORDS or only_grew) and (keeps_most_cases or same_name)
    return _Likeness(same_file or share == 1 or is_edited_prompt, keeps_most_cases, share, same_name)
