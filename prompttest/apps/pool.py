"""Gives each run of a function or a command a worker to itself, in a copy that no other run has written to.

Most applications write nothing, so all workers start in one copy. A run's result stands only once that copy
is seen to be untouched. From the first write on, each worker has a copy of its own, which is restored after
each run, and the runs in doubt are done again there, with the same recorded answers.
"""

import asyncio
import logging
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from prompttest.apps.answers import ApplicationRun, UnusableAnswerError, take_turns
from prompttest.apps.loading import Installation, LoadedApplication, Resources
from prompttest.apps.workers import CodeHungError, Worker
from prompttest.core.answer import Answer
from prompttest.core.transcript import Transcript
from prompttest.models.calls import CodeError, Missing, MissingAnswerError, Side
from prompttest.models.transport import cleaned
from prompttest.suite.application import Application, ApplicationRequest
from prompttest.suite.types import Case

if TYPE_CHECKING:
    from prompttest.apps.recorder import Recording

# These two are for one version of one application.
MAX_OWN_COPIES = 8
MAX_WORKERS_BYTES = 2_000_000_000
# Of all applications together.
MAX_IDLE_WORKERS = 32
# For a run that we disturb. Each time, at least one more of its calls is spared our queue.
MAX_ATTEMPTS = 10
# The `repeat_id` of a case's first two runs.
FIRST_RUN, SECOND_RUN = "#0", "#1"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _RunToDo:
    case: Case
    request: ApplicationRequest
    repeat_id: str
    read_cache: bool
    # If it has to be done again, that must be no second try.
    attempts: list["Recording"] = field(default_factory=list)


@dataclass(eq=False)
class Seat:
    """A place for one worker. It outlasts the worker, and its copy with it."""

    loaded: LoadedApplication
    has_own_copy: bool
    worker: Worker | None = None

    def end_worker(self) -> None:
        if self.worker:
            self.worker.end()
            self.worker = None


class WorkerPool:
    """The workers of one version of one application."""

    def __init__(
        self,
        application: Application,
        side: Side,
        installation: Installation | None,
        resources: Resources,
        idle_workers: list[Seat],
    ) -> None:
        """With no installation, it runs in the working tree. All pools share `idle_workers`, oldest first."""
        self._application, self.side, self._installation = application, side, installation
        self._resources, self._idle_workers = resources, idle_workers
        self._shared: LoadedApplication | None = None
        self._has_own_copies = False
        # Once set, it is not started again.
        self._failure: Missing | None = None
        self._seats: list[Seat] = []
        self._free_seats: list[Seat] = []
        self._is_adding_seat = False
        self._seats_changed = asyncio.Event()
        # By case: set once its first run has ended.
        self._first_runs: dict[Hashable, asyncio.Event] = {}

    async def load(self) -> None:
        """A failure is kept for the runs to report."""
        try:
            copy = self._installation.copy if self._installation else self._resources.copies.in_place
            self._shared = LoadedApplication(self._application, self.side, copy, self._resources)
            try:
                await self._shared.load()
            finally:
                copy.require_own_files()
        except CodeError as error:
            self._give_up(error)
        except MissingAnswerError as error:
            self._failure = Missing(str(error), error.permanent)

    async def run(
        self, case: Case, request: ApplicationRequest, repeat_id: str, read_cache: bool
    ) -> ApplicationRun:
        """Raises MissingAnswerError.

        A stored answer comes at once, which would hide a timeout that is too short. So a case's first run
        is replayed at the model's speed. If the application gives up waiting there, all of its runs are.
        """
        impatient = self._resources.impatient_cases
        run = _RunToDo(case, request, repeat_id, read_cache)
        # Two suites may have a case of the same id.
        key = case.id, request.key
        if repeat_id == FIRST_RUN:
            has_ended = self._first_runs[key] = asyncio.Event()
            try:
                return await self._run(run)
            finally:
                has_ended.set()
        was_at_model_speed = case.id in impatient
        outcome = await self._run(run)
        if key in self._first_runs:
            await self._first_runs[key].wait()
        if case.id in impatient and not was_at_model_speed and not outcome.replies[-1].answer.unusable:
            return await self._run(run)
        return outcome

    async def _run(self, run: _RunToDo) -> ApplicationRun:
        try:
            for _ in range(MAX_ATTEMPTS):
                outcome = await self._attempt(run)
                if outcome:
                    return outcome
        except CodeError as error:
            raise MissingAnswerError(self._give_up(error)) from None
        reason = "it keeps giving up on calls that wait for their turn; lower --concurrency"
        raise MissingAnswerError(Missing(f"{self._application}: {reason}"))

    def close(self) -> None:
        for seat in self._seats:
            seat.end_worker()
            seat.loaded.end()
        if self._shared:
            self._shared.end()

    async def _attempt(self, run: _RunToDo) -> ApplicationRun | None:
        """Gives None where we disturbed the run, so that it must be done again."""
        seat = await self._take_seat()
        copy = seat.loaded.copy
        try:
            if not await self._has_worker(seat):
                return None
            outcome = await self._converse(seat, run)
            if seat.has_own_copy and await copy.look_for_writes():
                # The process may remember files that are about to go.
                seat.end_worker()
        except (CodeError, MissingAnswerError):
            seat.end_worker()
            if await self._was_disturbed(seat):
                return None
            raise
        finally:
            self._free(seat)
        copy.require_own_files()
        return None if await self._was_disturbed(seat) else outcome

    async def _was_disturbed(self, seat: Seat) -> bool:
        if seat.has_own_copy or not self._installation:
            return False
        if await seat.loaded.copy.look_for_writes():
            self._use_own_copies("it writes into its folder")
        return seat.loaded.copy.is_touched

    async def _converse(self, seat: Seat, run: _RunToDo) -> ApplicationRun | None:
        assert seat.worker
        worker, seconds = seat.worker, self._resources.settings.timeout_seconds
        case, impatient = run.case, self._resources.impatient_cases
        recording = worker.channel.record(
            f"{case.id} {run.repeat_id}",
            self.side,
            read_cache=run.read_cache,
            keeps_prompts=run.repeat_id in (FIRST_RUN, SECOND_RUN),
            at_model_speed=run.repeat_id == FIRST_RUN or case.id in impatient,
            rewrite=run.request.rewrite,
            is_timed=run.request.is_timed,
        )
        recording.repeat(run.attempts)
        run.attempts.append(recording)
        failure: CodeError | None = None

        async def get_reply(request: ApplicationRequest) -> Transcript:
            nonlocal failure
            recording.start_turn()
            try:
                answer = await worker.answer(request.as_json(), recording, seconds, case.held_out)
            except UnusableAnswerError as error:
                raise MissingAnswerError(Missing(f"{worker.name} {error}", permanent=True)) from None
            except CodeError as error:
                if error.permanent:
                    raise
                failure, answer = error, Answer("", defect=str(error))
            await recording.finish()
            if recording.gave_up:
                answer = replace(answer, defect=recording.gave_up)
            return recording.take_reply(cleaned(answer, 0))

        replies = await take_turns(run.request, get_reply)
        if recording.was_impatient:
            impatient.add(case.id)
        if recording.was_held_up:
            return None
        built = self._installation.built if self._installation else None
        trace = replace(recording.trace(), crashed=failure is not None, built=built)
        return ApplicationRun(replies, trace, hung=isinstance(failure, CodeHungError))

    async def _has_worker(self, seat: Seat) -> bool:
        """Gives the seat a worker, and a clean copy if it has its own. False means to take another seat."""
        if seat.worker and seat.worker.has_ended:
            seat.end_worker()
        if seat.worker:
            return True
        try:
            if seat.has_own_copy:
                await self._reset(seat.loaded)
            seat.worker = await seat.loaded.start_worker()
        except CodeError:
            if seat.has_own_copy or not self._installation:
                raise
            # It has been loaded before, and may hold a lock on one of its files.
            self._use_own_copies("it cannot be loaded twice in one folder")
            return False
        return True

    async def _reset(self, loaded: LoadedApplication) -> None:
        """Puts a worker's own copy back to how loading leaves it."""
        assert self._installation
        await loaded.copy.restore(await self._installation.original())
        if loaded.is_loaded:
            return
        await loaded.load()
        if loaded.can_fork:
            await loaded.copy.keep_changes()
        else:
            # The next worker is loaded anew, and writes these files itself.
            await loaded.copy.take_snapshot()

    async def _take_seat(self) -> Seat:
        """Adds seats one at a time, so an application that is slow to load gets few unless it needs them."""
        while True:
            if self._failure:
                raise MissingAnswerError(self._failure)
            if self._free_seats:
                seat = self._free_seats.pop()
                if seat in self._idle_workers:
                    self._idle_workers.remove(seat)
                return seat
            if not self._is_adding_seat and len(self._seats) < self._max_seats():
                self._is_adding_seat = True
                try:
                    await self._add_seat()
                finally:
                    self._is_adding_seat = False
                    self._seats_changed.set()
            else:
                self._seats_changed.clear()
                await self._seats_changed.wait()

    async def _add_seat(self) -> None:
        assert self._shared
        seat = Seat(self._shared, has_own_copy=False)
        if self._has_own_copies:
            assert self._installation
            copy = await self._resources.copies.clone(await self._installation.original(), self.side)
            loaded = LoadedApplication(self._application, self.side, copy, self._resources)
            seat = Seat(loaded, has_own_copy=True)
        self._seats.append(seat)
        try:
            await self._has_worker(seat)
        finally:
            self._free(seat)

    def _max_seats(self) -> int:
        assert self._shared
        limit = self._resources.settings.concurrency
        if self._has_own_copies:
            limit = min(limit, MAX_OWN_COPIES)
        if self._shared.worker_bytes:
            limit = min(limit, max(1, MAX_WORKERS_BYTES // self._shared.worker_bytes))
        return limit

    def _free(self, seat: Seat) -> None:
        if self._has_own_copies and not seat.has_own_copy:
            seat.end_worker()
            self._seats.remove(seat)
        else:
            self._free_seats.append(seat)
            self._idle_workers.append(seat)
            if len(self._idle_workers) > MAX_IDLE_WORKERS:
                self._idle_workers.pop(0).end_worker()
        self._seats_changed.set()

    def _use_own_copies(self, reason: str) -> None:
        if self._has_own_copies:
            return
        log.debug("%s (%s): %s, so each worker gets a copy of its own", self._application, self.side, reason)
        self._has_own_copies = True
        assert self._shared
        self._shared.end()
        while self._free_seats:
            self._free(self._free_seats.pop())

    def _give_up(self, error: CodeError) -> Missing:
        self._failure = self._failure or Missing(str(error), permanent=True)
        self._seats_changed.set()
        return self._failure
