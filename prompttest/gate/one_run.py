"""One run of one case: ask the target, have the answer judged, apply each check."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from prompttest.checks import judge as judging
from prompttest.checks.check import Judgement, Subject
from prompttest.checks.reply import judged_reply
from prompttest.core.errors import InputError
from prompttest.core.event_loop import WorkerPool
from prompttest.core.messages import without_raw_turn
from prompttest.core.secrets import Secrets
from prompttest.core.text import clip
from prompttest.core.transcript import Step, Transcript
from prompttest.gate.runs import Run, calls_without_keys, message_without_keys, without_keys
from prompttest.models.calls import Call, CodeError, Missing, MissingAnswerError, is_empty
from prompttest.models.client import Client
from prompttest.models.types import Model, Request
from prompttest.models.user_code import CodeHungError
from prompttest.suite.types import Case
from prompttest.targets import Targets
from prompttest.targets.conversation import converse, joined
from prompttest.targets.target import RunCalls

# A python check that has hung this often is not called again.
MAX_HANGS = 2
MAX_LABEL_CHARACTERS = 200


class CaseRunner:
    """Runs the cases of one suite, on the event loop."""

    def __init__(
        self,
        targets: Targets,
        client: Client,
        judge: Model | None,
        call_check: Callable[..., tuple[Any, float]],
        workers: WorkerPool,
        secrets: Secrets,
    ) -> None:
        self._targets, self._client, self._judge = targets, client, judge
        self._call_check, self._workers, self._secrets = call_check, workers, secrets
        self._code_turn = asyncio.Lock()
        self._hangs: dict[str, list[CodeHungError]] = defaultdict(list)
        # By model and served model: one of the calls that the cache has answered.
        self._cached_calls: dict[tuple[str, str | None], Call] = {}
        self._cached_calls_lock = threading.Lock()

    async def run(self, case: Case, first_call: Call) -> Run:
        """Runs the case once, and gives the run with all keys hidden."""
        return without_keys(await self._run(case, first_call), self._secrets)

    async def _run(self, case: Case, first_call: Call) -> Run:
        first_call = _for_case(first_call, case)
        try:
            replies = await self._get_replies(case, first_call)
        except MissingAnswerError as error:
            return Run(None, error=str(error), permanent=error.permanent)

        transcript = joined(replies, case.script.later_turns)
        answer = transcript.answer
        subject = self._subject(case, transcript, replies)
        try:
            judgements = await self._judge_all(case, subject, self._run_key(case, first_call, transcript))
            if judgements:
                subject = replace(subject, judgements=judgements)
            failures = await self._apply_checks(case, subject)
        except MissingAnswerError as error:
            return Run(None, answer.text, error=f"the judge {error}")
        except (CodeError, InputError) as error:
            return Run(None, answer.text, error=str(error), check_crashed=True)

        label, expected_label = _labels(case, subject)
        return Run(
            passed=not failures,
            text=answer.text,
            failures=failures,
            judgements=judgements,
            tool_calls=transcript.tool_calls,
            seconds=transcript.seconds,
            served_model=answer.served_model,
            defect=answer.unusable,
            empty=is_empty(answer),
            input_tokens=transcript.input_tokens,
            output_tokens=transcript.output_tokens,
            cost_usd=transcript.cost_usd,
            cached=transcript.cached,
            messages=subject.messages,
            label=label,
            expected_label=expected_label,
            application=transcript.application,
        )

    async def _get_replies(self, case: Case, first_call: Call) -> list[Transcript]:
        target = self._targets.target_for(first_call.request.model)

        async def get_reply(request: Request) -> Transcript:
            call = first_call if request is first_call.request else replace(first_call, request=request)
            return await target.run(case, request, RunCalls(call, self._ask))

        return await converse(first_call.request, case.script.later_turns, get_reply)

    def _subject(self, case: Case, whole: Transcript, replies: list[Transcript]) -> Subject:
        """What the checks look at: the last reply with the whole run, and each reply on its own."""
        messages = tuple(map(without_raw_turn, whole.messages))
        each_reply, start = [], 0
        for reply in replies:
            end = start + len(reply.messages)
            turns, own = (*case.turns, *messages[:start]), messages[start:end]
            each_reply.append(Subject(reply.answer, turns, case.variables, {}, self._call_function, own))
            # Past the reply itself, and the user's next turn.
            start = end + 2
        return Subject(
            whole.answer, case.turns, case.variables, {}, self._call_function, messages, tuple(each_reply)
        )

    def take_outdated(self) -> bool:
        """See `Runner.take_outdated`."""
        with self._cached_calls_lock:
            used = self._cached_calls.items()
            outdated = any(self._client.is_outdated(call, served) for (_, served), call in used)
            if outdated:
                self._cached_calls.clear()
            return outdated

    async def _ask(self, call: Call) -> Step:
        reply = await self._client.ask(call)
        if isinstance(reply, Missing):
            raise MissingAnswerError(reply)
        if reply.cached:
            with self._cached_calls_lock:
                self._cached_calls[call.request.model.id, reply.answer.served_model] = call
        return reply

    def _run_key(self, case: Case, first_call: Call, transcript: Transcript) -> str:
        """Names the run. Versions of an application that share their answers share their judgements too."""
        if transcript.application and transcript.application.recorded_calls:
            return f"{case.id} {first_call.repeat_id}"
        return self._client.key_of(first_call)

    async def _judge_all(self, case: Case, subject: Subject, run_key: str) -> dict[str, Judgement]:
        """Asks the judge about all of the case's criteria at once."""
        if subject.answer.unusable or not case.criteria:
            return {}
        # Tied to the run, so that equal answers do not share one judgement, and with it one slip.
        repeat_id = f"judge {run_key}"
        asked = [self._judge_one(case, criterion, subject, repeat_id) for criterion in case.criteria]
        return dict(zip(case.criteria, await asyncio.gather(*asked), strict=True))

    async def _judge_one(self, case: Case, criterion: str, subject: Subject, repeat_id: str) -> Judgement:
        assert self._judge
        criterion, reply = judged_reply(criterion, subject)
        # The judge may be at another provider, which must not be sent this one's key.
        answer = replace(
            reply.answer,
            text=self._secrets.hide_in_answer(reply.answer.text),
            tool_calls=calls_without_keys(reply.answer.tool_calls, self._secrets),
        )
        from_run = (*reply.turns[len(case.turns) :], *reply.messages)
        turns = [*case.turns, *(message_without_keys(message, self._secrets) for message in from_run)]
        request = judging.build_request(self._judge, criterion, turns, case.variables, answer)
        request = replace(request, media_store=case.media_store)
        step = await self._ask(Call(request, repeat_id, purpose="judge", is_readable=judging.is_readable))
        judgement = judging.read_judgement(step.answer)
        assert judgement
        return judgement

    async def _apply_checks(self, case: Case, subject: Subject) -> dict[str, str]:
        """Gives the reason of each check that fails, by its name."""
        if defect := subject.answer.unusable:
            return {check.name: defect for check in case.checks}
        if not any(check.evaluator.waits_for_process for check in case.checks):
            return _failures(case, subject)
        # The user's code may take long, so it runs off the loop. It may keep state, so one call at a time.
        async with self._code_turn:
            return await self._workers.run(_failures, case, subject)

    def _call_function(self, function: str, *arguments: Any) -> tuple[Any, float]:
        hangs = self._hangs[function]
        if len(hangs) >= MAX_HANGS:
            raise CodeError(str(hangs[-1]))
        try:
            return self._call_check(function, *arguments)
        except CodeHungError as error:
            hangs.append(error)
            raise


def _for_case(call: Call, case: Case) -> Call:
    """Adds to a run's first call what only its case knows."""
    if case.media:
        call = replace(call, request=replace(call.request, media_store=case.media_store))
    if case.script.id:
        # Cases that start alike and go on differently are separate evidence, so they share no answer.
        call = replace(call, repeat_id=f"{call.repeat_id} {case.script.id}")
    return call


def _failures(case: Case, subject: Subject) -> dict[str, str]:
    reasons = {check.name: check.evaluator.failure(subject) for check in case.checks}
    return {name: reason for name, reason in reasons.items() if reason is not None}


def _labels(case: Case, subject: Subject) -> tuple[str | None, str | None]:
    """The label that was given and the expected one, by the first check that compares the two."""
    if "expected" not in case.variables:
        return None, None
    for check in case.checks:
        expected = check.evaluator.expected_label(subject)
        if expected is not None:
            given = None if subject.answer.unusable else check.evaluator.label(subject)
            return given and clip(given, MAX_LABEL_CHARACTERS), clip(expected, MAX_LABEL_CHARACTERS)
    return None, None
