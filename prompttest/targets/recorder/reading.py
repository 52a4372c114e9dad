"""What recorded calls show: the tools that were used, and the prompt that was sent. Pure."""

import json
from collections.abc import Sequence
from dataclasses import replace

from prompttest.core.answer import Answer
from prompttest.core.application_trace import ApplicationTrace
from prompttest.core.messages import SYSTEM_ROLES, Message, without_raw_turn
from prompttest.core.text import well_formed
from prompttest.core.transcript import Step, Transcript
from prompttest.targets.recorder.forwarding import RecordedRequest
from prompttest.targets.recorder.recording import Recording


def transcript_of(answer: Answer, recording: Recording, trace: ApplicationTrace) -> Transcript:
    """Makes the transcript of a run in which the application gave this answer."""
    steps, served = [], []
    for request, step in recording.answered:
        steps.append(replace(step, answer=replace(step.answer, raw_turn=None)))
        if step.answer.served_model:
            served.append((request.model.name, step.answer.served_model))
    if served:
        answer = replace(answer, served_model=served[-1][1])
    trace = replace(trace, recorded_calls=recording.occurrences.total(), served_models=frozenset(served))
    messages = _tool_messages(steps, {call.name for call in answer.tool_calls})
    return Transcript(tuple(steps), answer, answer.seconds, messages, trace)


def _tool_messages(steps: Sequence[Step], handed_on: set[str]) -> tuple[Message, ...]:
    """Lists each answer that calls tools, and after it the results that a later request carried.

    `handed_on` names the tools in the application's own answer, whose calls must not count twice.
    """
    messages = []
    for index, step in enumerate(steps):
        if all(call.name in handed_on for call in step.answer.tool_calls):
            continue
        turn = without_raw_turn(step.answer.as_message(len(step.messages)))
        messages.append(turn)
        for call in turn["tool_calls"]:
            result = _result_of(call["id"], steps[index + 1 :])
            if result:
                messages.append(result)
    return tuple(messages)


def _result_of(call_id: str, later_steps: Sequence[Step]) -> Message | None:
    for step in later_steps:
        # From the end, because some servers use the same id in every turn.
        for message in reversed(step.messages):
            if message.get("tool_call_id") == call_id:
                result = message.copy()
                result.pop("media", None)
                result["content"] = well_formed(result["content"])
                return result
    return None


def prompt_text(requests: Sequence[RecordedRequest]) -> str:
    """Writes each model, system text and tool once, and the first request's turns.

    Those are there because many applications put their instructions into the user's message.
    """
    sections = []
    for request in requests:
        sections.append(f"[model] {request.model.name}")
        for message in request.messages:
            if message["role"] in SYSTEM_ROLES or request is requests[0]:
                sections.append(f"[{message['role']}]\n{message['content']}")
        for tool in request.tools:
            parameters = json.dumps(tool.parameters, indent=2, ensure_ascii=False)
            sections.append(f"[tool] {tool.name}\n{tool.description or ''}\n{parameters}")
    return well_formed("\n".join(dict.fromkeys(sections)))
