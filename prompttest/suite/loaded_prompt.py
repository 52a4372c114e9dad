"""`prompttest.load`: gives an application the configuration that the gate tested."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from prompttest.core.errors import InputError
from prompttest.core.messages import Message
from prompttest.repo.trees import DiskTree
from prompttest.suite.discovery import SUFFIXES, choose, find_suites, stem
from prompttest.suite.loader import load_suite
from prompttest.suite.types import Suite


@dataclass(frozen=True)
class LoadedPrompt:
    name: str
    # The configuration's content hash, as in the gate's reports and tags. Log it with every answer.
    id: str
    version: str | None
    provider: str
    model: str
    params: dict[str, Any]
    _suite: Suite = field(repr=False, compare=False)

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The suite's `tools`, each with its `name`, `description` and `parameters`."""
        from prompttest.models.providers.dialect import describe_tool

        tools = self._suite.configuration.prompt.tools
        return copy.deepcopy([describe_tool(tool, "parameters") for tool in tools])

    def messages(
        self, input: str | Sequence[Message] | None = None, vars: Mapping[str, Any] | None = None, **more: Any
    ) -> list[Message]:
        """Gives the messages that the gate sends for a case with this input and these variables.

        The suite's `vars` are the defaults. Raises InputError for a missing variable.
        """
        variables = {**self._suite.variables, **(vars or {}), **more}
        turns: Sequence[Message] = ()
        if isinstance(input, str):
            variables["input"], turns = input, [{"role": "user", "content": input}]
        elif input is not None:
            turns = input
        return self._suite.configuration.prompt.render(tuple(turns), variables)


def _repository_around(folder: Path) -> Path:
    for each in (folder, *folder.parents):
        if (each / ".git").exists():
            return each
    return folder


def load(name: str, root: str | PathLike[str] | None = None) -> LoadedPrompt:
    """Reads a suite by its name or its path from `root`. Needs no git, and does not read the cases.

    `root` defaults to the repository around the working directory or, outside one, to that directory.
    Raises InputError.
    """
    tree = DiskTree(Path(root or _repository_around(Path.cwd())))
    path = name if name.endswith(SUFFIXES) else choose(find_suites(tree), [name])[0]
    loaded = load_suite(tree, path, stem(path), with_cases=False, trusted=True)
    if loaded.problems or not loaded.suite:
        raise InputError(loaded.problems)
    suite = loaded.suite
    model = suite.configuration.model
    params = copy.deepcopy(model.params)
    return LoadedPrompt(
        suite.name, suite.configuration.id, suite.version, model.provider, model.name, params, suite
    )
