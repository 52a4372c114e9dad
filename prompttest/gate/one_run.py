"""One run of one case: get the answer, have the answer judged, apply each check."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from prompttest.apps import UserCode
from prompttest.checks import judge as judging
from prompttest.checks.check import Evaluator, Judgement, Measurement, Subject
from prompttest.checks.reply import judged_reply
from prompttest.core.errors import InputError, input_error
from prompttest.core.messages import Message, without_raw_turn
from prompttest.core.nodes import show
from prompttest.core.secrets import Secrets
from prompttest.core.text import clip, well_formed
from prompttest.core.transcript import Step, Transcript
from prompttest.gate.conversation import converse, joined
from prompttest.gate.edited_cases import AcceptedCase
from prompttest.gate.runs import Run, calls_without_keys, message_without_keys, without_keys
from prompttest.gate.users import user_of
from prompttest.models.calls import Call, CodeError, MissingAnswerError, Side, is_empty
from prompttest.models.client import Client
from prompttest.models.types import Model
from prompttest.suite.application import ApplicationRequest
from prompttest.suite.types import AnyRequest, Case

MAX_LABEL_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Batch:
    """Several runs of one request."""

    case: Case
    request: AnyRequest
    count: int
    start: int = 0
    side: Side = "candidate"
    # Part of the cache key. It is empty for first runs, so that all comparisons share them.
    series: str = ""
    # False asks for answers that are measured in this run. They are still written to the cache.
    read_cache: bool = True


@dataclass(slots=True)
class _Checked:
    """What the checks and the scores make of one answer, as a Run holds it."""

    failures: dict[str, str] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    score_reasons: dict[str, str] = field(default_factory=dict)


class CaseRunner:
    """Runs the cases of one suite."""

    def __init__(self, client: Client, code: UserCode, judge: Model | None, secrets: Secrets) -> None:
        self._client, self._code, self._judge, self._secrets = client, code, judge, secrets
        self._code_turn = asyncio.Lock()
        self._application_runs: dict[Hashable, list[Transcript] | MissingAnswerError] = {}
        self._application_locks: dict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self, batch: Batch, offset: int, is_timed: bool) -> Run:
        """Does one of the batch's runs, and gives it with all keys hidden."""
        return without_keys(await self._run(batch, offset, is_timed), self._secrets)

    async def _run(self, batch: Batch, offset: int, is_timed: bool) -> Run:
        case, request = batch.case, batch.request
        if case.media:
            request = replace(request, media_store=case.media_store)
        repeat_id = f"{batch.series}#{batch.start + offset}"
        # What the judge and the simulator must not be sent. Only an application knows the environment.
        secrets = self._secrets
        if not isinstance(request, ApplicationRequest):
            secrets = secrets.without_plain_keys()
        user = user_of(case, repeat_id, self._client, secrets)
        try:
            if isinstance(request, ApplicationRequest):
                request = replace(request, user=user, is_timed=is_timed)
                replies = await self._run_application(batch, request, repeat_id)
                # Versions of an application that give the same answer share its judgements.
                run_key = f"{case.id} {repeat_id}"
            else:
                if case.script.id:
                    # Cases that start alike and go on differently are separate evidence: they share nothing.
                    repeat_id += f" {case.script.id}"
                call = Call(
                    request,
                    repeat_id,
                    batch.side,
                    is_timed=is_timed,
                    read_cache=batch.read_cache,
                )
                replies = await converse(case.script, call, self._client, user)
                run_key = self._client.key_of(call) if case.criteria else ""
        except MissingAnswerError as error:
            return Run(None, error=str(error), permanent=error.permanent)
        return await self._judge_and_check(case, replies, run_key, secrets)

    async def _run_application(
        self, batch: Batch, request: ApplicationRequest, repeat_id: str
    ) -> list[Transcript]:
        """Does each run once, so that both forms of an edited case check the very same answers."""
        case = batch.case
        key = case.id, request.key, case.script.id, repeat_id
        async with self._application_locks[key]:
            if key not in self._application_runs:
                try:
                    replies = await self._code.run(case, request, batch.side, repeat_id, batch.read_cache)
                    self._application_runs[key] = replies
                except MissingAnswerError as error:
                    self._application_runs[key] = error
        outcome = self._application_runs[key]
        if isinstance(outcome, MissingAnswerError):
            raise outcome
        return outcome

    async def _judge_and_check(
        self, case: Case, replies: list[Transcript], run_key: str, secrets: Secrets
    ) -> Run:
        """Has the answer judged, and applies each check. `run_key` names the run."""
        transcript = joined(replies)
        answer = transcript.answer
        subject = self._subject(case, transcript, replies)
        try:
            judgements = await self._judge_all(case, subject, run_key, secrets)
            if judgements:
                subject = replace(subject, judgements=judgements)
            checked = await self._apply_checks(case, subject)
        except MissingAnswerError as error:
            return Run(None, answer.text, error=f"the judge {error}")
        except (CodeError, InputError) as error:
            return Run(None, answer.text, error=str(error), check_crashed=True)

        label, expected_label = _labels(case, subject)
        return Run(
            passed=not checked.failures,
            text=answer.text,
            failures=checked.failures,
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
            context=None if answer.context is None else _shown_context(answer.context),
            application=transcript.application,
            scores=checked.scores,
            score_reasons=checked.score_reasons,
        )

    def _subject(self, case: Case, whole: Transcript, replies: list[Transcript]) -> Subject:
        """What the checks look at: the last reply with the whole run, and each reply on its own."""
        messages = tuple(map(without_raw_turn, whole.messages))
        side: Side = "baseline" if isinstance(case, AcceptedCase) else "candidate"
        call_check = partial(self._code.call_check, side=side, held_out=case.held_out)
        each_reply, start = [], 0
        for reply in replies:
            end = start + len(reply.messages)
            turns, own = (*case.turns, *messages[:start]), messages[start:end]
            each_reply.append(
                Subject(reply.answer, turns, case.variables, {}, call_check, own, steps=reply.steps)
            )
            # Past the reply itself, and the user's next turn.
            start = end + 2
        answer = whole.answer
        if case.script.simulation:
            # Nobody knows in which turn the assistant will say a thing.
            said = [message["content"] for message in messages if message["role"] == "assistant"]
            answer = replace(answer, text="\n\n".join(filter(None, [*said, answer.text])))
        return Subject(
            answer, case.turns, case.variables, {}, call_check, messages, tuple(each_reply), whole.steps
        )

    async def _judge_all(
        self, case: Case, subject: Subject, run_key: str, secrets: Secrets
    ) -> dict[str, Judgement]:
        """Asks the judge about all of the case's criteria at once."""
        if subject.answer.unusable or not case.criteria:
            return {}
        # Tied to the run, so that equal answers do not share one judgement, and with it one slip.
        repeat_id = f"judge {run_key}"
        asked = [self._judge_one(case, criterion, subject, repeat_id, secrets) for criterion in case.criteria]
        return dict(zip(case.criteria, await asyncio.gather(*asked), strict=True))

    async def _judge_one(
        self, case: Case, criterion: str, subject: Subject, repeat_id: str, secrets: Secrets
    ) -> Judgement:
        assert self._judge
        criterion, reply = judged_reply(criterion, subject)
        # The judge may be at another provider, which must not be sent this one's key.
        answer = replace(
            reply.answer,
            text=secrets.hide(reply.answer.text),
            tool_calls=calls_without_keys(reply.answer.tool_calls, secrets),
        )
        from_run = (*reply.turns[len(case.turns) :], *reply.messages)
        turns = [*case.turns, *(message_without_keys(message, secrets) for message in from_run)]
        if judging.is_given_request(criterion):
            turns = [message_without_keys(message, secrets) for message in _all_sent(reply.steps)]
        if answer.context is not None:
            answer = replace(answer, context=secrets.hide(_shown_context(answer.context)))
        request = judging.build_request(self._judge, criterion, turns, case.variables, answer)
        request = replace(request, media_store=case.media_store)
        scale = judging.scale_of(criterion)
        is_readable = partial(judging.is_readable, scale=scale)
        step = await self._client.ask(Call(request, repeat_id, purpose="judge", is_readable=is_readable))
        judgement = judging.read_judgement(step.answer, scale)
        assert judgement
        return judgement

    async def _apply_checks(self, case: Case, subject: Subject) -> _Checked:
        waits = any(check.evaluator.waits_for_process for check in case.checks_and_scores)
        if subject.answer.unusable or not waits:
            return _check_all(case, subject)
        # The user's code may take long, so it runs off the loop. It may keep state, so one call at a time.
        async with self._code_turn:
            return await asyncio.to_thread(_check_all, case, subject)


def _shown_context(context: object) -> str:
    passages = context if isinstance(context, list) else [context]
    return well_formed("\n\n".join(map(show, passages)))


def _all_sent(steps: Sequence[Step]) -> list[Message]:
    """Each message that the model was sent in these calls, once. Raises InputError if none was seen."""
    sent: list[Message] = []
    for step in steps:
        for message in step.messages:
            shown = without_raw_turn(message).copy()
            # The content of an application's files is not kept.
            shown.pop("media", None)
            if shown not in sent:
                sent.append(shown)
    if not sent:
        remedy = "let the application return its passages as context, and remove given"
        raise input_error("given: request needs a recorded call, and this run made none", remedy)
    return sent


def _measure(case: Case, evaluator: Evaluator, subject: Subject) -> Measurement:
    """An unusable answer fails every check, and so has the lowest score: left out, it could raise a mean."""
    if subject.answer.unusable:
        return Measurement(subject.answer.unusable)
    if not case.script.simulation or not evaluator.is_about_form:
        return evaluator.measure(subject)
    for number, reply in enumerate(subject.replies, 1):
        if reason := evaluator.failure(reply):
            return Measurement(f"reply {number} {reason}")
    return Measurement(None)


def _check_all(case: Case, subject: Subject) -> _Checked:
    checked = _Checked()
    for check in case.checks:
        found = _measure(case, check.evaluator, subject)
        if found.failure is not None:
            checked.failures[check.name] = found.failure
        if found.number is not None:
            checked.scores[check.name] = found.number
    for score in case.scores:
        found = _measure(case, score.check.evaluator, replace(subject, is_scored=True))
        checked.scores[score.name], reason = score.value_of(found)
        if reason:
            checked.score_reasons[score.name] = reason
    return checked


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
