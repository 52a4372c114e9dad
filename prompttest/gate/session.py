"""What a run holds open: the event loop, the client, and the user's processes."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from types import TracebackType
from typing import Self, TypeVar

from prompttest.core.answer import Tokens
from prompttest.core.deadlines import Watchdog
from prompttest.core.errors import Problems, input_error
from prompttest.core.machine import require_address_space
from prompttest.core.secrets import Secrets, keys_in_environment, keys_in_headers
from prompttest.gate.progress import Progress
from prompttest.gate.runner import Runner
from prompttest.gate.workspace import Workspace
from prompttest.models.calls import Side
from prompttest.models.code_files import CodeFiles
from prompttest.models.cost import price
from prompttest.models.settings import Settings
from prompttest.models.types import Model
from prompttest.models.user_code import UserCode
from prompttest.repo.installed import env_files, is_shared, runnable_directory
from prompttest.repo.trees import Tree
from prompttest.suite.types import Suite

T = TypeVar("T")
R = TypeVar("R")
MAX_THREADS = 32
# Long enough for the first calls to be on their way.
WARM_UP_DELAY_SECONDS = 0.15


class Session:
    def __init__(self, workspace: Workspace, settings: Settings, progress: Progress | None = None) -> None:
        require_address_space(threads=settings.concurrency)
        # Imported late: they load asyncio, which a command that makes no call can do without.
        from prompttest.core.event_loop import EventLoop
        from prompttest.models.client import Client
        from prompttest.targets import Targets
        from prompttest.targets.target import Resources

        self.settings, self._progress = settings, progress or Progress()
        self._secrets = Secrets([*keys_in_environment(settings.env), *keys_in_headers(settings.headers)])
        self._warm_up: threading.Timer | None = None
        self._code: dict[Side, UserCode] = {}
        self.workspace = workspace
        trees: dict[Side, Tree] = {"candidate": workspace.head_tree}
        if workspace.base_tree:
            trees["baseline"] = workspace.base_tree
        with ExitStack() as opened:
            opened.callback(self.end_warm_up)
            watchdog = Watchdog()
            opened.callback(watchdog.close)
            for side, tree in trees.items():
                files = partial(_code_files, side, tree, workspace)
                self._code[side] = UserCode(files, workspace.repository.root, settings, self._secrets)
                opened.callback(self._code[side].close)
            self._loop = EventLoop()
            opened.callback(self._loop.close)
            resources = Resources(
                settings,
                self._code,
                watchdog,
                self._loop,
                self._secrets,
                trees,
                changed_paths=lambda: workspace.changed,
                client=lambda: self.client,
                connect=lambda model, side: self._targets.connect(model, side),
            )
            self._targets: Targets = Targets(resources)
            self.client: Client = Client(settings, self._targets.connect, self._loop.workers, self._secrets)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._opened.close()
        self.client.close()

    def prepare(self, suites: Iterable[Suite], calls: int) -> None:
        """Raises InputError for all that would stop these suites later: it is the last step before paying."""
        problems = Problems()
        if calls > self.settings.max_calls:
            message = f"the run needs {calls:,} calls, and the limit is {self.settings.max_calls:,}"
            problems.add(input_error(message, "raise max-calls, or lower the suite's runs"))
        models = []
        for suite in suites:
            for model in suite.models:
                models.append(model)
                with problems.collect():
                    self.client.prepare(model, "candidate")
            for function in suite.check_functions:
                with problems.collect():
                    self._code["candidate"].require_permission(function)
        problems.raise_any()
        self.end_warm_up()
        self._warm_up = threading.Timer(WARM_UP_DELAY_SECONDS, _load_libraries, [models])
        self._warm_up.start()

    def end_warm_up(self) -> None:
        """Waits for the libraries that are loading. Python refuses some imports once it is shutting down."""
        if self._warm_up and self._warm_up.is_alive():
            self._warm_up.cancel()
            self._warm_up.join()

    def runner(self, suite: Suite) -> Runner:
        from prompttest.gate.one_run import CaseRunner

        call_check, workers = partial(self._code["candidate"].call, suite.depends_on), self._loop.workers
        cases = CaseRunner(self._targets, self.client, suite.judge, call_check, workers, self._secrets)
        return Runner(cases, self._loop, self.settings.concurrency, self._progress)

    def opened_by_checks(self, suite: Suite) -> dict[str, set[str]]:
        """The files that the suite's checks have read so far, by their function."""
        code = self._code["candidate"]
        return {each: code.opened_by_check(suite.depends_on, each) for each in suite.check_functions}


def _code_files(side: Side, tree: Tree, workspace: Workspace) -> CodeFiles:
    """Gives the tree's files on disk. A `.env` that the change itself commits is not lent to the baseline."""
    repository, checkout = workspace.repository, workspace.repository.root.resolve()
    commit = workspace.base if side == "baseline" else workspace.head
    if not commit:
        return CodeFiles(checkout, checkout)
    root = runnable_directory(tree, checkout, repository.run("ls-files", "-z").split("\0"))
    differing = workspace.changed
    if workspace.head:
        # The checkout may then be at either commit, or at a third.
        differing = differing & set(repository.start_diff(commit, None).output().split("\0"))
    # Where git does not ignore a virtualenv or a `.env`, it counts as changed, though the copy shares it.
    differing = {path for path in differing if not is_shared(path, root, checkout)}
    dotenvs = env_files(root)
    own = {*tree.paths, *(file.relative_to(root).as_posix() for file in dotenvs)}
    files = CodeFiles(root, checkout, frozenset(own), frozenset(differing))
    for file in dotenvs:
        files.redirect_file(file)
    return files


def _load_libraries(models: list[Model]) -> None:
    """Loads the prices and the statistics. That takes half a second, best spent while the model thinks."""
    # Whatever fails here fails again where it is needed, and is reported there.
    with suppress(Exception):
        for model in models:
            price(model.provider, model.name, Tokens())
        import_module("scipy.special")


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Does the work for each item on a thread. They are daemons, so that Ctrl-C does not wait for them."""
    if len(items) <= 1:
        return [work(item) for item in items]
    from multiprocessing.pool import ThreadPool

    with ThreadPool(min(len(items), MAX_THREADS)) as pool:
        return pool.map(work, items, chunksize=1)
