"""All of the user's code that one session runs: applications, and checks."""

import asyncio
import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from prompttest.apps.copies import Copies, Copy
from prompttest.apps.endpoint import Deployment
from prompttest.apps.loading import Installation, Resources, set_up_all
from prompttest.apps.pool import Seat, WorkerPool
from prompttest.apps.processes import Processes
from prompttest.apps.runners.command import SuiteCommand
from prompttest.apps.workers import LOADING_SECONDS, CodeHungError, Host
from prompttest.core.errors import input_error
from prompttest.core.secrets import Secrets
from prompttest.core.serialize import short_id
from prompttest.core.transcript import Transcript
from prompttest.models.calls import CodeError, Missing, MissingAnswerError, Side
from prompttest.models.client import Client
from prompttest.models.settings import Settings
from prompttest.repo.git import Repository
from prompttest.repo.trees import CommitTree, Tree, WorkingTree
from prompttest.suite.application import Application, ApplicationRequest
from prompttest.suite.types import Case

# If no run has ended in time, so many show that the application always hangs.
MAX_HANGS = 5
MAX_CHECK_HANGS = 2
# Given the files that a check has read, by their paths from the root: why it may not, or None.
Objection = Callable[[list[str]], str | None]


@dataclass
class _RunningApplication:
    """One version of one application."""

    runner: WorkerPool | Deployment
    hangs: int = 0
    has_ended_in_time: bool = False


class UserCode:
    def __init__(
        self,
        repository: Repository,
        trees: Mapping[Side, Tree],
        settings: Settings,
        secrets: Secrets,
        client: Client,
        in_place: bool,
    ) -> None:
        """With `in_place`, the candidate runs in the working tree."""
        self._settings, self._secrets, self._client = settings, secrets, client
        # Outside a repository, nothing says which files a copy should have.
        self._in_place = in_place or not isinstance(trees["candidate"], WorkingTree | CommitTree)
        self._loop = asyncio.get_running_loop()
        self._processes = Processes(secrets)
        self._copies = Copies(repository, trees, settings.env, self._processes)
        self._versions: dict[tuple[object, ...], _RunningApplication] = {}
        self._installations: dict[tuple[object, ...], Installation] = {}
        self._to_set_up: list[Installation] = []
        self._to_load: list[WorkerPool] = []
        self._setting_up = asyncio.Lock()
        self._loading = {"candidate": asyncio.Lock(), "baseline": asyncio.Lock()}
        self._places = asyncio.Semaphore(settings.concurrency)
        self._idle_workers: list[Seat] = []
        self._checks = {
            side: _CheckProcesses(
                partial(self._copy_for_checks, side), self._processes, settings.timeout_seconds
            )
            for side in trees
        }
        self._is_closed = False

    def require_permission(self, code: str) -> None:
        """Raises InputError where code may not run."""
        if self._settings.code_refusal:
            raise input_error(f"{code} is code, and code may not run here", self._settings.code_refusal)
        if sys.platform == "win32":
            raise input_error(f"{code} is code, which needs Linux or macOS", "run prompttest in WSL")

    def prepare(self, application: Application, side: Side) -> None:
        """Announces a version that will run, the candidate first. Raises InputError, and runs nothing."""
        if application.tests:
            self._installation(application, side)
        else:
            self._version(application, side)

    async def test_command(self, application: Application, side: Side) -> SuiteCommand:
        """Gives the command of a team's own tests, once `setup` is done."""
        installation = self._installation(application, side)
        await self._set_up()
        return SuiteCommand(application, side, installation, self._resources)

    async def run(
        self, case: Case, request: ApplicationRequest, side: Side, repeat_id: str, read_cache: bool
    ) -> list[Transcript]:
        """Does one run with all its turns, and gives a transcript for each. Raises MissingAnswerError."""
        version = self._version(request.model, side)
        async with self._places:
            if isinstance(version.runner, WorkerPool):
                await self._load("candidate")
                await self._load(side)
            if version.hangs >= MAX_HANGS and not version.has_ended_in_time:
                seconds = self._settings.timeout_seconds
                reason = f"no run of {request.model} has ended within {seconds:g} seconds, so it was stopped"
                raise MissingAnswerError(Missing(reason, permanent=True))
            outcome = await version.runner.run(case, request, repeat_id, read_cache)
        *earlier, last = outcome.replies
        if outcome.hung:
            version.hangs += 1
        else:
            version.has_ended_in_time = True
        return [*earlier, replace(last, application=outcome.trace)]

    async def check(
        self,
        function: str,
        *arguments: Any,
        side: Side = "candidate",
        held_out: bool = False,
        objection: Objection | None = None,
    ) -> tuple[Any, float]:
        """Calls a check's `path:name` in one version's files. Raises CodeError.

        Gives its value and the seconds that it took, start-up aside. With `held_out`, its output is dropped.
        """
        self.require_permission(function)
        if self._is_closed:
            raise CodeError("the run was stopped")
        # The accepted form is spared, so that the change which lists a file can be compared with it.
        objection = objection if side == "candidate" else None
        return await self._checks[side].call(function, arguments, held_out, objection)

    def call_check(self, function: str, *arguments: Any, **options: Any) -> tuple[Any, float]:
        """Like `check`, for code that runs off the event loop."""
        call = self.check(function, *arguments, **options)
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()

    async def close(self) -> None:
        self._is_closed = True
        for checks in self._checks.values():
            await checks.close()
        for version in self._versions.values():
            if isinstance(version.runner, WorkerPool):
                version.runner.close()
        if "_resources" in vars(self):
            await self._resources.recorder.close()
        await self._processes.close()

    @cached_property
    def _resources(self) -> Resources:
        # Imported late, because a suite of prompts needs none of it.
        from prompttest.apps.recorder import Recorder

        recorder = Recorder(self._settings, self._secrets, self._client, self._processes.scratch)
        return Resources(self._settings, self._processes, self._copies, recorder)

    def _version(self, application: Application, side: Side) -> _RunningApplication:
        """Suites that name the same function or command share its workers, whatever their `params`."""
        key: tuple[object, ...]
        if application.is_endpoint:
            key = (side, application.id, application.code)
        else:
            what = (application.provider, application.name, application.record)
            folder = application.folder if application.provider == "command" else None
            key = (*Installation.key(application, side), *what, folder)
        if key not in self._versions:
            make = self._deployment if application.is_endpoint else self._pool
            self._versions[key] = _RunningApplication(make(application, side))
        return self._versions[key]

    def _deployment(self, application: Application, side: Side) -> Deployment:
        deployment = Deployment(application, side, self._settings, self._client)
        if side == "baseline":
            runners = [version.runner for version in self._versions.values()]
            others = [each for each in runners if isinstance(each, Deployment) and each.side == "candidate"]
            deployment.require_own_address(others)
        return deployment

    def _installation(self, application: Application, side: Side) -> Installation | None:
        self.require_permission(application.name)
        if self._in_place:
            return None
        key = Installation.key(application, side)
        if key not in self._installations:
            self._installations[key] = Installation(application, side, self._resources)
            self._to_set_up.append(self._installations[key])
        return self._installations[key]

    def _pool(self, application: Application, side: Side) -> WorkerPool:
        installation = self._installation(application, side)
        pool = WorkerPool(application, side, installation, self._resources, self._idle_workers)
        self._to_load.append(pool)
        return pool

    async def _set_up(self) -> None:
        async with self._setting_up:
            waiting, self._to_set_up = self._to_set_up, []
            await set_up_all(waiting)

    async def _load(self, side: Side) -> None:
        """Loads all of the side's applications before any of them runs, since they may share a copy."""
        async with self._loading[side]:
            while pools := [pool for pool in self._to_load if pool.side == side]:
                await self._set_up()
                for pool in pools:
                    await pool.load()
                    self._to_load.remove(pool)
                for installation in self._installations_of(side):
                    if not installation.copy.has_snapshot:
                        await installation.copy.take_snapshot()

    def _installations_of(self, side: Side) -> list[Installation]:
        return [each for each in self._installations.values() if each.side == side and each.is_usable]

    async def _copy_for_checks(self, side: Side) -> Copy:
        """Checks have a copy of their own. It has the ignored files too, and what any `setup` made."""
        if self._in_place:
            return self._copies.in_place
        await self._set_up()
        copy = await self._copies.make(side, lambda path: True)
        for installation in self._installations_of(side):
            if installation.has_setup:
                await self._copies.add_missing(await installation.original(), copy)
        return copy


class _CheckProcesses:
    """One version's checks in code. Each function has a process, and gets one call at a time."""

    def __init__(
        self, make_copy: Callable[[], Awaitable[Copy]], processes: Processes, timeout_seconds: float
    ) -> None:
        self._make_copy, self._processes, self._timeout_seconds = make_copy, processes, timeout_seconds
        self._copy: Copy | None = None
        self._hosts: dict[str, Host] = {}
        self._hangs: Counter[str] = Counter()
        # By function: why it is not called again.
        self._failures: dict[str, str] = {}
        self._turn = asyncio.Lock()
        self._calls: set[asyncio.Task[Any]] = set()

    async def call(
        self, function: str, arguments: tuple[Any, ...], is_quiet: bool, objection: Objection | None
    ) -> tuple[Any, float]:
        task = asyncio.create_task(self._call(function, arguments, is_quiet, objection))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        return await task

    async def close(self) -> None:
        """Also frees whoever waits for a call."""
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        for host in self._hosts.values():
            host.end()

    async def _call(
        self, function: str, arguments: tuple[Any, ...], is_quiet: bool, objection: Objection | None
    ) -> tuple[Any, float]:
        seconds = self._timeout_seconds
        async with self._turn:
            host = await self._host(function)
            host.process.pass_on_output()
            host.process.is_quiet = is_quiet
            try:
                reply = await asyncio.wait_for(host.call(*arguments), seconds)
            except TimeoutError:
                error = CodeHungError(function, seconds, host.end())
                self._hangs[function] += 1
                if self._hangs[function] >= MAX_CHECK_HANGS:
                    self._failures[function] = str(error)
                raise error from None
            read = self._take_reads(function)
            if objection and (reason := objection(read)):
                # It may keep what it has read, and then its later calls would show nothing.
                self._failures[function] = reason
                raise CodeError(reason, permanent=True)
        assert self._copy
        self._copy.require_own_files()
        if "unusable" in reply:
            raise CodeError(f"{function} returned {reply['unusable']}, which is not JSON")
        return reply.get("value"), reply["seconds"]

    def _reads_log(self, function: str) -> Path:
        """The scripts in hosts/site/ list in it each file that the function's process reads in its copy."""
        return self._processes.scratch / f"reads-{short_id(id(self), function)}"

    def _take_reads(self, function: str) -> list[str]:
        log = self._reads_log(function)
        if not log.exists():
            return []
        paths = os.fsdecode(log.read_bytes()).split("\n")[:-1]
        log.unlink()
        return paths

    async def _host(self, function: str) -> Host:
        if function in self._failures:
            raise CodeError(self._failures[function], permanent=True)
        if function in self._hosts and not self._hosts[function].has_ended:
            return self._hosts[function]
        if function in self._hosts:
            self._hosts[function].end()
        seconds = max(LOADING_SECONDS, self._timeout_seconds)
        try:
            self._copy = self._copy or await self._make_copy()
            variables = {"PROMPTTEST_READS": str(self._reads_log(function))}
            host = self._hosts[function] = await Host.start(function, self._copy, variables, self._processes)
            await asyncio.wait_for(host.load(self._copy), seconds)
        except TimeoutError:
            self._failures[function] = f"{function} did not load within {seconds:g} seconds{host.end()}"
        except CodeError as error:
            self._failures[function] = str(error)
        return await self._host(function)
