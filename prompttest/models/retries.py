"""Whether a failed call is tried again, and when a model counts as down."""

import random
from dataclasses import dataclass

from prompttest.models.calls import Missing
from prompttest.models.faults import Fault, Kind

ATTEMPTS = {
    Kind.TEMPORARY: 8,
    Kind.UNREACHABLE: 8,
    Kind.TIMEOUT: 3,
    Kind.UNREADABLE: 3,
    Kind.CRASHED: 3,
    Kind.HUNG: 2,
}
# An address that has never answered is more likely wrong than down.
ATTEMPTS_IF_NEVER_REACHED = 4
ATTEMPTS_IF_LIMITED = 4
# These two count in first waits. The patience has to outlast a limit that is counted by the minute.
LONGEST_BACKOFF = 16
RATE_LIMIT_PATIENCE = 300
# Fewer calls than this may be failing for what they ask.
CALLS_THAT_SHOW_AN_OUTAGE = 5
# With this many, we no longer wait to see whether a slow answer is on its way.
CALLS_THAT_PROVE_AN_OUTAGE = 100


@dataclass(slots=True)
class Tries:
    """The failures of one call."""

    count: int = 0
    # Without 429, and without 503 while other calls get through: those only mean that it is not its turn.
    faults: int = 0
    # These two start again whenever the model has answered some other call.
    in_silence: int = 0
    waited_seconds: float = 0.0
    answers_seen: int = -1


class Health:
    """How one model has been doing. The lane's lock guards it."""

    def __init__(self) -> None:
        self.answers = 0
        self.first_tries_under_way = 0
        # Once set, it is the reply to every call that is still waiting.
        self.gone: Missing | None = None
        self._failing_calls = 0

    def answered(self) -> None:
        self.answers, self._failing_calls = self.answers + 1, 0

    def failed(self, fault: Fault, tries: Tries, reason: str, first_wait_seconds: float) -> float | Missing:
        """The seconds to wait before the next attempt, or the reply if there is to be none."""
        if fault.kind is Kind.NO_SUCH_MODEL and not self.answers:
            self.gone = Missing(reason, permanent=True)
            return self.gone
        # A model that has answered in this run is not retired, whatever one reply says.
        kind = Kind.TEMPORARY if fault.kind is Kind.NO_SUCH_MODEL else fault.kind
        others_get_through = 0 <= tries.answers_seen < self.answers
        if tries.answers_seen != self.answers:
            tries.answers_seen, tries.in_silence, tries.waited_seconds = self.answers, 0, 0.0
            self._failing_calls += 1
        tries.count += 1
        tries.in_silence += 1
        tries.faults += not (kind is Kind.RATE_LIMIT or (fault.status == 503 and others_get_through))

        if fault.is_final or self._is_spent(kind, tries, first_wait_seconds):
            missing = Missing(reason, permanent=kind in (Kind.CRASHED, Kind.HUNG))
            if not fault.is_final and self._is_down(kind, tries):
                self.gone = missing
            return missing
        if kind is Kind.UNREADABLE:
            return 0.0
        doublings = tries.in_silence if kind is Kind.RATE_LIMIT else max(0, tries.faults - 1)
        backoff = first_wait_seconds * min(1 << doublings, LONGEST_BACKOFF) * random.uniform(0.5, 1)
        wait = max(fault.wait_seconds or 0, backoff)
        tries.waited_seconds += wait
        return wait

    def _is_spent(self, kind: Kind, tries: Tries, first_wait_seconds: float) -> bool:
        if kind is Kind.RATE_LIMIT:
            patience = RATE_LIMIT_PATIENCE * first_wait_seconds
            return tries.in_silence >= ATTEMPTS_IF_LIMITED and tries.waited_seconds >= patience
        never_reached = kind is Kind.UNREACHABLE and not self.answers
        return tries.faults >= (ATTEMPTS_IF_NEVER_REACHED if never_reached else ATTEMPTS[kind])

    def _is_down(self, kind: Kind, tries: Tries) -> bool:
        """Several calls fail, and nothing was answered through all of this one's attempts."""
        needed = CALLS_THAT_PROVE_AN_OUTAGE if self.first_tries_under_way else CALLS_THAT_SHOW_AN_OUTAGE
        return (
            kind not in (Kind.CRASHED, Kind.UNREADABLE)
            and self._failing_calls >= needed
            and tries.in_silence >= tries.faults
        )
