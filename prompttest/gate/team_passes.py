"""Makes runs of a team's own tests from the passes through their command."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field, replace

from prompttest.apps.runners.command import Pass, PassKind, SuiteCommand
from prompttest.apps.runners.results import Reported
from prompttest.core.messages import Message, without_raw_turn
from prompttest.core.transcript import ApplicationTrace, Step, sum_if_known
from prompttest.gate.runs import TEST_CHECK, Run
from prompttest.models.calls import MissingAnswerError

# A test whose calls waited longer than this for our queue or our retries may have timed out because of us.
HELD_UP_SECONDS = 1


@dataclass
class _NextPass:
    """A pass that waits for its turn, and until then takes on more tests."""

    chosen: list[str] = field(default_factory=list)
    done: asyncio.Event = field(default_factory=asyncio.Event)


class TestedVersion:
    """One version's code with one version's tests. Runs that are asked for together share a pass."""

    def __init__(self, command: SuiteCommand, turns: asyncio.Semaphore, read_cache: bool) -> None:
        self._command, self._turns, self._read_cache = command, turns, read_cache
        # The first runs of each test that is not skipped in all of them, by its id.
        self.first: dict[str, list[Run]] = {}
        # Of the first passes: each test's file, and the reason of each file that cannot be loaded.
        self.files: dict[str, str] = {}
        self.broken_files: dict[str, str] = {}
        self.skipped: list[str] = []
        self.xfails: set[str] = set()
        self._calling_tests: set[str | None] = set()
        self._runs: dict[PassKind, dict[str, Run]] = defaultdict(dict)
        self._next: dict[PassKind, _NextPass] = {}

    async def run_first(self, count: int) -> None:
        """Raises MissingAnswerError."""
        kinds = [PassKind(f"#{number}") for number in range(count)]
        # All must end before an error is raised, or they would outlive the session.
        ended = await asyncio.gather(*map(self._whole_pass, kinds), return_exceptions=True)
        passes = []
        for each in ended:
            if isinstance(each, BaseException):
                raise each
            passes.append(each)

        reported = [test for each in passes for test in each.tests.values() if test.passed is not None]
        self.broken_files = {test.id: test.reason for test in reported if test.is_file}
        self.files = {test.id: test.file for test in reported if not test.is_file}
        self.skipped = [test.id for test in passes[0].tests.values() if test.passed is None]
        self.xfails = {test.id for test in reported if test.is_xfail}
        self._calling_tests = {
            name for each in passes for name, recording in each.recordings.items() if recording.steps
        }
        for kind, each in zip(kinds, passes, strict=True):
            self._runs[kind] = self._runs_in(each, list(self.files))
        self.first = {test_id: [self._runs[each][test_id] for each in kinds] for test_id in self.files}

    @property
    def calls_a_model(self) -> bool:
        return bool(self._calling_tests)

    async def run(self, test_id: str, kind: PassKind) -> Run:
        if test_id in self._runs[kind]:
            return self._runs[kind][test_id]
        if kind in self._next:
            waiting = self._next[kind]
            waiting.chosen.append(test_id)
            await waiting.done.wait()
        else:
            await self._lead_pass(test_id, kind)
        return self._runs[kind][test_id]

    async def _whole_pass(self, kind: PassKind) -> Pass:
        async with self._turns:
            return await self._undisturbed(kind, None)

    async def _lead_pass(self, test_id: str, kind: PassKind) -> None:
        ours = self._next[kind] = _NextPass([test_id])
        # Lets the other suspects' runs join.
        await asyncio.sleep(0.05)
        async with self._turns:
            del self._next[kind]
            try:
                runs = self._runs_in(await self._undisturbed(kind, ours.chosen), ours.chosen)
            except MissingAnswerError as error:
                runs = dict.fromkeys(ours.chosen, Run(None, error=str(error), permanent=error.permanent))
        self._runs[kind] = runs | self._runs[kind]
        ours.done.set()

    async def _undisturbed(self, kind: PassKind, chosen: list[str] | None) -> Pass:
        """A provider's bad minute is never a failed test. The second time, its answers are there in time."""
        found = await self._command.run(kind, chosen, self._read_cache)
        held_up = {name for name, each in found.recordings.items() if each.held_seconds > HELD_UP_SECONDS}
        failed = {test.id for test in found.tests.values() if test.passed is False}
        if failed & held_up or (failed and None in held_up):
            return await self._command.run(kind, chosen, read_cache=True)
        return found

    def _runs_in(self, found: Pass, wanted: list[str]) -> dict[str, Run]:
        """Gives a run for each wanted test. Calls that belong to no test count toward the first."""
        calls_in_pass = sum(each.trace().recorded_calls for each in found.recordings.values())
        runs = {}
        for test_id in wanted:
            own = found.recordings.get(test_id)
            recordings = [own] if own else []
            if test_id == wanted[0]:
                recordings.append(found.recordings[None])
            trace = _joined([each.trace() for each in recordings])
            # A fixture's calls go to whichever test is first, so only a whole pass without any shows a cache.
            makes_calls = not self._calling_tests.isdisjoint([test_id, None])
            trace = replace(trace, recorded_calls=calls_in_pass if makes_calls else 0)
            trace = replace(trace, built=found.built)
            steps = [step for each in recordings for step in each.steps]
            run = _run_of(found.tests.get(test_id), own.steps if own else [], trace)
            runs[test_id] = _with_usage(run, steps)
        return runs


def _joined(traces: list[ApplicationTrace]) -> ApplicationTrace:
    return ApplicationTrace(
        prompts=tuple(prompt for trace in traces for prompt in trace.prompts),
        sent=frozenset().union(*(trace.sent for trace in traces)),
        served_models=frozenset().union(*(trace.served_models for trace in traces)),
        spoiled_calls=tuple(reason for trace in traces for reason in trace.spoiled_calls),
    )


def _run_of(test: Reported | None, steps: list[Step], trace: ApplicationTrace) -> Run:
    """A test that runs in other passes fails in one that skips it, as it may do on a bad answer."""
    if test is None or test.passed is None:
        reason = "the runner skipped it" if test else "the runner did not report it"
        return Run(False, failures={TEST_CHECK: reason}, application=trace)
    text = test.output
    messages: tuple[Message, ...] = ({"role": "user", "content": test.input},) if test.input else ()
    if own_steps := _before_judging(steps):
        text = text or own_steps[-1].answer.text
        messages = tuple(map(without_raw_turn, own_steps[-1].messages))
        trace = replace(trace, own_prompts=len(own_steps))
    failures = {} if test.passed else {TEST_CHECK: test.reason or "it failed"}
    return Run(test.passed, text, failures, messages=messages, application=trace, scores=test.scores)


def _before_judging(steps: list[Step]) -> list[Step]:
    """The calls up to the first that quotes an answer as a user's text, which is what a judge is sent."""
    answers: list[str] = []
    for number, step in enumerate(steps):
        asked = [message["content"] for message in step.messages if message["role"] == "user"]
        if any(answer in text for answer in answers for text in asked):
            return steps[:number]
        if step.answer.text.strip():
            answers.append(step.answer.text.strip())
    return steps


def _with_usage(run: Run, steps: list[Step]) -> Run:
    return replace(
        run,
        seconds=sum(step.seconds for step in steps),
        served_model=steps[0].answer.served_model if steps else None,
        input_tokens=sum_if_known(step.input_tokens for step in steps),
        output_tokens=sum_if_known(step.output_tokens for step in steps),
        cost_usd=sum_if_known(step.cost_usd for step in steps),
        cached=any(step.cached for step in steps),
    )
