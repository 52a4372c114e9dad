"""The queue in front of one vendor's model, or of one server, and the workers that empty it."""

import heapq
import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from prompttest.models.calls import Call, Missing, Reply, is_empty
from prompttest.models.faults import Fault, Kind, pause_from
from prompttest.models.pace import Capacity, LatencyGuard, Pace, Trip
from prompttest.models.retries import Health, Tries
from prompttest.models.transport import Transport
from prompttest.models.types import Answer

FIRST_WAIT_SECONDS = 0.25
# Some servers say 503 where they mean "too many at once". Chance seldom fails one call this often.
FAULTS_THAT_SHOW_A_WALL = 3


@dataclass(slots=True)
class Job:
    call: Call
    transport: Transport
    # Told of every answer that was paid for, also of one that is thrown away.
    paid: Callable[[Answer], None]
    done: Callable[[Reply | BaseException], None]
    number: int = 0
    tries: Tries = field(default_factory=Tries)
    was_empty: bool = False
    warms_prefix: tuple[str, str] | None = None


class Traffic:
    """What all lanes share: the ceiling on calls under way, and the order to stop."""

    def __init__(self, ceiling: int, timeout_seconds: float) -> None:
        self.ceiling, self.timeout_seconds = ceiling, timeout_seconds
        self.places = threading.Semaphore(ceiling)
        self.stopped = threading.Event()
        self.reason = ""

    def stop(self, reason: str) -> None:
        self.reason = self.reason or reason
        self.stopped.set()

    def wait(self, seconds: float) -> None:
        self.stopped.wait(seconds)


class Lane:
    """Jobs leave in the order in which they came, also after a retry, so the versions stay interleaved."""

    def __init__(self, capacity: Capacity, traffic: Traffic) -> None:
        self._traffic = traffic
        self._pace = Pace(capacity, traffic.ceiling, traffic.timeout_seconds)
        self._guard = LatencyGuard() if capacity.may_queue else None
        self._health: dict[str, Health] = defaultdict(Health)
        # Guards all that follows, and the three above.
        self._changed = threading.Condition()
        self._queue: list[tuple[int, Job]] = []
        self._numbers = itertools.count()
        # By model and system prompt: the jobs that wait for the provider to cache it, or None once it has.
        self._warming: dict[tuple[str, str], list[Job] | None] = {}
        # A busy worker holds a job, which is either in flight or waiting to be.
        self._workers = self._busy = self._in_flight = self._timed_jobs = 0
        self._paused_until = 0.0
        self._retired = False

    def submit(self, job: Job) -> None:
        request = job.call.request
        with self._changed:
            job.number = next(self._numbers)
            self._timed_jobs += bool(job.call.latency_limit_seconds)
            if job.transport.caches(request):
                prefix = (request.model.name, request.messages[0]["content"])
                if prefix not in self._warming:
                    self._warming[prefix], job.warms_prefix = [], prefix
                elif (waiting := self._warming[prefix]) is not None:
                    waiting.append(job)
                    return
            self._enqueue(job)
            self._staff()

    def retire(self) -> None:
        with self._changed:
            self._retired = True
            self._changed.notify_all()

    def _enqueue(self, job: Job) -> None:
        heapq.heappush(self._queue, (job.number, job))

    @property
    def _limit(self) -> int:
        if self._guard and self._timed_jobs:
            return min(self._pace.limit, self._guard.limit)
        return self._pace.limit

    def _staff(self) -> None:
        """Wakes or starts a worker for every job that there is room for."""
        wanted = min(self._limit, self._busy + len(self._queue))
        self._changed.notify(max(0, wanted - self._busy))
        while self._workers < wanted:
            try:
                threading.Thread(target=self._work, daemon=True).start()
            except RuntimeError:
                # The system allows no more threads; those that we have will do.
                if self._workers:
                    return
                raise
            self._workers += 1

    def _work(self) -> None:
        while job := self._take():
            reply: Reply | BaseException | None
            try:
                reply = self._attempt(job)
            except Exception as bug:
                reply = bug
            self._put_down(job, is_done=reply is not None)
            if reply is not None:
                job.done(reply)

    def _take(self) -> Job | None:
        with self._changed:
            while not (self._queue and self._busy < self._limit):
                if self._retired:
                    self._workers -= 1
                    return None
                self._changed.wait()
            job = heapq.heappop(self._queue)[1]
            self._busy += 1
            self._staff()
            return job

    def _put_down(self, job: Job, is_done: bool) -> None:
        with self._changed:
            self._busy -= 1
            if not is_done:
                self._enqueue(job)
                return
            self._timed_jobs -= bool(job.call.latency_limit_seconds)
            if job.warms_prefix:
                for follower in self._warming[job.warms_prefix] or []:
                    self._enqueue(follower)
                self._warming[job.warms_prefix] = None

    def _attempt(self, job: Job) -> Reply | None:
        """None sends the job back to the queue."""
        with self._changed:
            health = self._health[job.call.request.model.name]
        waited_until = 0.0
        while self._paused_until > max(waited_until, time.monotonic()):
            waited_until = self._paused_until
            self._traffic.wait(waited_until - time.monotonic())
        try:
            with self._traffic.places:
                if self._traffic.stopped.is_set():
                    return Missing(self._traffic.reason)
                return health.gone or self._ask(job, health)
        except Fault as fault:
            return self._after(fault, job, health)

    def _ask(self, job: Job, health: Health) -> Answer | None:
        answers_before = health.answers
        answer, headers, trip = self._send(job, health)
        job.paid(answer)
        tokens = answer.tokens.input + answer.tokens.output if answer.tokens else 0
        pause = pause_from(headers, trip.in_flight_at_end - 1, tokens)
        with self._changed:
            health.answered()
            # Some of the calls in flight may be about to be refused.
            accepted = min(trip.in_flight_at_end, health.answers - answers_before)
            self._pace.succeeded(answer.seconds, accepted)
            if pause:
                self._paused_until = max(self._paused_until, trip.finished + pause)
            if self._guard and not self._guard.accepts(trip, job.call.latency_limit_seconds):
                return None
        if job.call.readable and not job.call.readable(answer):
            raise Fault(Kind.UNREADABLE, "its reply could not be read")
        if is_empty(answer) and not job.was_empty:
            job.was_empty = True
            return None
        return answer

    def _send(self, job: Job, health: Health) -> tuple[Answer, Mapping[str, str], Trip]:
        is_first_try = not job.tries.count
        with self._changed:
            self._in_flight += 1
            health.first_tries_under_way += is_first_try
            sent, at_start = time.monotonic(), self._in_flight
        try:
            answer, headers = job.transport.send(job.call.request)
        finally:
            with self._changed:
                finished, at_end = time.monotonic(), self._in_flight
                self._in_flight -= 1
                health.first_tries_under_way -= is_first_try
        return answer, headers, Trip(sent, finished, at_start, at_end)

    def _after(self, fault: Fault, job: Job, health: Health) -> Reply | None:
        reason = f"{job.call.request.model}: {fault.reason}"
        if fault.kind is Kind.REFUSED:
            return Missing(reason) if job.call.readable else Answer("", defect=fault.reason)
        if fault.kind is Kind.REJECTED:
            return Missing(reason, permanent=True)
        if fault.kind is Kind.FATAL:
            self._traffic.stop(reason)
            return Missing(reason)

        with self._changed:
            wait = health.failed(fault, job.tries, reason, FIRST_WAIT_SECONDS)
            is_overloaded = fault.kind in (Kind.RATE_LIMIT, Kind.TIMEOUT) or (
                fault.status == 503 and job.tries.count >= FAULTS_THAT_SHOW_A_WALL
            )
            if is_overloaded:
                self._pace.was_refused()
        if isinstance(wait, Missing):
            return wait
        # The job keeps its place while it waits, so a provider that refuses everything is left in peace.
        self._traffic.wait(wait)
        if is_overloaded:
            with self._changed:
                self._pace.give_up_place()
        return None
