"""Tries one run of an application until it answers, or until that is hopeless."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from prompttest.core.answer import Answer
from prompttest.models.calls import CodeError, Missing, MissingAnswerError, is_empty
from prompttest.models.providers import application
from prompttest.models.transport import cleaned
from prompttest.models.types import Request
from prompttest.models.user_code import CodeHungError
from prompttest.targets.command import CommandLauncher
from prompttest.targets.function import FunctionLauncher
from prompttest.targets.launch import DisturbedError, Outcome
from prompttest.targets.recorder.recording import Recording

MAX_FAILURES = 3
MAX_HANGS = 2
# With the attempts that other runs disturbed, which cost nothing more.
MAX_ATTEMPTS = 10
# With no answer in between, so many show that the application always hangs.
MAX_HANGS_IN_A_ROW = 5


@dataclass
class Health:
    """How one version of an application has been doing, over all its runs."""

    hangs_in_a_row: int = 0
    # Once set, it is not started again.
    failure: Missing | None = None


class Attempts:
    def __init__(
        self,
        launcher: CommandLauncher | FunctionLauncher,
        health: Health,
        recording_for: Callable[[str, Counter[str]], Recording],
        scope: str,
    ) -> None:
        """`scope` names the case and the run, in the same way for both versions."""
        self._launcher, self._health = launcher, health
        self._recording_for, self._scope = recording_for, scope
        self._failures = self._hangs = 0
        # The requests of failed attempts, which get new answers. Any other attempt gets the same ones again.
        self._spent: Counter[str] = Counter()
        self._recording = recording_for(scope, self._spent)

    async def until_answered(self, request: Request) -> tuple[Answer, Outcome, Recording]:
        """Raises MissingAnswerError."""
        was_empty = False
        for _ in range(MAX_ATTEMPTS):
            try:
                outcome = await self._launcher.attempt(application.describe(request), self._new_recording)
                answer = self._recording.unanswered() or _read(outcome)
            except DisturbedError:
                continue
            except CodeError as error:
                # An SDK raises for a request that was refused. That fails the run, as it does for a prompt.
                refused = self._recording.unanswered()
                if refused and refused.defect and not error.permanent:
                    return refused, Outcome(None, 0), self._recording
                self._count_failure(error, request)
                continue
            self._health.hangs_in_a_row = 0
            if self._recording.was_impatient:
                # What it said is a fallback. The model's answer is here now, and will come at once.
                self._count_failure(CodeError("it did not wait for its model's answer"), request)
            elif is_empty(answer) and not was_empty and not self._recording.occurrences:
                was_empty = True
            else:
                return answer, outcome, self._recording
        raise MissingAnswerError(
            Missing(f"{request.model}: its calls cannot be tied to its runs; set record: false")
        )

    def _new_recording(self, is_loading: bool) -> Recording:
        if self._health.failure:
            raise MissingAnswerError(self._health.failure)
        if is_loading:
            return self._recording_for("loading", Counter())
        self._recording = self._recording_for(self._scope, self._spent)
        return self._recording

    def _count_failure(self, error: CodeError, request: Request) -> None:
        """Raises MissingAnswerError if it is the last."""
        self._failures += 1
        if isinstance(error, CodeHungError):
            self._hangs += 1
            self._health.hangs_in_a_row += 1
        missing = Missing(f"{request.model}: {error}", permanent=True)
        if error.permanent or self._health.hangs_in_a_row >= MAX_HANGS_IN_A_ROW:
            self._health.failure = missing
        if self._health.failure or self._failures >= MAX_FAILURES or self._hangs >= MAX_HANGS:
            raise MissingAnswerError(missing)
        if not self._recording.was_impatient:
            self._spent = self._recording.occurrences


def _read(outcome: Outcome) -> Answer:
    try:
        return cleaned(application.read_value(outcome.value), outcome.seconds)
    except (LookupError, TypeError, AttributeError):
        raise CodeError("it must return text, or a mapping with text and tool_calls") from None
