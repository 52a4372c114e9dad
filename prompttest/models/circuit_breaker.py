"""Notices that a model is down, so that its remaining calls are not made."""

import logging

from prompttest.models.calls import Missing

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
