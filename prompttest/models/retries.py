"""Whether a failed call is tried again, after how long, and when its model counts as down."""

import logging
from dataclasses import dataclass

from prompttest.core.answer import Answer
from prompttest.core.retries import Backoff
from prompttest.models.calls import Call, Missing
from prompttest.models.faults import Fault, FaultKind

BACKOFF = Backoff(first_seconds=0.25, max_seconds=4)
MAX_ATTEMPTS = {
    FaultKind.TEMPORARY: 8,
    FaultKind.UNREACHABLE: 8,
    # This one counts only for a model that has answered, where it must be a stray reply.
    FaultKind.NO_SUCH_MODEL: 8,
    FaultKind.TIMEOUT: 3,
    FaultKind.UNREADABLE: 3,
    FaultKind.CONTEXT_FULL: 3,
}
# An address that has never answered is more likely wrong than down.
MAX_ATTEMPTS_IF_NEVER_REACHED = 4
# A rate-limited call gives up only after both of these. They outlast a limit that is counted by the minute.
RATE_LIMIT_ATTEMPTS = 4
RATE_LIMIT_SECONDS = 75
# A flex tier refuses calls for as long as its provider is busy, and the vendors' manuals allow 15 minutes.
FLEX_BACKOFF = Backoff(first_seconds=1, max_seconds=60)
FLEX_BUSY_SECONDS = 900
# Fewer calls than this may be failing because of what they ask.
MIN_FAILING_CALLS = 5
# With this many, we no longer wait to see whether a slow first answer is on its way.
MIN_FAILING_CALLS_IF_WAITING = 100
# After a timeout, a silent model has this share of another timeout to answer anything at all.
LAST_CHANCE_SHARE = 0.2

log = logging.getLogger(__name__)


class CircuitBreaker:
    """How one model has been doing. Once open, it stays open for the rest of the run."""

    def __init__(self) -> None:
        self.answers = 0
        # The calls that have failed since the last answer.
        self.failing_calls = 0
        self.first_attempts_under_way = 0
        # Once set, it is the reply to every call that is still waiting.
        self.opened_with: Missing | None = None
        self._slowest_seconds = 0.0

    def record_answer(self, seconds: float) -> None:
        self.answers += 1
        self.failing_calls = 0
        self._slowest_seconds = max(self._slowest_seconds, seconds)

    def open(self, missing: Missing) -> None:
        if self.opened_with is None:
            log.debug("a model is down, and gets no more calls")
            self.opened_with = missing

    @property
    def sees_outage(self) -> bool:
        if self.first_attempts_under_way:
            return self.failing_calls >= MIN_FAILING_CALLS_IF_WAITING
        return self.failing_calls >= MIN_FAILING_CALLS

    def last_chance_seconds(self, timeout_seconds: float) -> float | None:
        """After a timeout, how much more silence shows that the model hangs. None if it may be this call."""
        if self.answers and self.failing_calls < MIN_FAILING_CALLS:
            return None
        return max(LAST_CHANCE_SHARE * timeout_seconds, 2 * self._slowest_seconds)


def missing_for(call: Call, fault: Fault, permanent: bool = False) -> Missing:
    return Missing(f"{call.request.model}: {fault.reason}", permanent)


def is_busy_flex_tier(call: Call, fault: Fault) -> bool:
    """OpenAI says so with 429, Groq with 498 and Gemini with 503."""
    return call.request.model.is_flex and (fault.kind is FaultKind.RATE_LIMIT or fault.status == 503)


def _refused(call: Call, fault: Fault) -> Answer | Missing:
    """A refusal fails the run, since the prompt caused it. A judge's or simulator's says nothing."""
    if call.purpose != "answer":
        return missing_for(call, fault)
    return Answer("", defect=fault.reason)


@dataclass(slots=True)
class Retries:
    """The failed attempts of one call."""

    failures: int = 0
    # Without those that only mean "not your turn": a 429, or a 503 while other calls get through.
    counted_failures: int = 0
    # These two start again whenever the model answers another call.
    failures_since_answer: int = 0
    seconds_waited_since_answer: float = 0.0
    # How many answers the model had given when this call last failed.
    answers_seen: int = 0

    def give_up(self, call: Call, fault: Fault, breaker: CircuitBreaker) -> Answer | Missing | None:
        """Counts a fault, and gives the call's last reply, or None if it is to be tried again.

        Opens the circuit breaker if the fault shows that the model is down.
        """
        if fault.kind is FaultKind.REFUSED:
            return _refused(call, fault)
        if fault.kind in (FaultKind.REJECTED, FaultKind.FATAL):
            return missing_for(call, fault, permanent=fault.kind is FaultKind.REJECTED)
        if fault.kind is FaultKind.NO_SUCH_MODEL and not breaker.answers:
            breaker.open(missing_for(call, fault, permanent=True))
            return breaker.opened_with

        self._record(call, fault, breaker)
        if not self._are_used_up(call, fault, breaker):
            return None
        if fault.kind is FaultKind.CONTEXT_FULL:
            # It does not fit even when it is sent alone.
            return _refused(call, fault)
        missing = missing_for(call, fault)
        if is_busy_flex_tier(call, fault):
            remedy = "its flex tier stays busy; run again later, or take service_tier out of params"
            missing = Missing(f"{call.request.model}: {remedy} ({fault.reason})")
        if self._show_outage(fault, breaker):
            breaker.open(missing)
        return missing

    def _record(self, call: Call, fault: Fault, breaker: CircuitBreaker) -> None:
        others_get_through = self.failures > 0 and breaker.answers > self.answers_seen
        if self.failures == 0 or others_get_through:
            self.failures_since_answer = 0
            self.seconds_waited_since_answer = 0.0
            breaker.failing_calls += 1
        self.answers_seen = breaker.answers
        self.failures += 1
        self.failures_since_answer += 1
        is_busy = fault.kind is FaultKind.RATE_LIMIT or (fault.status == 503 and others_get_through)
        if not is_busy and not is_busy_flex_tier(call, fault):
            self.counted_failures += 1

    def _are_used_up(self, call: Call, fault: Fault, breaker: CircuitBreaker) -> bool:
        if fault.is_final:
            return True
        if is_busy_flex_tier(call, fault):
            return self.seconds_waited_since_answer >= FLEX_BUSY_SECONDS
        if fault.kind is FaultKind.RATE_LIMIT:
            has_waited = self.seconds_waited_since_answer >= RATE_LIMIT_SECONDS
            return has_waited and self.failures_since_answer >= RATE_LIMIT_ATTEMPTS
        if fault.kind is FaultKind.UNREACHABLE and not breaker.answers:
            return self.counted_failures >= MAX_ATTEMPTS_IF_NEVER_REACHED
        return self.counted_failures >= MAX_ATTEMPTS[fault.kind]

    def _show_outage(self, fault: Fault, breaker: CircuitBreaker) -> bool:
        """Whether several calls are failing, and nothing was answered through all of this one's attempts."""
        if fault.is_final or fault.kind is FaultKind.UNREADABLE:
            return False
        return breaker.sees_outage and self.failures_since_answer >= self.counted_failures

    def next_wait_seconds(self, call: Call, fault: Fault) -> float:
        """Draws the wait before the next attempt, and counts it as waited."""
        if fault.kind in (FaultKind.UNREADABLE, FaultKind.TIMEOUT):
            return 0.0
        if is_busy_flex_tier(call, fault):
            seconds = FLEX_BACKOFF.wait_seconds(self.failures_since_answer, fault.wait_seconds)
        elif fault.kind is FaultKind.RATE_LIMIT:
            # It starts at twice the usual wait.
            seconds = BACKOFF.wait_seconds(self.failures_since_answer + 1, fault.wait_seconds)
        else:
            seconds = BACKOFF.wait_seconds(max(1, self.counted_failures), fault.wait_seconds)
        self.seconds_waited_since_answer += seconds
        return seconds
