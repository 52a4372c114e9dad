"""The user's application as a command or a function, with the recorder between it and its model."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from prompttest.core.answer import Answer
from prompttest.core.application_trace import ApplicationTrace
from prompttest.core.transcript import Transcript
from prompttest.models.calls import Side
from prompttest.models.concurrency import Capacity
from prompttest.models.http import HttpReply
from prompttest.models.transport import Transport
from prompttest.models.types import Model, Request
from prompttest.repo.installed import is_lock_file
from prompttest.suite.types import Case
from prompttest.targets.attempts import Attempts, Health
from prompttest.targets.command import CommandLauncher
from prompttest.targets.function import FunctionLauncher
from prompttest.targets.launch import Launch
from prompttest.targets.recorder.forwarding import ForwardingTransport
from prompttest.targets.recorder.reading import prompts_in, transcript_of
from prompttest.targets.recorder.recording import Recording
from prompttest.targets.recorder.server import Incoming, RecorderServer
from prompttest.targets.surroundings import Surroundings, read_surroundings
from prompttest.targets.target import Resources, RunCalls, Target

# The `repeat_id` of a case's first run.
FIRST_RUN = "#0"


class _Version:
    """One version of one application."""

    # The client only makes cache keys of these, and stored keys have this address.
    address = server = "python"
    capacity = Capacity()

    def __init__(self, launch: Launch, surroundings: Surroundings) -> None:
        kind = CommandLauncher if launch.model.provider == "command" else FunctionLauncher
        self.launcher: CommandLauncher | FunctionLauncher = kind(launch)
        self.surroundings = surroundings
        self.health = Health()

    def send(self, request: Request) -> tuple[Answer, Mapping[str, str]]:
        raise TypeError("an application is run by its target, because it makes calls of its own")

    def uses_prompt_cache(self, request: Request) -> bool:
        return False


class ApplicationTarget(Target):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._server = RecorderServer(resources.loop.spawn)
        self._places = asyncio.Semaphore(resources.settings.concurrency)

    def connect(self, model: Model, side: Side) -> Transport:
        code = self.resources.code[side]
        code.require_permission(model.name)
        surroundings = read_surroundings(model, code, self.resources.trees[side], self.resources)
        launch = Launch(model, code, self.resources, self._server, surroundings.upstreams)
        return _Version(launch, surroundings)

    async def run(self, case: Case, request: Request, calls: RunCalls) -> Transcript:
        version = self.resources.connect(request.model, calls.side)
        assert isinstance(version, _Version)
        trace = ApplicationTrace(changed_lock_files=self._changed_lock_files)
        client, stamp = self.resources.client(), version.surroundings.stamp
        if request.model.provider == "python":
            step = client.recall(calls.first_call, stamp)
            if step:
                return Transcript((step,), step.answer, step.seconds, application=trace)

        recording_for = partial(
            Recording, calls, pass_through=self._pass_through, secrets=self.resources.secrets
        )
        attempts = Attempts(
            version.launcher, version.health, recording_for, f"{case.id} {calls.first_call.repeat_id}"
        )
        async with self._places:
            answer, outcome, recording = await attempts.until_answered(request)
        opened = outcome.opened_files or frozenset()
        in_checkout = self.resources.code[calls.side].files.in_checkout(opened)
        unwatched = (opened | in_checkout) - request.model.watched
        tracked = version.surroundings.tracked_files
        ignored = frozenset(path for path in unwatched - tracked if not Path(path).is_absolute())
        trace = replace(trace, unwatched_files=unwatched & tracked, ignored_files=ignored)
        if recording.occurrences:
            if calls.first_call.repeat_id == FIRST_RUN:
                prompts = map(self.resources.secrets.hide, prompts_in(recording.answered))
                trace = replace(trace, prompts=tuple(prompts))
            return transcript_of(answer, recording, trace)
        # Only if we saw all that it read can a whole answer be kept without hiding a later change.
        may_keep = outcome.opened_files is not None and not unwatched
        step = client.count_answer(calls.first_call, answer, stamp if may_keep else None)
        return Transcript((step,), answer, answer.seconds, application=trace)

    @cached_property
    def _changed_lock_files(self) -> tuple[str, ...]:
        return tuple(sorted(filter(is_lock_file, self.resources.changed_paths())))

    async def _pass_through(self, incoming: Incoming) -> HttpReply:
        model = Model(incoming.upstream.provider, "", origin=incoming.upstream.origin)
        transport = self.resources.connect(model, "candidate")
        assert isinstance(transport, ForwardingTransport)
        return await self.resources.loop.workers.run(transport.pass_through, incoming)
