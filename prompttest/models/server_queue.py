"""The queue in front of one server, or of one vendor's model: it paces calls and retries them."""

import asyncio
import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from prompttest.core.answer import Answer
from prompttest.core.secrets import Secrets
from prompttest.models.calls import Call, Missing, is_empty
from prompttest.models.circuit_breaker import CircuitBreaker
from prompttest.models.concurrency import Capacity, ConcurrencyLimiter
from prompttest.models.faults import Fault, FaultKind, pause_from
from prompttest.models.latency_guard import CallTiming, LatencyGuard
from prompttest.models.places import Places
from prompttest.models.retries import Retries, missing_for
from prompttest.models.settings import Settings
from prompttest.models.shared_limits import AbandonedError, SharedLimits
from prompttest.models.transport import Transport

# Some servers say 503 where they mean "too many at once". Chance seldom fails one call this often.
MIN_503S_FOR_OVERLOAD = 3

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _QueuedCall:
    call: Call
    transport: Transport
    on_paid: Callable[[Call, Answer], None]
    breaker: CircuitBreaker
    # Its place in the queue, which it keeps for a retry, so that the versions stay interleaved.
    number: int
    retries: Retries = field(default_factory=Retries)
    was_empty: bool = False
    # The most calls that were in flight at the start or the end of its last attempt.
    max_in_flight: int = 0
    # Set on the first call with a long system prompt: the others wait for this event.
    prompt_is_cached: asyncio.Event | None = None

    def release_followers(self) -> None:
        if self.prompt_is_cached:
            self.prompt_is_cached.set()


class ServerQueue:
    def __init__(
        self, capacity: Capacity, settings: Settings, limits: SharedLimits, secrets: Secrets
    ) -> None:
        self._clock, self._timeout_seconds = settings.clock, settings.timeout_seconds
        self._limits, self._secrets = limits, secrets
        self._limiter = ConcurrencyLimiter(capacity, settings.concurrency, settings.timeout_seconds)
        self._guard = LatencyGuard() if capacity.may_queue else None
        self._places = Places(self._limit)
        self._numbers = itertools.count()
        # By the model's name.
        self._breakers: dict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
        # By the model's name and the system prompt.
        self._cached_prompts: dict[tuple[str, str], asyncio.Event] = {}
        self._in_flight = 0
        self._timed_calls = 0
        self._paused_until = 0.0

    async def send(
        self, call: Call, transport: Transport, on_paid: Callable[[Call, Answer], None]
    ) -> Answer | Missing:
        """Makes the call when its turn comes. `on_paid` hears of every answer, also of one thrown away."""
        breaker = self._breakers[call.request.model.name]
        queued = _QueuedCall(call, transport, on_paid, breaker, next(self._numbers))
        is_timed = call.latency_limit_seconds is not None
        self._timed_calls += is_timed
        await self._wait_for_prompt_cache(queued)
        await self._places.take(queued.number)
        try:
            return await self._send_with_retries(queued)
        except AbandonedError:
            missing = self._limits.stopped_with or breaker.opened_with
            assert missing
            return missing
        finally:
            self._timed_calls -= is_timed
            queued.release_followers()
            self._places.give_back()

    def _limit(self) -> int:
        if self._guard and self._timed_calls:
            return min(self._limiter.limit, self._guard.limit)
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

    async def _send_with_retries(self, queued: _QueuedCall) -> Answer | Missing:
        while True:
            await self._wait_out_pause(queued)
            try:
                reply: Answer | Missing | None = await self._attempt(queued)
            except Fault as fault:
                reply = await self._handle_fault(queued, fault)
            if reply is not None:
                return reply
            await self._places.take_again(queued.number)

    async def _wait_out_pause(self, queued: _QueuedCall) -> None:
        waited_until = 0.0
        while self._paused_until > max(waited_until, self._clock.monotonic()):
            waited_until = self._paused_until
            await self._sleep(queued, waited_until - self._clock.monotonic())

    async def _sleep(self, queued: _QueuedCall, seconds: float) -> None:
        if seconds > 0:
            await self._limits.unless_abandoned(queued.breaker, self._clock.async_sleep, seconds)

    async def _attempt(self, queued: _QueuedCall) -> Answer | None:
        """Asks once. None means that the answer does not count, and is to be asked for again."""
        call, breaker = queued.call, queued.breaker
        answers_before = breaker.answers
        async with self._limits.ceiling:
            answer, headers, timing = await self._transmit(queued)
        queued.on_paid(call, answer)
        breaker.record_answer(answer.seconds)
        # Some of the calls in flight may be about to be refused, so count only as many as were answered.
        accepted = min(timing.in_flight_at_end, breaker.answers - answers_before)
        self._limiter.record_answer(answer.seconds, accepted)
        log.debug("%s: answered in %.2f s; up to %d calls at once", call, answer.seconds, self._limit())
        self._pause_if_allowance_is_low(headers, answer, timing)

        if self._guard and not self._guard.accepts(timing, call.latency_limit_seconds):
            log.debug("%s: our other calls may have held it up; asking again, alone", call)
            return None
        if not call.is_readable(answer):
            raise Fault(FaultKind.UNREADABLE, "its reply could not be read")
        if is_empty(answer) and not queued.was_empty:
            log.debug("%s: the answer is empty; asking once more", call)
            queued.was_empty = True
            return None
        return answer

    async def _transmit(self, queued: _QueuedCall) -> tuple[Answer, Mapping[str, str], CallTiming]:
        async def send() -> tuple[Answer, Mapping[str, str], float]:
            log.debug("%s: sending", queued.call)
            answer, headers = await queued.transport.send(queued.call.request)
            return answer, headers, self._clock.monotonic()

        is_first_attempt = queued.retries.failures == 0
        queued.breaker.first_attempts_under_way += is_first_attempt
        self._in_flight += 1
        at_start = self._in_flight
        try:
            answer, headers, finished = await self._limits.unless_abandoned(queued.breaker, send)
            return answer, headers, CallTiming(finished - answer.seconds, finished, at_start, self._in_flight)
        finally:
            queued.max_in_flight = max(at_start, self._in_flight)
            self._in_flight -= 1
            queued.breaker.first_attempts_under_way -= is_first_attempt

    def _pause_if_allowance_is_low(
        self, headers: Mapping[str, str], answer: Answer, timing: CallTiming
    ) -> None:
        tokens = answer.tokens.input + answer.tokens.output if answer.tokens else 0
        seconds = pause_from(headers, timing.in_flight_at_end - 1, tokens, self._clock.time())
        if seconds:
            log.debug("the provider's allowance is used up; pausing for %.1f s", seconds)
            self._paused_until = max(self._paused_until, timing.finished + seconds)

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
            self._limits.stop(missing_for(call, fault).reason)
        reply = queued.retries.give_up(call, fault, queued.breaker)
        if reply is not None:
            return reply
        if fault.kind is FaultKind.TIMEOUT:
            self._watch_for_hang(queued, fault)
        await self._back_off(queued, fault)
        return None

    def _watch_for_hang(self, queued: _QueuedCall, fault: Fault) -> None:
        """Lets other calls go first after a timeout, and gives up on the model if it answers none of them."""
        queued.number = next(self._numbers)
        queued.release_followers()
        breaker = queued.breaker
        answers_before = breaker.answers

        def give_up_if_silent() -> None:
            if breaker.answers == answers_before:
                breaker.open(missing_for(queued.call, fault))
                self._limits.abandon(breaker)

        seconds = breaker.last_chance_seconds(self._timeout_seconds)
        if seconds is not None:
            asyncio.get_running_loop().call_later(seconds, give_up_if_silent)

    async def _back_off(self, queued: _QueuedCall, fault: Fault) -> None:
        is_overloaded = fault.kind in (FaultKind.RATE_LIMIT, FaultKind.TIMEOUT)
        if fault.status == 503 and queued.retries.failures >= MIN_503S_FOR_OVERLOAD:
            is_overloaded = True
        if is_overloaded:
            self._limiter.record_refusal()
        seconds = queued.retries.next_wait_seconds(fault)
        log.debug("%s: trying again in %.2f s", queued.call, seconds)
        # The call keeps its place while it waits, so a provider that refuses everything is left in peace.
        await self._sleep(queued, seconds)
        if is_overloaded:
            self._limiter.give_up_place()
            log.debug("the server is overloaded; up to %d calls at once", self._limit())
