"""What a run holds open: the client, the user's processes, and the tasks that do the runs."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from prompttest.apps import UserCode
from prompttest.core.answer import Tokens
from prompttest.core.errors import Problems, input_error
from prompttest.core.machine import require_address_space
from prompttest.core.secrets import Secrets, keys_in_environment, keys_in_headers
from prompttest.gate.comparison import Comparison
from prompttest.gate.one_run import CaseRunner
from prompttest.gate.progress import Progress
from prompttest.gate.runner import Runner
from prompttest.gate.team_tests import TeamTestRunner
from prompttest.gate.workspace import Workspace
from prompttest.models.calls import Side
from prompttest.models.client import Client
from prompttest.models.cost import price
from prompttest.models.settings import Settings
from prompttest.models.types import Model
from prompttest.repo.trees import Tree
from prompttest.suite.application import Application
from prompttest.suite.types import Suite

# Long enough for the first calls to be on their way.
WARM_UP_DELAY_SECONDS = 0.15


class Session:
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        progress: Progress,
        group: asyncio.TaskGroup,
        in_place: bool,
    ) -> None:
        self.workspace, self.settings = workspace, settings
        self._progress, self._group = progress, group
        self._tasks: set[asyncio.Task[None]] = set()
        # By the path of their suite.
        self._team_tests: dict[str, TeamTestRunner] = {}
        self._secrets = Secrets([*keys_in_environment(settings.env), *keys_in_headers(settings.headers)])
        self.client = Client(settings, self._secrets)
        trees: dict[Side, Tree] = {"candidate": workspace.head_tree}
        if workspace.base_tree:
            trees["baseline"] = workspace.base_tree
        self.code = UserCode(workspace.repository, trees, settings, self._secrets, self.client, in_place)

    def prepare(self, suites: Iterable[Suite], calls: int) -> None:
        """Raises InputError for all that would stop these suites later: it is the last step before paying."""
        problems = Problems()
        if calls > self.settings.max_calls:
            message = f"the run needs {calls:,} calls, and the limit is {self.settings.max_calls:,}"
            problems.add(input_error(message, "raise max-calls, or lower the suite's runs"))
        models = []
        for suite in suites:
            self._secrets.spare(suite.texts())
            for model in suite.models:
                with problems.collect():
                    self.connect(model, "candidate")
                if isinstance(model, Model):
                    models.append(model)
            for function in suite.check_functions:
                with problems.collect():
                    self.code.require_permission(function)
        problems.raise_any()
        self._start_task(_warm_up(models))

    def connect(self, model: Model | Application, side: Side) -> None:
        """Raises InputError if the model has no address or key, or the application may not run."""
        if isinstance(model, Application):
            self.code.prepare(model, side)
        else:
            self.client.prepare(model)

    async def with_cases(self, comparison: Comparison) -> Comparison:
        """A team's own tests are known only once they have run. Any other comparison stays as it is."""
        if not comparison.suite.has_team_tests:
            return comparison
        tests = TeamTestRunner(self.code, self._secrets, self.settings.concurrency)
        self._team_tests[comparison.suite.path] = tests
        return await tests.find_cases(comparison)

    def runner(self, suite: Suite) -> Runner:
        cases = self._team_tests.get(suite.path) or CaseRunner(
            self.client, self.code, suite.judge, self._secrets
        )
        return Runner(cases, self._start_task, self.settings.concurrency, self._progress)

    def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _start_task(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


@asynccontextmanager
async def open_session(
    workspace: Workspace, settings: Settings, progress: Progress | None = None, in_place: bool = False
) -> AsyncIterator[Session]:
    """An exception in any of its tasks ends the session. `in_place` runs the user's code without a copy."""
    require_address_space()
    group = asyncio.TaskGroup()
    session = Session(workspace, settings, progress or Progress(), group, in_place)
    try:
        async with group:
            yield session
            session.cancel_tasks()
    except BaseExceptionGroup as errors:
        # The first is the cause, and callers tell errors apart by their type.
        raise errors.exceptions[0] from None
    finally:
        await session.code.close()
        await session.client.close()


async def _warm_up(models: list[Model]) -> None:
    """Loads the prices and numpy while the model thinks. On the event loop, it would delay answers."""

    def load() -> None:
        # Whatever fails here fails again where it is needed, and is reported there.
        with suppress(Exception):
            for model in models:
                price(model.provider, model.name, Tokens())
            import numpy  # noqa: F401

    await asyncio.sleep(WARM_UP_DELAY_SECONDS)
    await asyncio.to_thread(load)
