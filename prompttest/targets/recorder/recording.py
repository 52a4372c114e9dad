"""The calls of one attempt at one run, as they pass the recorder."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from prompttest.core.answer import Answer
from prompttest.core.secrets import Secrets
from prompttest.core.transcript import Step
from prompttest.models.calls import Missing, MissingAnswerError, is_empty
from prompttest.models.faults import Fault
from prompttest.models.http import HttpReply
from prompttest.targets.recorder.forwarding import RecordedRequest, is_rejected, key_of, read_call, reply_in
from prompttest.targets.recorder.server import Incoming, Outgoing, refusal
from prompttest.targets.target import RunCalls

# An application that makes more in one run is taken to be in a loop.
MAX_CALLS_PER_RUN = 500
# From another route, such as embeddings, these mean that the provider did not do its part.
_OUTAGE_STATUSES = (401, 402, 403, 408, 429)

PassThrough = Callable[[Incoming], Awaitable[HttpReply]]


class Recording:
    """Runs on the event loop."""

    def __init__(
        self, calls: RunCalls, scope: str, earlier: Counter[str], pass_through: PassThrough, secrets: Secrets
    ) -> None:
        """Answers are shared within `scope`. `earlier` counts the requests of the attempts that failed."""
        self._calls, self._scope = calls, scope
        self._pass_through, self._secrets = pass_through, secrets
        self.occurrences = earlier.copy()
        # In the order in which they were made. A call that is under way has no step yet.
        self._made: list[tuple[RecordedRequest, Step | None]] = []
        # Is given the reason once a call has no answer. Whatever the application then says is not scored.
        self.missing: asyncio.Future[Missing] = asyncio.get_running_loop().create_future()
        # The application stopped waiting for an answer, perhaps because of our queue.
        self.was_impatient = False
        # By path: why the last request to another route failed.
        self._outages: dict[str, str] = {}
        # Spent on other routes. It counts toward the timeout, since no other limit bounds those requests.
        self.other_route_seconds = 0.0
        self._under_way = 0
        self._is_idle = asyncio.Event()
        self._is_idle.set()
        self._idle_since = time.monotonic()
        self._own_seconds = self._model_seconds = 0.0

    @property
    def is_busy(self) -> bool:
        return self._under_way > 0

    @property
    def own_seconds(self) -> float:
        """How long the application has worked while it waited for no call."""
        if self.is_busy:
            return self._own_seconds
        return self._own_seconds + time.monotonic() - self._idle_since

    @property
    def seconds(self) -> float:
        """How long it would have taken without our queue and our cache."""
        return self.own_seconds + self._model_seconds

    @property
    def answered(self) -> list[tuple[RecordedRequest, Step]]:
        return [(request, step) for request, step in self._made if step and not _is_error(step.answer)]

    def start_clock(self) -> None:
        self._own_seconds, self._idle_since = 0.0, time.monotonic()

    async def finish(self) -> None:
        """Waits for the calls under way. Raises MissingAnswerError if the provider failed the application."""
        if not self.missing.done():
            await self._is_idle.wait()
        if self.missing.done():
            raise MissingAnswerError(self.missing.result())
        for reason in self._outages.values():
            raise MissingAnswerError(Missing(reason))
        for request, step in self._made[-1:]:
            if step and is_rejected(step.answer):
                raise MissingAnswerError(Missing(f"{request.model}: {step.answer.defect}", permanent=True))

    def unanswered(self) -> Answer | None:
        """Gives the model's non-answer where all that the application can have said is a fallback."""
        answers = [step.answer for _, step in self._made if step]
        if answers and _is_error(answers[-1]):
            return Answer("", defect=answers[-1].defect)
        if answers and all(map(is_empty, answers)):
            return Answer("")
        return None

    async def handle(self, incoming: Incoming) -> Outgoing:
        self._own_seconds = self.own_seconds
        self._under_way += 1
        self._is_idle.clear()
        model_seconds_before = self._model_seconds
        try:
            reply, seconds = await self._forward(incoming)
            # Calls that overlap do not add up.
            self._model_seconds = max(self._model_seconds, model_seconds_before + seconds)
            return reply
        except MissingAnswerError as error:
            if not self.missing.done():
                self.missing.set_result(Missing(str(error), error.permanent))
            return refusal(self._secrets.hide(str(error)))
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._idle_since = time.monotonic()
                self._is_idle.set()

    async def _forward(self, incoming: Incoming) -> tuple[Outgoing, float]:
        key, upstream = key_of(incoming), incoming.upstream
        self._secrets.add([key])
        if self.missing.done():
            raise MissingAnswerError(self.missing.result())
        if not upstream.may_receive(key):
            reason = (
                f"the application's key is empty, a placeholder or not one for {upstream.origin}, "
                f"and was not sent there; set the key, or set {upstream.variable} to its server"
            )
            raise MissingAnswerError(Missing(reason, permanent=True))
        request = read_call(incoming)
        if request is None:
            reply, seconds = await self._other_route(incoming)
            self.other_route_seconds += seconds / self._under_way
            return reply, seconds
        step = await self._ask(request)
        self.was_impatient |= incoming.has_hung_up()
        return reply_in(step.answer), step.seconds

    async def _ask(self, request: RecordedRequest) -> Step:
        index = len(self._made)
        if index >= MAX_CALLS_PER_RUN:
            reason = f"the application made over {MAX_CALLS_PER_RUN} calls in one run"
            raise MissingAnswerError(Missing(reason, permanent=True))
        self._made.append((request, None))
        occurrence = self.occurrences[request.key]
        self.occurrences[request.key] += 1
        step = await self._calls.ask_as(request, f"{self._scope}.{occurrence}")
        self._made[index] = (request, step)
        return step

    async def _other_route(self, incoming: Incoming) -> tuple[Outgoing, float]:
        """Passes a request through once. The application's own retries can make good a failure."""
        path, started = incoming.path.partition("?")[0], time.monotonic()
        try:
            reply = await self._pass_through(incoming)
        except Fault as fault:
            self._outages[path] = f"{path}: {fault.reason}"
            return refusal(fault.reason, 502), time.monotonic() - started
        self._outages.pop(path, None)
        if reply.status >= 500 or reply.status in _OUTAGE_STATUSES:
            self._outages[path] = f"{path}: HTTP {reply.status}"
        return Outgoing(reply.status, reply.content_type, reply.content), time.monotonic() - started


def _is_error(answer: Answer) -> bool:
    """Whether the provider sent an error in the place of an answer."""
    return answer.defect is not None and not (answer.text or answer.seconds or answer.served_model)
