"""The queue in front of one model: workers, pacing and retries."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from prompttest.models.faults import Fault, Kind, pause_from
from prompttest.models.pace import Pace
from prompttest.models.transport import Transport
from prompttest.models.types import Answer, Call, Missing, Reply

ATTEMPTS = {
    Kind.TEMPORARY: 8,
    Kind.RATE_LIMIT: 8,
    Kind.UNREACHABLE: 8,
    Kind.TIMEOUT: 3,
    Kind.UNREADABLE: 3,
    Kind.CRASHED: 3,
}
# An address that has never answered is more likely wrong than down.
ATTEMPTS_IF_NEVER_REACHED = 4
FIRST_WAIT_SECONDS = 0.25
# This many calls lost in a row mean that the model is down, and the waiting ones are not tried.
LOST_IN_A_ROW = 8


@dataclass(slots=True)
class Job:
    call: Call
    done: Callable[[Reply | BaseException], None]
    attempts: int = 0
    # How many answers the lane had at this job's last attempt.
    answers_seen: int = 0
    warms_prefix: str | None = None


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
    def __init__(self, transport: Transport, traffic: Traffic, paid: Callable[[Call, Answer], None]) -> None:
        self._transport, self._traffic, self._paid = transport, traffic, paid
        self._pace = Pace(traffic.ceiling, traffic.timeout_seconds, transport.hosted)
        self._changed = threading.Condition()
        self._queue: deque[Job] = deque()
        # By system prompt: the jobs that wait for the provider to cache it, or None once it has.
        self._warming: dict[str, list[Job] | None] = {}
        self._workers = self._busy = self._in_flight = self._answers = self._lost = 0
        self._paused_until = 0.0
        self._closed: Missing | None = None
        self._retired = False

    def submit(self, job: Job) -> None:
        with self._changed:
            if self._transport.caches(job.call.request):
                prefix = job.call.request.messages[0]["content"]
                if prefix not in self._warming:
                    self._warming[prefix], job.warms_prefix = [], prefix
                elif (waiting := self._warming[prefix]) is not None:
                    waiting.append(job)
                    return
            self._queue.append(job)
            self._staff()

    def retire(self) -> None:
        with self._changed:
            self._retired = True
            self._changed.notify_all()

    def _staff(self) -> None:
        """Wakes or starts a worker for every job that the pace has room for."""
        wanted = min(self._pace.limit, self._busy + len(self._queue))
        self._changed.notify(max(0, wanted - self._busy))
        while self._workers < wanted:
            self._workers += 1
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (self._queue and self._busy < self._pace.limit):
                    if self._retired:
                        return
                    self._changed.wait()
                job = self._queue.popleft()
                self._busy += 1
                self._staff()
            reply: Reply | BaseException | None
            try:
                reply = self._attempt(job)
            except Exception as bug:
                reply = bug
            with self._changed:
                self._busy -= 1
                if reply is None:
                    self._queue.appendleft(job)
                elif job.warms_prefix is not None:
                    self._queue.extend(self._warming[job.warms_prefix] or [])
                    self._warming[job.warms_prefix] = None
            if reply is not None:
                job.done(reply)

    def _attempt(self, job: Job) -> Reply | None:
        """None sends the job back to the front of the queue."""
        if (pause := self._paused_until - time.monotonic()) > 0:
            self._traffic.wait(pause)
        try:
            with self._traffic.places:
                if self._traffic.stopped.is_set():
                    return Missing(self._traffic.reason)
                return self._closed or self._send(job.call)
        except Fault as fault:
            return self._after(fault, job)

    def _send(self, call: Call) -> Answer | None:
        with self._changed:
            self._in_flight += 1
            company = self._in_flight
        sent = time.monotonic()
        try:
            answer, headers = self._transport.send(call.request)
        finally:
            with self._changed:
                self._in_flight -= 1
        finished = time.monotonic()
        self._paid(call, answer)
        tokens = answer.tokens.input + answer.tokens.output if answer.tokens else 0
        with self._changed:
            self._answers, self._lost = self._answers + 1, 0
            if pause := pause_from(headers, self._in_flight, tokens):
                self._paused_until = max(self._paused_until, finished + pause)
            allowed = call.latency_limit_seconds
            queued = False
            if allowed and company > 1 and answer.seconds > allowed:
                queued = self._pace.stood_in_queue(sent, finished)
                if queued:
                    self._pace.keep_under(answer.seconds, allowed, company)
            self._pace.succeeded(sent, finished, self._in_flight + 1)
        if call.readable and not call.readable(answer):
            raise Fault(Kind.UNREADABLE, "its reply could not be read", wait_seconds=0)
        return None if queued else answer

    def _after(self, fault: Fault, job: Job) -> Reply | None:
        reason = f"{job.call.request.model}: {fault.reason}"
        if fault.kind is Kind.REFUSED:
            return Missing(reason) if job.call.readable else Answer("", defect=fault.reason)
        if fault.kind is Kind.REJECTED:
            return Missing(reason, permanent=True)
        if fault.kind is Kind.NO_SUCH_MODEL:
            # A model that has answered in this run is not retired, whatever one reply says.
            if not self._answers:
                self._closed = Missing(reason, permanent=True)
            return self._closed or Missing(reason)
        if fault.kind is Kind.FATAL:
            self._traffic.stop(reason)
            return Missing(reason)

        limited = fault.kind is Kind.RATE_LIMIT
        with self._changed:
            # While other calls get through, a rate limit only means that it is not this one's turn.
            job.attempts = 1 if limited and self._answers > job.answers_seen else job.attempts + 1
            job.answers_seen = self._answers
            if limited:
                self._pace.was_refused()
            if fault.kind is Kind.TIMEOUT:
                self._pace.give_up_place()
        never_reached = fault.kind is Kind.UNREACHABLE and not self._answers
        allowed = ATTEMPTS_IF_NEVER_REACHED if never_reached else ATTEMPTS[fault.kind]
        if job.attempts >= allowed or fault.wait_seconds == float("inf"):
            if fault.kind in (Kind.CRASHED, Kind.UNREADABLE):
                return Missing(reason, permanent=fault.kind is Kind.CRASHED)
            return self._lose(Missing(reason))
        # The job keeps its place while it waits, so a provider that refuses everything is left in peace.
        backoff = FIRST_WAIT_SECONDS * min(2**job.attempts, 128) if limited else self._backoff(job, fault)
        self._traffic.wait(max(fault.wait_seconds or 0, backoff * random.uniform(0.5, 1)))
        if limited:
            with self._changed:
                self._pace.give_up_place()
        return None

    @staticmethod
    def _backoff(job: Job, fault: Fault) -> float:
        return 0.0 if fault.kind is Kind.UNREADABLE else FIRST_WAIT_SECONDS * min(1 << (job.attempts - 1), 16)

    def _lose(self, missing: Missing) -> Missing:
        with self._changed:
            self._lost += 1
            abandoned = []
            if self._lost >= (LOST_IN_A_ROW if self._answers else min(LOST_IN_A_ROW, 2 * self._pace.limit)):
                abandoned = [*self._queue, *(job for jobs in self._warming.values() for job in jobs or [])]
                self._queue.clear()
                self._warming = dict.fromkeys(self._warming)
        for job in abandoned:
            job.done(missing)
        return missing
