"""The user's code: copies, workers and the recorder."""

from collections.abc import Mapping
from typing import Any

from prompttest.apps.code_files import CodeFiles
from prompttest.apps.installed import runnable_directory
from prompttest.apps.user_code import UserCode as _Checks
from prompttest.core.secrets import Secrets
from prompttest.core.transcript import Transcript
from prompttest.models.calls import Side
from prompttest.models.client import Client
from prompttest.models.settings import Settings
from prompttest.repo.git import Repository
from prompttest.repo.trees import Tree
from prompttest.suite.application import Application, ApplicationRequest
from prompttest.suite.types import Case


class UserCode:
    """All of the user's code that one session runs."""

    def __init__(
        self,
        repository: Repository,
        trees: Mapping[Side, Tree],
        settings: Settings,
        secrets: Secrets,
        client: Client,
        in_place: bool,
    ) -> None:
        checkout = repository.root.resolve()

        def checks_of(tree: Tree) -> _Checks:
            def files() -> CodeFiles:
                return CodeFiles(runnable_directory(tree, checkout, []), checkout)

            return _Checks(files, checkout, settings, secrets)

        self._checks = {side: checks_of(tree) for side, tree in trees.items()}

    def require_permission(self, code: str) -> None:
        """Raises InputError where code may not run."""
        self._checks["candidate"].require_permission(code)

    def prepare(self, application: Application, side: Side) -> None:
        """Announces a version that will run, the candidate first. Raises InputError, and runs nothing."""
        self.require_permission(application.name)

    async def run(
        self, case: Case, request: ApplicationRequest, side: Side, repeat_id: str, read_cache: bool
    ) -> list[Transcript]:
        """Does one run with all its turns, and gives a transcript for each. Raises MissingAnswerError."""
        raise NotImplementedError

    def call_check(self, function: str, *arguments: Any, side: Side = "candidate") -> tuple[Any, float]:
        """Calls a check's `path:name` in one version's files. It blocks, so call it off the event loop."""
        return self._checks[side].call("", function, *arguments)

    async def close(self) -> None:
        for checks in self._checks.values():
            checks.close()
