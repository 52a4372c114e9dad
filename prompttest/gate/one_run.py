"""One run of one case: ask the target, have the answer judged, apply each check."""

import asyncio
import threading
from collections import defaultdict
from dataclasses import replace
from typing import Any

from prompttest.checks import judge as judging
from prompttest.checks.check import Judgement, Subject
from prompttest.core.event_loop import WorkerPool
from prompttest.core.secrets import Secrets
from prompttest.core.transcript import Step
from prompttest.errors import InputError
from prompttest.gate.runs import Run, calls_without_keys, without_keys
from prompttest.models.calls import Call, CodeError, Missing, MissingAnswerError, is_empty
from prompttest.models.client import Client
from prompttest.models.types import Answer, Model
from prompttest.models.user_code import CodeHungError, UserCode
from prompttest.suite.types import Case
from prompttest.targets import Targets
from prompttest.targets.target import RunCalls

# A python check that has hung this often is not called again.
MAX_HANGS = 2


class CaseRunner:
    """Runs the cases of one suite, on the event loop."""

    def __init__(
        self,
        targets: Targets,
        client: Client,
        judge: Model | None,
        code: UserCode,
        workers: WorkerPool,
        secrets: Secrets,
    ) -> None:
        self._targets, self._client, self._judge = targets, client, judge
        self._code, self._workers, self._secrets = code, workers, secrets
        self._code_turn = asyncio.Lock()
        self._hangs: dict[str, list[CodeHungError]] = defaultdict(list)
        # By model and served model: one of the calls that the cache has answered.
        self._cached_calls: dict[tuple[str, str | None], Call] = {}
        self._cached_calls_lock = threading.Lock()

    async def run(self, case: Case, first_call: Call) -> Run:
        """Runs the case once, and gives the run with all keys hidden."""
        return without_keys(await self._run(case, first_call), self._secrets)

    async def _run(self, case: Case, first_call: Call) -> Run:
        request = first_call.request
        target = self._targets.target_for(request.model)
        try:
            transcript = await target.run(case, request, RunCalls(first_call, self._ask))
        except MissingAnswerError as error:
            return Run(None, error=str(error), permanent=error.permanent)

        answer = transcript.answer
        try:
            judgements = await self._judge_all(case, answer, first_call)
            failures = await self._apply_checks(case, answer, judgements)
        except MissingAnswerError as error:
            return Run(None, answer.text, error=f"the judge {error}")
        except (CodeError, InputError) as error:
            return Run(None, answer.text, error=str(error), check_crashed=True)

        return Run(
            passed=not failures,
            text=answer.text,
            failures=failures,
            judgements=judgements,
            tool_calls=answer.tool_calls,
            seconds=transcript.seconds,
            served_model=answer.served_model,
            defect=answer.unusable,
            empty=is_empty(answer),
            input_tokens=transcript.input_tokens,
            output_tokens=transcript.output_tokens,
            cost_usd=transcript.cost_usd,
            cached=transcript.cached,
        )

    def take_outdated(self) -> bool:
        """See `Runner.take_outdated`."""
        with self._cached_calls_lock:
            used = self._cached_calls.items()
            outdated = any(self._client.is_outdated(call, served) for (_, served), call in used)
            if outdated:
                self._cached_calls.clear()
            return outdated

    async def _ask(self, call: Call) -> Step[Answer]:
        reply = await self._client.ask(call)
        if isinstance(reply, Missing):
            raise MissingAnswerError(reply)
        if reply.cached:
            with self._cached_calls_lock:
                self._cached_calls[call.request.model.settings, reply.answer.served_model] = call
        return reply

    async def _judge_all(self, case: Case, answer: Answer, first_call: Call) -> dict[str, Judgement]:
        """Asks the judge about all of the case's criteria at once."""
        if answer.unusable or not case.criteria:
            return {}
        # The judge may be at another provider, which must not be sent this one's key.
        answer = replace(
            answer,
            text=self._secrets.hide_in_answer(answer.text),
            tool_calls=calls_without_keys(answer.tool_calls, self._secrets),
        )
        # Tied to the run, so that equal answers do not share one judgement, and with it one slip.
        repeat_id = f"judge {self._client.key_of(first_call)}"
        asked = [self._judge_one(case, criterion, answer, repeat_id) for criterion in case.criteria]
        return dict(zip(case.criteria, await asyncio.gather(*asked), strict=True))

    async def _judge_one(self, case: Case, criterion: str, answer: Answer, repeat_id: str) -> Judgement:
        assert self._judge
        request = judging.build_request(self._judge, criterion, case.turns, case.variables, answer)
        step = await self._ask(Call(request, repeat_id, purpose="judge", is_readable=judging.is_readable))
        judgement = judging.read_judgement(step.answer)
        assert judgement
        return judgement

    async def _apply_checks(
        self, case: Case, answer: Answer, judgements: dict[str, Judgement]
    ) -> dict[str, str]:
        """Gives the reason of each check that fails, by its name."""
        if answer.unusable:
            return {check.name: answer.unusable for check in case.checks}
        subject = Subject(answer, case.turns, case.variables, judgements, self._call_function)
        if not any(check.test.functions for check in case.checks):
            return _failures(case, subject)
        # The user's code may take long, so it runs off the loop. It may keep state, so one call at a time.
        async with self._code_turn:
            return await self._workers.run(_failures, case, subject)

    def _call_function(self, function: str, *arguments: Any) -> tuple[Any, float]:
        hangs = self._hangs[function]
        if len(hangs) >= MAX_HANGS:
            raise CodeError(str(hangs[-1]))
        try:
            return self._code.call(function, *arguments)
        except CodeHungError as error:
            hangs.append(error)
            raise


def _failures(case: Case, subject: Subject) -> dict[str, str]:
    reasons = {check.name: check.test.failure(subject) for check in case.checks}
    return {name: reason for name, reason in reasons.items() if reason is not None}
