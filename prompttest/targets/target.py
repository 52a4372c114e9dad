"""What a target is: the thing under test, which turns a case into a transcript."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from prompttest.core.answer import Answer
from prompttest.core.deadlines import Watchdog
from prompttest.core.event_loop import EventLoop
from prompttest.core.secrets import Secrets
from prompttest.core.transcript import Step, Transcript
from prompttest.models.calls import Call, Side
from prompttest.models.client import Client
from prompttest.models.reasoning import without_reasoning
from prompttest.models.settings import Settings
from prompttest.models.transport import Transport
from prompttest.models.types import Model, Request
from prompttest.models.user_code import UserCode
from prompttest.repo.trees import Tree
from prompttest.suite.types import Case


@dataclass(frozen=True)
class Resources:
    """What the session lends to its targets."""

    settings: Settings
    code: Mapping[Side, UserCode]
    watchdog: Watchdog
    loop: EventLoop
    secrets: Secrets
    trees: Mapping[Side, Tree]
    # These are not known yet when the targets are made.
    changed_paths: Callable[[], set[str]]
    client: Callable[[], Client]
    # Gives the same transport for the same model and side.
    connect: Callable[[Model, Side], Transport]


class RunCalls:
    """The calls of one run. Each is cached, paced and retried, and becomes a step of the transcript."""

    def __init__(self, first_call: Call, ask: Callable[[Call], Awaitable[Step]]) -> None:
        self.first_call, self.side, self._ask = first_call, first_call.side, ask
        self._steps: list[Step] = []
        self._request_keys: list[str] = []

    async def ask(self, request: Request) -> Answer:
        """Makes the run's next call. Raises MissingAnswerError, which ends the run."""
        call = self.first_call
        if request is not call.request:
            call = replace(call, request=request)
        # The same request twice in one run is a retry, which needs an answer of its own.
        repeats = self._request_keys.count(request.key)
        if repeats:
            call = replace(call, repeat_id=f"{call.repeat_id}.{repeats}")
        self._request_keys.append(request.key)
        step = await self._ask(call)
        # After the cache, which keeps the text as it came.
        answer = without_reasoning(request, step.answer)
        self._steps.append(step if answer is step.answer else replace(step, answer=answer))
        return answer

    async def ask_as(self, request: Request, repeat_id: str) -> Step:
        """Makes a call that the caller keeps track of itself. Raises MissingAnswerError."""
        return await self._ask(replace(self.first_call, request=request, repeat_id=repeat_id))

    def transcript(self) -> Transcript:
        steps = tuple(self._steps)
        return Transcript(steps, steps[-1].answer, sum(step.seconds for step in steps))


class Target(ABC):
    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @abstractmethod
    def connect(self, model: Model, side: Side) -> Transport:
        """Finds the way to the model or application. Raises InputError if there is none."""

    async def run(self, case: Case, request: Request, calls: RunCalls) -> Transcript:
        """Runs the case once, from its first request."""
        await calls.ask(request)
        return calls.transcript()
