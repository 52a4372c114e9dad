"""Asks for answers, has them judged and checks them. The gate, blame and coverage all run through here."""

import queue
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from prompttest.checks import judge as judging
from prompttest.checks.check import Judgement, Subject
from prompttest.errors import InputError
from prompttest.gate.progress import Progress
from prompttest.gate.runs import Run, without_keys
from prompttest.models.calls import Call, CodeError, Missing, Reply, is_empty
from prompttest.models.client import Client
from prompttest.models.types import Answer, Model, Request
from prompttest.models.user_code import CodeHungError
from prompttest.suite.types import Case

# After a fatal fault, how long the answers that are already paid for may take to arrive.
GRACE_SECONDS = 2
# A python check that has hung this often is not called again.
MOST_HANGS = 2


@dataclass(frozen=True, slots=True)
class Batch:
    """Several runs of one request."""

    case: Case
    request: Request
    count: int
    start: int = 0
    side: Literal["baseline", "candidate"] = "candidate"
    # First runs have none, so they serve every comparison. Any other series is fresh for its own purpose.
    series: str = ""

    def call(self, offset: int, latency_limit_seconds: float | None = None) -> Call:
        run = f"{self.series}#{self.start + offset}"
        return Call(self.request, run, self.side, None, latency_limit_seconds)


def _latency_limits(batches: Sequence[Batch]) -> dict[str, float]:
    """The strictest for each request, because cases that send the same one share its answers."""
    limits: dict[str, float] = {}
    for batch in batches:
        for check in batch.case.checks:
            if limit := check.test.latency_limit_seconds:
                limits[batch.request.key] = min(limit, limits.get(batch.request.key, limit))
    return limits


@dataclass(slots=True)
class _Slot:
    """One run on its way."""

    case: Case
    judgements: dict[str, Judgement]
    answer: Answer | None = None
    run: Run | None = None


class Runner:
    def __init__(
        self,
        client: Client,
        judge: Model | None,
        call_code: Callable[..., tuple[Any, float]],
        progress: Progress,
    ) -> None:
        self._client, self._judge, self._call_code, self._progress = client, judge, call_code, progress
        # One example for each model that has served each of the suite's models.
        self._served: dict[tuple[str, str | None], tuple[Call, Answer]] = {}
        self._hangs: dict[str, list[CodeHungError]] = defaultdict(list)

    def take_outdated(self) -> bool:
        """Whether a cached answer that was used has since turned out to be another served model's."""
        outdated = any(self._client.is_outdated(*example) for example in self._served.values())
        if outdated:
            self._served.clear()
        return outdated

    def run(self, batches: Sequence[Batch]) -> list[list[Run]]:
        slots = [[_Slot(batch.case, {}) for _ in range(batch.count)] for batch in batches]
        inbox: queue.SimpleQueue[tuple[Call, _Slot, str | None, Reply | BaseException]] = queue.SimpleQueue()

        def ask(call: Call, slot: _Slot, criterion: str | None) -> None:
            self._client.submit(call, lambda reply: inbox.put((call, slot, criterion, reply)))

        waiting = sum(batch.count for batch in batches)
        self._progress.add(waiting)
        limits = _latency_limits(batches)
        # Run by run, so that both versions and all cases meet the same minutes of the provider's day.
        for offset in range(max((batch.count for batch in batches), default=0)):
            for batch, row in zip(batches, slots, strict=True):
                if offset < batch.count:
                    ask(batch.call(offset, limits.get(batch.request.key)), row[offset], None)

        give_up_at = float("inf")
        while waiting and time.monotonic() < give_up_at:
            try:
                call, slot, criterion, reply = inbox.get(timeout=0.25)
            except queue.Empty:
                if self._client.stop_reason:
                    give_up_at = min(give_up_at, time.monotonic() + GRACE_SECONDS)
                continue
            if isinstance(reply, BaseException):
                raise reply
            if isinstance(reply, Answer):
                self._served[call.request.model.settings, reply.served_model] = (call, reply)
            if slot.run is None:
                slot.run = self._receive(call, slot, criterion, reply, ask)
                if slot.run:
                    waiting -= 1
                    self._progress.advance()
        stopped = Run(None, error=self._client.stop_reason)
        return [[without_keys(slot.run or stopped, self._client.secrets) for slot in row] for row in slots]

    def _receive(
        self,
        call: Call,
        slot: _Slot,
        criterion: str | None,
        reply: Reply,
        ask: Callable[[Call, _Slot, str], None],
    ) -> Run | None:
        """The run, once this reply completes it."""
        case = slot.case
        if isinstance(reply, Missing):
            if slot.answer:
                return Run(None, slot.answer.text, error=f"the judge {reply.reason}")
            return Run(None, error=reply.reason, permanent=reply.permanent)
        if criterion is None:
            slot.answer = reply
            for each in () if reply.unusable else case.criteria:
                assert self._judge
                request = judging.build_request(
                    self._judge, each, case.turns, case.variables, self._for_judge(reply)
                )
                ask(
                    Call(request, f"judge {self._client.key_of(call)}", readable=judging.is_readable),
                    slot,
                    each,
                )
        elif judgement := judging.read_judgement(reply):
            slot.judgements[criterion] = judgement
        else:
            return Run(None, error="the judge's cached reply could not be read; clear the cache")
        assert slot.answer
        if not slot.answer.unusable and len(slot.judgements) < len(case.criteria):
            return None
        return self._grade(case, slot.answer, slot.judgements)

    def _for_judge(self, answer: Answer) -> Answer:
        """The judge may be at another provider, which must not be sent this one's key."""
        shown = without_keys(Run(None, answer.text, tool_calls=answer.tool_calls), self._client.secrets)
        return replace(answer, text=shown.text, tool_calls=shown.tool_calls)

    def _call_check(self, function: str, *arguments: Any) -> tuple[Any, float]:
        hangs = self._hangs[function]
        if len(hangs) >= MOST_HANGS:
            raise CodeError(str(hangs[-1]))
        try:
            return self._call_code(function, *arguments)
        except CodeHungError as error:
            hangs.append(error)
            raise

    def _grade(
        self,
        case: Case,
        answer: Answer,
        judgements: dict[str, Judgement],
    ) -> Run:
        subject = Subject(answer, case.turns, case.variables, judgements, self._call_check)
        try:
            reasons = [(check.name, answer.unusable or check.test.failure(subject)) for check in case.checks]
        except (CodeError, InputError) as error:
            return Run(None, answer.text, error=str(error), check_crashed=True)
        failures = {name: reason for name, reason in reasons if reason is not None}
        ordered = {criterion: judgements[criterion] for criterion in case.criteria if criterion in judgements}
        return Run(
            not failures,
            answer.text,
            failures,
            ordered,
            answer.tool_calls,
            answer.seconds,
            answer.served_model,
            answer.unusable,
            empty=is_empty(answer),
        )
