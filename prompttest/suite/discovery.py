"""Finds the suites in a tree."""

from collections import Counter
from collections.abc import Iterable

from prompttest.errors import input_error, suggest
from prompttest.suite.trees import Tree
from prompttest.suite.types import SUFFIXES


def stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".prompttest.")[0]


def find_suites(tree: Tree) -> dict[str, str]:
    """Each suite's name, by its path. Suites that share a stem are named with their folders."""
    paths = [path for path in tree.paths if path.endswith(SUFFIXES) and tree.kind(path)]
    uses = Counter(map(stem, paths))
    return {
        path: stem(path) if uses[stem(path)] == 1 else path.rpartition(".prompttest.")[0] for path in paths
    }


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
