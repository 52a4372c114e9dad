"""The queue in front of one server, or of one vendor's model: it paces calls and retries them."""

import asyncio
import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from prompttest.core.answer import Answer
from prompttest.core.secrets import Secrets
from prompttest.models.calls import Call, Missing
from prompttest.models.faults import Fault, FaultKind
from prompttest.models.pacing import ConcurrencyLimiter, PrioritySemaphore, pause_from
from prompttest.models.retries import CircuitBreaker, Retries, is_busy_flex_tier, missing_for
from prompttest.models.settings import Settings
from prompttest.models.transport import Capacity, Transport

# Some servers say 503 where they mean "too many at once". Chance seldom fails one call this often.
MIN_503S_FOR_OVERLOAD = 3
# After a fatal fault, how long the answers that are already paid for may take to arrive.
GRACE_SECONDS = 2

log = logging.getLogger(__name__)


class SharedLimits:
    """What holds for the calls to all servers together: the ceiling on concurrency, and the order to stop."""

    def __init__(self, concurrency: int) -> None:
        self.ceiling = asyncio.Semaphore(concurrency)
        # Once set, it is the reply to every call that has not been sent.
        self.stopped_with: Missing | None = None
        # Each unfinished call has a deadline, which is never unless the call is abandoned.
        self.deadlines: dict[asyncio.Timeout, CircuitBreaker] = {}

    def stop(self, reason: str) -> None:
        """Sends nothing more."""
        if self.stopped_with is None:
            log.debug("stopping: %s", reason)
            self.stopped_with = Missing(reason)
            asyncio.get_running_loop().call_later(GRACE_SECONDS, self.abandon)

    def abandon(self, breaker: CircuitBreaker | None = None) -> None:
        """Stops waiting for one model's calls, or for all."""
        for deadline, owner in self.deadlines.items():
            if breaker in (None, owner) and not deadline.expired():
                deadline.reschedule(0)


@dataclass(slots=True, eq=False)
class _QueuedCall:
    call: Call
    transport: Transport
    breaker: CircuitBreaker
    # Its place in the queue, which it keeps for a retry, so that the versions stay interleaved.
    ticket: int
    retries: Retries = field(default_factory=Retries)
    # The most calls that were in flight at the start or the end of its last attempt.
    max_in_flight: int = 0
    # Set on the first call with a long system prompt: the others wait for this event.
    prompt_is_cached: asyncio.Event | None = None

    def release_followers(self) -> None:
        if self.prompt_is_cached:
            self.prompt_is_cached.set()


class ServerQueue:
    def __init__(
        self,
        capacity: Capacity,
        settings: Settings,
        timeout_seconds: float,
        shared: SharedLimits,
        secrets: Secrets,
        on_paid: Callable[[Call, Answer], None],
    ) -> None:
        """`on_paid` hears of every answer, also of one that is thrown away."""
        self._clock, self._timeout_seconds = settings.clock, timeout_seconds
        self._shared, self._secrets, self._on_paid = shared, secrets, on_paid
        self._limiter = ConcurrencyLimiter(capacity, settings.concurrency, timeout_seconds)
        self._may_queue = capacity.may_queue
        self._slots = PrioritySemaphore(self._limit)
        self._tickets = itertools.count()
        # By the model's name.
        self._breakers: dict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
        # By the model's name and the system prompt.
        self._cached_prompts: dict[tuple[str, str], asyncio.Event] = {}
        self._in_flight = 0
        self._timed_calls = 0
        self._paused_until = 0.0

    async def send(self, call: Call, transport: Transport) -> Answer | Missing:
        """Makes the call when its turn comes, and again until it has an answer or is given up."""
        queued = _QueuedCall(call, transport, self._breakers[call.request.model.name], next(self._tickets))
        self._timed_calls += call.is_timed
        deadline = asyncio.timeout(None)
        self._shared.deadlines[deadline] = queued.breaker
        try:
            async with deadline:
                await self._wait_for_prompt_cache(queued)
                reply: Answer | Missing | None = None
                while reply is None:
                    await self._slots.acquire(queued, queued.ticket)
                    try:
                        reply = await self._attempt(queued)
                    except Fault as fault:
                        reply = await self._handle_fault(queued, fault)
                return reply
        except TimeoutError:
            if missing := self._given_up(queued):
                return missing
            raise
        finally:
            del self._shared.deadlines[deadline]
            self._timed_calls -= call.is_timed
            queued.release_followers()
            self._slots.release(queued)

    def _given_up(self, queued: _QueuedCall) -> Missing | None:
        """The call's reply, if the run has stopped or its model is down."""
        return self._shared.stopped_with or queued.breaker.opened_with

    def _limit(self) -> int:
        # From outside, a wait behind our other calls looks like a slow answer. So timed calls go alone.
        if self._may_queue and self._timed_calls:
            return 1
        return self._limiter.limit

    async def _wait_for_prompt_cache(self, queued: _QueuedCall) -> None:
        """Lets one call with a long system prompt go first. Only its answer fills the provider's cache."""
        request = queued.call.request
        if not queued.transport.uses_prompt_cache(request):
            return
        prompt = (request.model.name, request.messages[0]["content"])
        if prompt in self._cached_prompts:
            await self._cached_prompts[prompt].wait()
        else:
            queued.prompt_is_cached = self._cached_prompts[prompt] = asyncio.Event()

    async def _attempt(self, queued: _QueuedCall) -> Answer | Missing:
        """Asks once, or raises Fault."""
        call, breaker = queued.call, queued.breaker
        await self._wait_out_pause(queued)
        answers_before = breaker.answers
        async with self._shared.ceiling:
            if missing := self._given_up(queued):
                return missing
            log.debug("%s: sending", call)
            with self._counted_in_flight(queued):
                answer, headers = await queued.transport.send(call.request)
        self._on_paid(call, answer)
        breaker.record_answer(answer.seconds)
        # Some of the calls in flight may be about to be refused, so count only as many as were answered.
        accepted = min(self._in_flight + 1, breaker.answers - answers_before)
        self._limiter.record_answer(answer.seconds, accepted)
        log.debug("%s: answered in %.2f s; up to %d calls at once", call, answer.seconds, self._limit())
        self._pause_if_allowance_is_low(headers, answer)
        if not call.is_readable(answer):
            raise Fault(FaultKind.UNREADABLE, "its reply could not be read")
        return answer

    @contextmanager
    def _counted_in_flight(self, queued: _QueuedCall) -> Iterator[None]:
        is_first_attempt = queued.retries.failures == 0
        queued.breaker.first_attempts_under_way += is_first_attempt
        self._in_flight += 1
        at_start = self._in_flight
        try:
            yield
        finally:
            queued.max_in_flight = max(at_start, self._in_flight)
            self._in_flight -= 1
            queued.breaker.first_attempts_under_way -= is_first_attempt

    async def _wait_out_pause(self, queued: _QueuedCall) -> None:
        waited_until = 0.0
        while self._paused_until > max(waited_until, self._clock.monotonic()):
            waited_until = self._paused_until
            await self._sleep(queued, waited_until - self._clock.monotonic())

    async def _sleep(self, queued: _QueuedCall, seconds: float) -> None:
        if seconds > 0 and not self._given_up(queued):
            await self._clock.async_sleep(seconds)

    def _pause_if_allowance_is_low(self, headers: Mapping[str, str], answer: Answer) -> None:
        tokens = answer.tokens.input + answer.tokens.output if answer.tokens else 0
        seconds = pause_from(headers, self._in_flight, tokens, self._clock.time())
        if seconds:
            log.debug("the provider's allowance is used up; pausing for %.1f s", seconds)
            self._paused_until = max(self._paused_until, self._clock.monotonic() + seconds)

    async def _handle_fault(self, queued: _QueuedCall, fault: Fault) -> Answer | Missing | None:
        """Gives the call's last reply, or waits and gives None if it is to be tried again."""
        call = queued.call
        log.debug("%s: %s", call, self._secrets.hide(fault.reason))
        if fault.kind is FaultKind.CONTEXT_FULL and queued.max_in_flight > 1:
            # An overflow fails every call in flight, so this limit is never probed again.
            self._limiter.lower_ceiling(queued.max_in_flight // 2)
            log.debug("%s: trying again with up to %d calls at once", call, self._limit())
            return None
        if fault.kind is FaultKind.FATAL:
            self._shared.stop(missing_for(call, fault).reason)
        reply = queued.retries.give_up(call, fault, queued.breaker)
        if reply is not None:
            return reply
        if fault.kind is FaultKind.TIMEOUT:
            self._watch_for_hang(queued, fault)
        await self._back_off(queued, fault)
        return None

    def _watch_for_hang(self, queued: _QueuedCall, fault: Fault) -> None:
        """Lets other calls go first after a timeout, and gives up on the model if it answers none of them."""
        queued.ticket = next(self._tickets)
        queued.release_followers()
        breaker = queued.breaker
        answers_before = breaker.answers

        def give_up_if_silent() -> None:
            if breaker.answers == answers_before:
                breaker.open(missing_for(queued.call, fault))
                self._shared.abandon(breaker)

        seconds = breaker.last_chance_seconds(self._timeout_seconds)
        if seconds is not None:
            asyncio.get_running_loop().call_later(seconds, give_up_if_silent)

    async def _back_off(self, queued: _QueuedCall, fault: Fault) -> None:
        is_overloaded = fault.kind in (FaultKind.RATE_LIMIT, FaultKind.TIMEOUT)
        if fault.status == 503 and queued.retries.failures >= MIN_503S_FOR_OVERLOAD:
            is_overloaded = True
        if is_busy_flex_tier(queued.call, fault):
            # Other customers fill it. With fewer calls at once, its slow answers would take hours.
            is_overloaded = False
        if is_overloaded:
            self._limiter.record_refusal()
        seconds = queued.retries.next_wait_seconds(queued.call, fault)
        log.debug("%s: trying again in %.2f s", queued.call, seconds)
        # The call keeps its slot while it waits, so a provider that refuses everything is left in peace.
        await self._sleep(queued, seconds)
        if is_overloaded:
            self._limiter.lower_limit()
            log.debug("the server is overloaded; up to %d calls at once", self._limit())
