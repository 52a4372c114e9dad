"""The user's own application: what a suite says of it, which files are part of it, and what it is sent."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from prompttest.core import placeholders
from prompttest.core.errors import input_error
from prompttest.core.media import MediaStore
from prompttest.core.messages import Message, media_in
from prompttest.core.serialize import digest
from prompttest.core.tools import Tool
from prompttest.core.transcript import User
from prompttest.models.providers.dialect import Json, describe_tool, split_system
from prompttest.models.types import Model
from prompttest.repo.files import relative_to
from prompttest.repo.trees import Tree

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Regular expressions, each with its replacement, for the texts that an application sends to its model.
Rewrite = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class TeamTests:
    """What a suite's `tests` say beside their command."""

    # The tests and their data, as patterns in a `.gitignore` at the repository's root.
    files: tuple[str, ...]
    # Patterns for the ids of tests.
    critical: tuple[str, ...] = ()


@dataclass(frozen=True)
class Application:
    # "python", "javascript", "command", "endpoint", or "tests" for a team's own.
    provider: str
    # A function's `path:name` from the repository's root, a line for the shell, or an endpoint's name.
    name: str
    params: dict[str, Any] = field(default_factory=dict)
    # Sent to an endpoint.
    headers: dict[str, str] = field(default_factory=dict)
    # Whether its calls to a model pass the recorder.
    record: bool = True
    # The suite's folder, from the repository's root. A command and `setup` start there.
    folder: str = ""
    # A line for the shell that prepares each copy.
    setup: str | None = None
    # Patterns as in a `.gitignore` at the repository's root.
    ignore: tuple[str, ...] = ()
    # For an endpoint: a hash of each file that `depends_on` names, by its path.
    depends_on: Mapping[str, str] = field(default_factory=dict)
    tests: TeamTests | None = None
    # The version of the repository that it belongs to.
    tree: Tree | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def is_endpoint(self) -> bool:
        return self.provider == "endpoint"

    @cached_property
    def id(self) -> str:
        """A hash of its settings, without its code."""
        return Model(self.provider, self.name, self.params, headers=self.headers).id

    @cached_property
    def code(self) -> str:
        """A hash of all that is watched."""
        if self.is_endpoint or self.tree is None:
            return digest(None, sorted(self.depends_on.items()))
        files = [(path, content) for path, content in self.tree.content_ids.items() if self.watches(path)]
        return digest(self.folder, self.setup, sorted(files))

    def watches(self, path: str) -> bool:
        """Whether a change of this file runs the suite. A copy holds no other files."""
        if self.is_endpoint:
            return path in self.depends_on
        return not self.ignore or not _matcher(self.ignore).match_file(path)

    def is_test_file(self, path: str) -> bool:
        return self.tests is not None and _matcher(self.tests.files).match_file(path)


@cache
def _matcher(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def pattern_from_root(suite_path: str, written: str) -> str:
    """Rewrites a pattern that runs from the suite's folder. Raises InputError if it leaves the repository."""
    negation = "!" if written.startswith("!") else ""
    pattern = written.removeprefix("!")
    ending = "/" if pattern.endswith("/") else ""
    # As in git, a pattern with no slash before its end matches at any depth.
    if "/" not in pattern.rstrip("/") and pattern.strip("./"):
        pattern = f"**/{pattern}"
    path = relative_to(suite_path, pattern.lstrip("/"))
    if path == posixpath.curdir:
        return f"{negation}/*"
    return f"{negation}/{path}{ending}"


@dataclass(frozen=True)
class ApplicationRequest:
    model: Application
    messages: list[Message]
    variables: Mapping[str, Any]
    tools: tuple[Tool, ...] = ()
    # Holds the content of the messages' media.
    media_store: MediaStore = field(default_factory=MediaStore, compare=False, repr=False)
    # Gives the later turns of one run.
    user: User | None = field(default=None, compare=False, repr=False)
    # With it, blame undoes an edit and coverage drops an instruction. The recorder applies it.
    rewrite: Rewrite = ()
    # Whether a check looks at how long the answer takes.
    is_timed: bool = field(default=False, compare=False)

    @cached_property
    def key(self) -> str:
        """A hash of what is asked, and of whom."""
        tools = [tool.identity() for tool in self.tools]
        return digest(self.model.id, self.model.code, self.messages, self.variables, tools, *self.rewrite)

    def as_json(self) -> Json:
        """What the application is handed. Raises InputError if an endpoint's `body` lacks a value."""
        if self.model.is_endpoint and "body" in self.model.params:
            return self._as_own_body()
        body: Json = {"messages": self.messages, "vars": self.variables, "params": self.model.params}
        if self.tools:
            body["tools"] = [describe_tool(tool, "parameters") for tool in self.tools]
        files = media_in(self.messages)
        if files:
            body["media"] = {media["sha256"]: self.media_store.as_base64(media) for media in files}
        return body

    def _as_own_body(self) -> Json:
        system, turns = split_system(self.messages)
        asked = [turn["content"] for turn in turns if turn["role"] == "user"]
        values = {"system": "\n\n".join(system), "messages": self.messages, **self.variables}
        if asked:
            values["input"] = asked[-1]
        body: Json = _filled(self.model.params["body"], values)
        return body


def check_endpoint_params(params: Mapping[str, Any]) -> None:
    """Raises InputError for an endpoint's `body` or `answer` that cannot work."""
    if "body" in params:
        if not isinstance(params["body"], dict):
            raise input_error("params.body must be a mapping", 'write it as in {question: "{input}"}')
        if not any(map(placeholders.names_in, _texts_in(params["body"]))):
            raise input_error("params.body sends every case the same", 'place "{input}" in it, in quotes')
        if any("{{" in text for text in _texts_in(params["body"])):
            raise input_error("params.body is not a template", "write {name}, with single braces")
        for name in sorted(params.keys() - {"body", "answer"}):
            raise input_error(f"params.{name} is not sent beside params.body", "move it into the body")
    if "answer" in params:
        import jmespath

        try:
            jmespath.compile(str(params["answer"]))
        except ValueError:
            remedy = "write it as in choices[0].message.content"
            raise input_error("params.answer is not a JMESPath", remedy) from None


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _filled(value: Any, values: Mapping[str, Any]) -> Any:
    """Fills in each text at any depth. One that is only a placeholder becomes the value, with its type."""
    if isinstance(value, dict):
        return {key: _filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    if not isinstance(value, str):
        return value
    if value == f"{{{value[1:-1]}}}" and value[1:-1] in placeholders.names_in(value):
        return placeholders.look_up(value[1:-1], values)
    return placeholders.fill(value, values)
