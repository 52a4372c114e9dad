"""The calls of one run as they pass the recorder, and the time that they take."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from math import inf

from prompttest.apps.recorder.forwarding import (
    ForwardingTransport,
    RecordedReply,
    RecordedRequest,
    api_key_of,
    outgoing,
    read_call,
    rewritten,
)
from prompttest.apps.recorder.proxy import Connection, Incoming, refusal
from prompttest.apps.recorder.reading import hashed_lines, prompts_in, tool_messages
from prompttest.core.answer import Answer
from prompttest.core.secrets import Secrets
from prompttest.core.transcript import ApplicationTrace, Step, Transcript
from prompttest.models.calls import Call, Missing, MissingAnswerError, Side
from prompttest.models.client import Client
from prompttest.models.faults import Fault
from prompttest.suite.application import Rewrite

# An application that makes more in one run is taken to be in a loop.
MAX_CALLS_PER_RUN = 500
# From a route that is not recorded, such as moderation, these mean that the provider did not do its part.
_OUTAGE_STATUSES = (401, 402, 403, 408, 429)


@dataclass
class _MadeCall:
    request: RecordedRequest
    # How often the run had sent this request before.
    occurrence: int
    # What it sent, apart from the date and the time.
    lines: set[int]
    # None until the provider has replied.
    step: Step | None = None
    is_error: bool = False


class _Stopwatch:
    """Tells the application's own time from the time in which it waits for a recorded call."""

    def __init__(self) -> None:
        self.is_idle = asyncio.Event()
        self.is_idle.set()
        # What the calls would have taken without our queue and our cache.
        self.model_seconds = 0.0
        self._own_seconds, self._idle_since = 0.0, time.monotonic()
        self._under_way = 0

    @property
    def own_seconds(self) -> float:
        if self._under_way:
            return self._own_seconds
        return self._own_seconds + time.monotonic() - self._idle_since

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._own_seconds = self.own_seconds
        self._under_way += 1
        self.is_idle.clear()
        try:
            yield
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._idle_since = time.monotonic()
                self.is_idle.set()


class Recording:
    def __init__(
        self,
        client: Client,
        secrets: Secrets,
        transport_to: Callable[[str], ForwardingTransport],
        scope: str,
        side: Side,
        read_cache: bool,
        keeps_prompts: bool,
        at_model_speed: bool,
        rewrite: Rewrite,
        is_timed: bool,
    ) -> None:
        """Answers are shared within `scope`. With `at_model_speed`, each takes as long as it first did."""
        self._client, self._secrets, self._transport_to = client, secrets, transport_to
        self._scope, self._side, self._read_cache = scope, side, read_cache
        self._keeps_prompts, self._at_model_speed = keeps_prompts, at_model_speed
        self._rewrite, self._is_timed = rewrite, is_timed
        # Is given the reason once a call cannot be had. Whatever the application then says is not scored.
        self.missing: asyncio.Future[Missing] = asyncio.get_running_loop().create_future()
        # Why the run fails: the application hung up on an answer that the model took longer to give.
        self.gave_up: str | None = None
        # It stopped waiting only because of us, so the run says nothing, and is to be done again.
        self.was_held_up = False
        # It stopped waiting, for whatever reason. Such an application must get its answers in time.
        self.was_impatient = False
        # In the order in which they were made.
        self._calls: list[_MadeCall] = []
        # Those of this run's earlier attempts that it has not made again yet.
        self._earlier: list[_MadeCall] = []
        self._occurrences: Counter[str] = Counter()
        self._sent: set[int] = set()
        self._spoiled: list[str] = []
        self._given_ids: set[str] = set()
        # By path: why the last request to a route that is not recorded failed.
        self._outages: dict[str, str] = {}
        self._stopwatch = _Stopwatch()
        self._turn_ended_at: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        self._calls_taken, self._seconds_taken = 0, 0.0
        self._passes_answer_on = True
        # How much longer than the model took it has had to wait for its answers.
        self.held_seconds = 0.0
        self._max_calls: float = MAX_CALLS_PER_RUN
        self._part_for: Callable[[Connection], Recording] | None = None

    @property
    def steps(self) -> list[Step]:
        """The calls that a model has answered so far."""
        return [call.step for call in self._calls if call.step and not call.is_error]

    def split_by(self, name_at: Callable[[int], str | None]) -> dict[str | None, "Recording"]:
        """Keeps calls apart by the name that their connection's port has. Those with none stay here.

        The parts fill in as the calls come. They share this recording's answers, its clock and its fate.
        """
        parts: dict[str | None, Recording] = {None: self}
        # Only `max-calls` can bound a whole run of tests.
        self._max_calls = inf

        def part_for(connection: Connection) -> Recording:
            name = name_at(connection.peer_port)
            if name not in parts:
                part = parts[name] = copy(self)
                part._calls, part._sent, part._spoiled, part.held_seconds = [], set(), [], 0.0
            return parts[name]

        self._part_for = part_for
        return parts

    def repeat(self, attempts: Sequence["Recording"]) -> None:
        """Gives it the answers that these got, even if the time in a prompt has moved on."""
        self._earlier = [call for attempt in attempts for call in attempt._calls]

    @property
    def own_seconds(self) -> float:
        """How long the application has worked while it waited for no recorded call."""
        return self._stopwatch.own_seconds

    def fail(self, missing: Missing) -> None:
        if not self.missing.done():
            self.missing.set_result(missing)

    def start_turn(self) -> None:
        """The time until now was its user's, and is no part of its next answer's."""
        self._seconds_taken = self.own_seconds + self._stopwatch.model_seconds

    async def finish(self) -> None:
        """Ends a turn, and waits for the calls under way. Raises MissingAnswerError."""
        self._turn_ended_at.set_result(time.monotonic())
        self._turn_ended_at = asyncio.get_running_loop().create_future()
        if not self.missing.done():
            await self._stopwatch.is_idle.wait()
        for reason in self._outages.values():
            self.fail(Missing(reason))
        if self.missing.done():
            raise MissingAnswerError(self.missing.result())

    def take_reply(self, answer: Answer) -> Transcript:
        """Makes the transcript of the turn in which the application gave this answer."""
        calls, self._calls_taken = self._calls[self._calls_taken :], len(self._calls)
        steps = [call.step for call in calls if call.step and not call.is_error]
        so_far = self.own_seconds + self._stopwatch.model_seconds
        answer = replace(answer, seconds=round(so_far - self._seconds_taken, 3))
        if not steps:
            self._passes_answer_on = False
            # It may have called a model unseen, so its tokens and its cost are not known.
            unseen = Step((), answer, None, None, None, answer.seconds, cached=False)
            return Transcript((unseen,), answer, answer.seconds)
        self._passes_answer_on &= answer.text.strip() == steps[-1].answer.text.strip()
        answer = replace(answer, served_model=steps[-1].answer.served_model)
        messages = tool_messages(steps, {call.name for call in answer.tool_calls})
        return Transcript(tuple(steps), answer, answer.seconds, messages)

    def trace(self) -> ApplicationTrace:
        answers = [(call.request, call.step.answer) for call in self._calls if call.step]
        prompts = []
        if self._keeps_prompts:
            prompts = prompts_in([(request, answer.text) for request, answer in answers])
        served = [(request.model.name, answer.served_model) for request, answer in answers]
        return ApplicationTrace(
            recorded_calls=len(self._calls),
            prompts=tuple(map(self._secrets.hide, prompts)),
            sent=frozenset(self._sent),
            served_models=frozenset((asked, model) for asked, model in served if model),
            spoiled_calls=tuple(map(self._secrets.hide, self._spoiled)),
            passes_answer_on=self._passes_answer_on,
        )

    async def handle(self, incoming: Incoming, connection: Connection) -> None:
        """Every request to a recorded server comes through here."""
        key = api_key_of(incoming)
        # AWS's signature is new for each request, and gives no key away.
        if not key.startswith("AWS4-"):
            self._secrets.add([key])
        try:
            if self.missing.done():
                raise MissingAnswerError(self.missing.result())
            last_model = self._calls[-1].request.model.name if self._calls else ""
            request = read_call(incoming, self._given_ids, last_model)
            if request and request.api and self._rewrite:
                request = read_call(rewritten(incoming, self._rewrite), self._given_ids, last_model)
            if request is None:
                await self._pass_on(incoming, connection)
                return
            part = self._part_for(connection) if self._part_for else self
            with self._stopwatch.waiting():
                await part._answer(request, connection)
        except MissingAnswerError as error:
            self.fail(Missing(str(error), error.permanent))
            await connection.send(refusal(self._secrets.hide(str(error))))
        except Exception as error:
            # A mistake in the user's settings, or a bug of ours, must not pass for the application's crash.
            if not self.missing.done():
                self.missing.set_exception(error)
            await connection.send(refusal("the recorder failed"))

    async def _answer(self, request: RecordedRequest, connection: Connection) -> None:
        started, model_seconds_before = time.monotonic(), self._stopwatch.model_seconds
        ends = (connection.hung_up_at, self._turn_ended_at)
        step, recorded = await self._ask(request)
        self.held_seconds += max(0.0, time.monotonic() - started - step.seconds)
        silent_seconds = step.seconds - recorded.streaming_seconds
        seconds_left = started + silent_seconds - time.monotonic()
        if self._at_model_speed and seconds_left > 0:
            await asyncio.wait(ends, timeout=seconds_left, return_when=asyncio.FIRST_COMPLETED)

        stopped_at = [end.result() for end in ends if end.done()]
        if stopped_at:
            waited = max(0.0, min(stopped_at) - started)
            self._note_impatience(waited, silent_seconds, has_hung_up=connection.hung_up_at.done())
        # Calls that overlap do not add up.
        seconds = min([step.seconds, *(each - started for each in stopped_at)])
        self._stopwatch.model_seconds = max(self._stopwatch.model_seconds, model_seconds_before + seconds)
        seconds_left = started + step.seconds - time.monotonic()
        is_paced = self._at_model_speed and not stopped_at and seconds_left > 0
        await connection.send(recorded.reply, seconds_left if is_paced else 0)
        self.was_impatient |= connection.hung_up_at.done()

    def _note_impatience(self, waited: float, silent_seconds: float, has_hung_up: bool) -> None:
        """Decides whose fault it is that the application went on without an answer. The first time counts.

        One that answers while a call is still open may have left it in the background on purpose. That
        does not fail the run: if its answer is a fallback, the checks see that.
        """
        self.was_impatient = True
        if self.gave_up or self.was_held_up:
            return
        if waited >= silent_seconds:
            self.was_held_up = True
        elif has_hung_up:
            self.gave_up = (
                f"the application stopped waiting after {waited:.1f} s, "
                f"and the model took {silent_seconds:.1f} s to answer"
            )

    async def _ask(self, request: RecordedRequest) -> tuple[Step, RecordedReply]:
        occurrence = self._occurrences[request.key]
        self._occurrences[request.key] += 1
        made = _MadeCall(request, occurrence, hashed_lines(request, occurrence))
        self._sent |= made.lines
        if request.api:
            if len(self._calls) >= self._max_calls:
                reason = f"the application made over {MAX_CALLS_PER_RUN} calls in one run"
                raise MissingAnswerError(Missing(reason, permanent=True))
            self._calls.append(made)
        alike = [call for call in self._earlier if call.lines == made.lines]
        # Requests may differ in nothing but a time that they are about, and come in any order.
        earlier = min(alike, key=lambda call: call.request.key != request.key, default=None)
        if earlier:
            self._earlier.remove(earlier)
        step = await self._client.ask(self._call_for(earlier or made))
        recorded = RecordedReply.of(step.answer)
        made.step = replace(step, answer=replace(step.answer, raw_turn=None))
        made.is_error = recorded.is_error
        if step.answer.defect:
            self._spoiled.append(step.answer.defect)
        self._given_ids.update(call.id for call in step.answer.tool_calls if call.id)
        return step, recorded

    def _call_for(self, made: _MadeCall) -> Call:
        request, repeat_id = made.request, f"{self._scope}.{made.occurrence}"
        transport = self._transport_to(request.incoming.upstream.origin)
        call = Call(request, repeat_id, self._side, transport=transport, read_cache=self._read_cache)
        call = replace(call, is_timed=self._is_timed)
        if request.api is None:
            # Embeddings are not drawn at random, so all runs can share them.
            return replace(call, repeat_id="embeddings", read_cache=True)
        if not request.may_be_shared:
            return replace(call, repeat_id=f"{repeat_id} {self._side}", read_cache=False, write_cache=False)
        return call

    async def _pass_on(self, incoming: Incoming, connection: Connection) -> None:
        """Sends a request on once, on the application's own time. Its retries can make good a failure."""
        path = incoming.path.partition("?")[0]
        try:
            reply = await self._transport_to(incoming.upstream.origin).forward(incoming)
        except Fault as fault:
            self._outages[path] = f"{path}: {fault.reason}"
            await connection.send(refusal(fault.reason, 502))
            return
        self._outages.pop(path, None)
        if reply.status >= 500 or reply.status in _OUTAGE_STATUSES:
            self._outages[path] = f"{path}: HTTP {reply.status}"
        await connection.send(outgoing(reply))
