"""What a run holds open: the client, the user's processes, and a thread for each suite."""

import threading
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from types import TracebackType
from typing import Self, TypeVar

from prompttest.core.deadlines import Watchdog
from prompttest.core.secrets import Secrets, keys_in_environment, keys_in_headers
from prompttest.errors import Problems, input_error
from prompttest.gate.progress import Progress
from prompttest.gate.runner import Runner
from prompttest.gate.workspace import Workspace
from prompttest.models.client import Client
from prompttest.models.cost import has_price_list
from prompttest.models.settings import Settings
from prompttest.models.user_code import UserCode
from prompttest.suite.types import Suite

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 32
# Long enough for the first calls to be on their way.
WARM_UP_DELAY_SECONDS = 0.15


class Session:
    def __init__(self, workspace: Workspace, settings: Settings, progress: Progress | None = None) -> None:
        self.settings, self._progress = settings, progress or Progress()
        trees = {"baseline": workspace.base_tree, "candidate": workspace.head_tree}
        secrets = Secrets([*keys_in_environment(settings.env), *keys_in_headers(settings.headers)])
        self._watchdog = Watchdog()
        self._code = {
            side: UserCode(tree.directory, workspace.repository.root, settings, secrets, self._watchdog)
            for side, tree in trees.items()
            if tree
        }
        self.client = Client(settings, self._code, secrets, self._watchdog)
        self._warm_up: threading.Timer | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.client.close()
        for code in self._code.values():
            code.close()
        self._watchdog.close()
        self.end_warm_up()

    def end_warm_up(self) -> None:
        """No import may be under way when Python shuts down, or when another thread starts the same."""
        if self._warm_up:
            self._warm_up.cancel()
            self._warm_up.join()

    def prepare(self, suites: Iterable[Suite], calls: int) -> None:
        """Raises InputError for all that would stop these suites later: it is the last step before paying."""
        problems, late_imports = Problems(), {"scipy.special": None}
        if calls > self.settings.max_calls:
            message = f"the run needs {calls:,} calls, and the limit is {self.settings.max_calls:,}"
            problems.add(input_error(message, "raise max-calls, or lower the suite's runs"))
        for suite in suites:
            for model in (suite.configuration.model, suite.judge if suite.uses_judge else None):
                if model:
                    with problems.collect():
                        self.client.prepare(model, "candidate")
                    if has_price_list(model):
                        late_imports["genai_prices"] = None
            for function in {
                f for case in suite.cases for check in case.checks for f in check.test.functions
            }:
                with problems.collect():
                    self._code["candidate"].require_permission(function)
        problems.raise_any()
        # These take half a second, which is better spent while the model is thinking.
        self._warm_up = threading.Timer(WARM_UP_DELAY_SECONDS, lambda: [*map(import_module, late_imports)])
        self._warm_up.start()

    def runner(self, suite: Suite) -> Runner:
        return Runner(self.client, suite.judge, self._code["candidate"].call, self._progress)


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Daemon threads, so that Ctrl-C does not wait for them."""
    if len(items) <= 1:
        return [work(item) for item in items]
    from multiprocessing.pool import ThreadPool

    with ThreadPool(min(len(items), MOST_THREADS)) as pool:
        return pool.map(work, items, chunksize=1)
