"""Finds the suites in a tree."""

import re
from collections import Counter
from collections.abc import Iterable

from prompttest.core.errors import InputError, input_error, suggest
from prompttest.repo.trees import Tree

SUFFIXES = (".prompttest.yaml", ".prompttest.yml")
_SUFFIX = re.compile(r"\.prompttest\.ya?ml$", re.IGNORECASE)
_NEAR_MISS = re.compile(r"prompt[-_]?tests?\.ya?ml$|\.prompttest\.(json|ya?ml\.txt)$", re.IGNORECASE)


def is_suite(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def without_suffix(path: str) -> str:
    return _SUFFIX.sub("", path)


def stem(path: str) -> str:
    return without_suffix(path).rpartition("/")[2]


def find_suites(tree: Tree) -> dict[str, str]:
    """Each suite's name, by its path. Suites that share a stem are named with their folders."""
    paths = [path for path in _mentioning_prompt(tree) if is_suite(path) and tree.kind(path)]
    uses = Counter(map(stem, paths))
    return {path: stem(path) if uses[stem(path)] == 1 else without_suffix(path) for path in paths}


def misnamed_suites(tree: Tree) -> list[str]:
    """Files whose name is almost a suite's. Our own workflow is called prompttest.yml."""
    mentions = _mentioning_prompt(tree)
    return [path for path in mentions if _NEAR_MISS.search(path) and not is_suite(path) and path[0] != "."]


def _mentioning_prompt(tree: Tree) -> list[str]:
    """A quick first cut of a large repository's paths."""
    return [path for path in tree.paths if "prompt" in path.lower()]


def no_suites(tree: Tree) -> InputError:
    remedy = "create one with prompttest init"
    if misnamed := misnamed_suites(tree):
        remedy = f"if {misnamed[0]} is one, rename it to NAME.prompttest.yaml"
    return input_error("this repository has no *.prompttest.yaml file", remedy)


def choose(suites: dict[str, str], wanted: Iterable[str]) -> list[str]:
    """The paths of the suites that are asked for by name or by path."""
    chosen = []
    for word in wanted:
        found = [path for path, name in suites.items() if word in (path, name)]
        if not found:
            namesakes = " or ".join(name for path, name in suites.items() if stem(path) == word)
            known = suggest(word, suites.values()) if suites else "create one with prompttest init"
            raise input_error(f'no suite is named "{word}"', f"use {namesakes}" if namesakes else known)
        chosen += found
    return list(dict.fromkeys(chosen))
