"""One attempt at one run of an application that is a Python or JavaScript function.

Runs share a process for as long as each call names its run. Where one does not, nothing is guessed: the
attempts under way are made again, further apart.
"""

import asyncio
import itertools
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from prompttest.core.text import some
from prompttest.models.calls import CodeError, MissingAnswerError
from prompttest.models.function_process import FunctionProcess, Returned
from prompttest.models.user_code import LOADING_SECONDS, CodeHungError, did_not_return
from prompttest.targets.launch import DisturbedError, Launch, Outcome, finishes_in_time
from prompttest.targets.recorder.addresses import SDK_BY_VARIABLE
from prompttest.targets.recorder.recording import Recording
from prompttest.targets.recorder.server import Channel, Incoming, Outgoing, refusal

# Of one version, where its runs cannot share a process.
MAX_PROCESSES = 8
# If the first run's own work takes longer, the next ones start in processes of their own.
FIRST_RUN_SECONDS = 5
GIVING_UP_SECONDS = 1

log = logging.getLogger(__name__)


class Isolation(IntEnum):
    """How far an application's runs are kept apart. It only ever rises."""

    ONE_PROCESS = 0
    ONE_RUN_AT_A_TIME = 1
    NEW_PROCESS_FOR_EACH = 2


@dataclass(eq=False)
class _Host:
    """A process that has loaded the application."""

    is_shared: bool
    process: FunctionProcess = field(init=False)
    channel: Channel | None = None
    # Takes the calls that the application makes while it is being imported.
    loading: Recording | None = None
    # These two are by the run's id.
    runs: dict[str, Recording] = field(default_factory=dict)
    abandoned: set[str] = field(default_factory=set)
    # The runs that have made no call yet. Each event is set at the first call, or at the end.
    silent: dict[str, asyncio.Event] = field(default_factory=dict)
    # For each run: those that were silent at its last call. That call may have been one of theirs.
    silent_at_call: dict[str, list[asyncio.Event]] = field(default_factory=dict)
    # It made a call that may belong to any of its runs.
    is_in_doubt: bool = False

    def end_silence(self, run_id: str) -> None:
        if run_id in self.silent:
            self.silent.pop(run_id).set()


class FunctionLauncher:
    """Loads the application once, and gives it more processes only if it turns out to need them."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._function = launch, launch.model.name
        self._timeout_seconds = launch.resources.settings.timeout_seconds
        self._isolation = Isolation.ONE_PROCESS
        self._shared: _Host | None = None
        self._idle: list[_Host] = []
        self._loading = asyncio.Lock()
        self._first_run: Recording | None = None
        self._first_run_is_over = asyncio.Event()
        self._places = asyncio.Semaphore(MAX_PROCESSES)
        self._run_ids = map(str, itertools.count(1))

    async def attempt(self, request: Any, new_recording: Callable[[bool], Recording]) -> Outcome:
        async with self._loading:
            is_first = self._first_run is None
            if is_first:
                self._shared = await self._load(new_recording(True), is_shared=True)
                self._first_run = new_recording(False)
        assert self._shared and self._first_run
        # The first run goes alone. It shows whether the application keeps state, and a worker that it
        # starts then names a run that has ended, instead of passing off others' calls as that run's.
        if is_first:
            try:
                return await self._call(self._shared, request, self._first_run)
            finally:
                self._first_run_is_over.set()
        while not self._first_run_is_over.is_set() and self._first_run.own_seconds < FIRST_RUN_SECONDS:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._first_run_is_over.wait(), 1)
        if not self._may_share():
            async with self._places:
                if not self._may_share():
                    return await self._call_apart(request, new_recording)
        return await self._call(self._shared, request, new_recording(False))

    def _may_share(self) -> bool:
        return self._first_run_is_over.is_set() and self._isolation is Isolation.ONE_PROCESS

    async def _call_apart(self, request: Any, new_recording: Callable[[bool], Recording]) -> Outcome:
        host = self._take_idle() or await self._load(new_recording(True), is_shared=False)
        try:
            return await self._call(host, request, new_recording(False))
        finally:
            self._idle.append(host)

    def _take_idle(self) -> _Host | None:
        while self._idle:
            host = self._idle.pop()
            is_spent = host.process.has_ended or host.is_in_doubt or host.abandoned
            if not is_spent and self._isolation is not Isolation.NEW_PROCESS_FOR_EACH:
                return host
            self._end(host)
        return None

    async def _load(self, recording: Recording, is_shared: bool) -> _Host:
        host = _Host(is_shared, loading=recording)
        host.channel, variables = self._launch.open_channel(lambda incoming: self._route(host, incoming))
        address = host.channel.address if host.channel else None
        start = self._launch.code.start_host
        host.process = start(self._function, variables, address, list(SDK_BY_VARIABLE), is_shared)
        try:
            work = asyncio.wrap_future(host.process.load(self._function))
            await self._result(host, work, recording, max(LOADING_SECONDS, self._timeout_seconds))
        except (CodeError, MissingAnswerError):
            self._end(host)
            raise
        host.loading = None
        return host

    async def _call(self, host: _Host, request: Any, recording: Recording) -> Outcome:
        run_id, had_company = next(self._run_ids), bool(host.runs)
        host.runs[run_id], host.silent[run_id] = recording, asyncio.Event()
        work = asyncio.wrap_future(host.process.call(self._function, [request], run_id))
        try:
            returned, seconds = await self._result(host, work, recording, self._timeout_seconds)
            await self._confirm_calls(host, run_id)
        except MissingAnswerError:
            if host.is_in_doubt:
                raise DisturbedError from None
            host.abandoned.add(run_id)
            # Most applications give up at once, and their process can then be used again.
            if (await asyncio.wait([work], timeout=GIVING_UP_SECONDS))[0] and not host.is_shared:
                host.abandoned.remove(run_id)
            raise
        except CodeError:
            # It may only have failed for being on a thread, or beside other runs.
            self._isolate(Isolation.ONE_RUN_AT_A_TIME, "failed")
            if had_company or host.is_in_doubt:
                raise DisturbedError from None
            raise
        finally:
            del host.runs[run_id]
            host.silent_at_call.pop(run_id, None)
            host.end_silence(run_id)
            if host.is_shared and not host.runs and self._isolation is not Isolation.ONE_PROCESS:
                self._end(host)
        if host.is_in_doubt:
            raise DisturbedError
        if returned.keeps_state:
            self._isolate(Isolation.ONE_RUN_AT_A_TIME, "keeps state between calls")
            self._end(host)
        opened = host.process.opened_files if self._launch.model.provider == "python" else None
        return Outcome(returned.value, seconds, opened)

    async def _result(
        self, host: _Host, work: "asyncio.Future[Returned]", recording: Recording, seconds: float
    ) -> tuple[Returned, float]:
        if not await finishes_in_time(work, recording, seconds):
            host.process.kill(did_not_return(seconds))
            await asyncio.wait([work])
            error = work.exception() or f"{self._function} {did_not_return(seconds)}"
            raise CodeHungError(str(error), permanent=host.loading is not None)
        seconds_taken = recording.seconds
        if recording.is_busy and len(host.runs) > 1 and not recording.missing.done():
            # A queue of the application's own may have made another run's call in this one's name.
            self._doubt(host, Isolation.ONE_RUN_AT_A_TIME, "returned before its call was answered")
        await recording.finish()
        self._require_own_files(host)
        return work.result(), seconds_taken

    def _require_own_files(self, host: _Host) -> None:
        """A baseline that reads the edited prompt fails as the candidate does, which hides a regression."""
        files = self._launch.code.files
        foreign = sorted(files.in_checkout(host.process.opened_files) & files.differing)
        if foreign:
            remedy = "use a relative path, or take the path from a variable"
            raise CodeError(f"it opens {some(foreign)} in the working tree; {remedy}", permanent=True)

    async def _confirm_calls(self, host: _Host, run_id: str) -> None:
        """Waits until the runs beside this one have made calls of their own.

        A queue of callbacks does one run's work in another's name, so the first ends with no call.
        """
        if host.is_shared and run_id in host.silent and host.silent_at_call:
            self._doubt(host, Isolation.ONE_RUN_AT_A_TIME, "made no call in one run while others made some")
        for event in host.silent_at_call.get(run_id, ()):
            await event.wait()

    async def _route(self, host: _Host, incoming: Incoming) -> Outgoing:
        recording = host.loading or host.runs.get(incoming.run_id)
        if not recording and not incoming.run_id and not host.is_shared:
            recording = next(iter(host.runs.values()), None)
        if recording and not host.is_in_doubt:
            if incoming.run_id in host.runs:
                host.end_silence(incoming.run_id)
                host.silent_at_call[incoming.run_id] = list(host.silent.values())
            return await recording.handle(incoming)
        if incoming.run_id in host.abandoned or host.is_in_doubt:
            return refusal("the run has ended")
        if incoming.run_id or not host.is_shared:
            self._doubt(host, Isolation.NEW_PROCESS_FOR_EACH, "made a call for a run that has ended")
        else:
            self._doubt(host, Isolation.ONE_RUN_AT_A_TIME, "made a call that names no run")
        return refusal("this call's run is unknown, and will be made again")

    def _doubt(self, host: _Host, isolation: Isolation, why: str) -> None:
        host.is_in_doubt = True
        self._isolate(isolation, why)
        self._end(host)

    def _isolate(self, isolation: Isolation, why: str) -> None:
        if isolation > self._isolation:
            log.debug("%s %s; from now on: %s", self._function, why, isolation.name.lower().replace("_", " "))
            self._isolation = isolation

    def _end(self, host: _Host) -> None:
        host.process.kill()
        if host.channel:
            self._launch.server.close(host.channel)
