"""Gets an application ready to run: makes its copy, runs `setup` there, and loads its function."""

import asyncio
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from prompttest.apps.copies import Copies, Copy, Snapshot
from prompttest.apps.processes import Processes
from prompttest.apps.workers import LOADING_SECONDS, CommandWorker, FunctionWorker, Host, Worker, within
from prompttest.core.transcript import Built
from prompttest.models.calls import CodeError, Missing, MissingAnswerError, Side
from prompttest.models.settings import Settings
from prompttest.suite.application import Application

if TYPE_CHECKING:
    from prompttest.apps.recorder import Channel, Recorder

SETUP_SECONDS = 1800


@dataclass(frozen=True)
class Resources:
    """What all of a session's applications share."""

    settings: Settings
    processes: Processes
    copies: Copies
    recorder: "Recorder"
    # The ids of the cases in which either version has stopped waiting for its model.
    impatient_cases: set[str] = field(default_factory=set)

    async def open_channel(self, application: Application, copy: Copy) -> tuple["Channel", dict[str, str]]:
        """Gives a way to the recorder, and the variables that lead there."""
        folder = application.folder
        if application.provider in ("python", "javascript"):
            folder = application.name.rpartition(":")[0].rpartition("/")[0]
        if not (copy.root / folder).is_dir():
            raise CodeError(f"{application.name} starts in {folder}, which ignore leaves out", permanent=True)
        channel = await self.recorder.open_channel(copy.root, copy.root / folder)
        return channel, dict(channel.variables) if application.record else {}


class Installation:
    """One version's copy with `setup` done. Suites with the same `setup` and `ignore` share it."""

    def __init__(self, application: Application, side: Side, resources: Resources) -> None:
        self._application, self.side, self._resources = application, side, resources
        self.has_setup = application.setup is not None
        self._copy: Copy | None = None
        self._failure: Missing | None = None
        self.built: Built | None = None
        self._original: Copy | None = None
        self._making_original = asyncio.Lock()

    @staticmethod
    def key(application: Application, side: Side) -> tuple[object, ...]:
        return side, application.ignore, application.setup and (application.setup, application.folder)

    @property
    def copy(self) -> Copy:
        """Raises MissingAnswerError if it could not be made."""
        if self._failure:
            raise MissingAnswerError(self._failure)
        assert self._copy
        return self._copy

    @property
    def is_usable(self) -> bool:
        return self._copy is not None and self._failure is None

    async def set_up(self) -> None:
        """Starts afresh each time, so that `setup` need not bear being run twice in one folder."""
        if self._failure:
            return
        try:
            copies, watches = self._resources.copies, self._application.watches
            self._copy = await copies.make(self.side, watches, self.has_setup, in_place_of=self._copy)
            if self._application.setup:
                bare = await self._copy.scan()
                await self._run_setup(self._application.setup, self._copy)
                self.built = await _built_in(self._copy, bare)
                self._copy.activate(self._application.folder)
        except CodeError as error:
            self._failure = Missing(str(error), permanent=True)
        except MissingAnswerError as error:
            self._failure = Missing(f"setup: {error}", error.permanent)

    async def keep_original(self) -> None:
        """Saves what `setup` made, before anything else can write to it."""
        if self.has_setup and self.is_usable:
            try:
                self._original = await self._resources.copies.clone(self.copy, self.side)
            except CodeError as error:
                self._failure = Missing(str(error), permanent=True)

    async def original(self) -> Copy:
        """A copy in which nothing runs. Raises CodeError."""
        async with self._making_original:
            if self._original is None:
                self._original = await self._resources.copies.make(self.side, self._application.watches)
            return self._original

    async def _run_setup(self, line: str, copy: Copy) -> None:
        channel, variables = await self._resources.open_channel(self._application, copy)
        recording = channel.record("setup", self.side)
        env = copy.env_with(variables)
        del env["UV_NO_SYNC"]
        # Installers would put each version's libraries into the one virtualenv that both use.
        env.pop("VIRTUAL_ENV", None)
        # These would keep theirs outside the copy.
        env = {"POETRY_VIRTUALENVS_IN_PROJECT": "true", "PIPENV_VENV_IN_PROJECT": "1", **env}
        folder = copy.root / self._application.folder
        process = await self._resources.processes.start(copy.redirect(line), folder, env)
        try:
            status = await within(SETUP_SECONDS, process.wait(), recording)
            await recording.finish()
        except TimeoutError:
            raise CodeError(
                f"setup did not end within {SETUP_SECONDS // 60} minutes{process.end()}"
            ) from None
        finally:
            tail = process.end()
            channel.close()
        if status:
            raise CodeError(f"setup exited with {status}{tail}")


async def _built_in(copy: Copy, bare: Snapshot) -> Built:
    now = await copy.scan()
    if now == bare:
        return "nothing"
    if any(os.path.lexists(f"{copy.root}/{path}/pyvenv.cfg") for path in now):
        return "virtualenv"
    return "files"


async def set_up_all(installations: list[Installation]) -> None:
    """Runs the candidate's `setup` first and last.

    So what it leaves outside the copy is the candidate's, whether it keeps existing files or overwrites them.
    """
    candidates = [each for each in installations if each.side == "candidate"]
    baselines = [each for each in installations if each.side == "baseline"]
    for installation in (*candidates, *baselines):
        await installation.set_up()
    for installation in candidates:
        if installation.has_setup and any(each.has_setup for each in baselines):
            await installation.set_up()
    for installation in installations:
        await installation.keep_original()


class LoadedApplication:
    """An application in one copy, which gives workers. Its methods raise CodeError and MissingAnswerError."""

    def __init__(self, application: Application, side: Side, copy: Copy, resources: Resources) -> None:
        self._application, self._side, self.copy, self._resources = application, side, copy, resources
        # The first process: the parent of all workers if it can fork, and otherwise the first of them.
        self._first: FunctionWorker | None = None
        # The memory that one more worker takes, where that is much.
        self.worker_bytes = 0

    @property
    def is_loaded(self) -> bool:
        """Whether the next worker needs no loading."""
        return self._application.provider == "command" or bool(self._first and not self._first.has_ended)

    @property
    def can_fork(self) -> bool:
        return bool(self._first and self._first.host.can_fork)

    async def load(self) -> None:
        if self._application.provider != "command":
            self._first = await self._load_function()
            if not self._first.host.can_fork:
                self.worker_bytes = self._first.host.size_bytes

    async def start_worker(self) -> Worker:
        application, first = self._application, self._first
        if application.provider == "command":
            channel, variables = await self._resources.open_channel(application, self.copy)
            processes = self._resources.processes
            return CommandWorker(
                application.name, self.copy, application.folder, variables, channel, processes
            )
        if first is None or first.has_ended:
            return await self._load_function()
        if not first.host.can_fork:
            self._first = None
            return first
        channel, _ = await self._resources.open_channel(application, self.copy)
        return FunctionWorker(
            application.name, await first.host.fork(first.channel.port, channel.port), channel
        )

    def end(self) -> None:
        if self._first:
            self._first.end()
            self._first = None

    async def _load_function(self) -> FunctionWorker:
        name, resources = self._application.name, self._resources
        channel, variables = await resources.open_channel(self._application, self.copy)
        recording = channel.record("loading", self._side)
        worker = FunctionWorker(
            name, await Host.start(name, self.copy, variables, resources.processes), channel
        )
        seconds = max(LOADING_SECONDS, resources.settings.timeout_seconds)
        try:
            try:
                await within(seconds, worker.host.load(self.copy), recording)
            except TimeoutError:
                raise CodeError(
                    f"{name} did not load within {seconds:g} seconds{worker.host.end()}"
                ) from None
            finally:
                await recording.finish()
        except BaseException:
            worker.end()
            raise
        return worker
