"""What recorded calls show: the tools that were used, and the prompt that was sent. Pure."""

import json
from collections.abc import Sequence
from dataclasses import replace

from prompttest.core.answer import Answer
from prompttest.core.application_trace import ApplicationTrace
from prompttest.core.messages import Message, without_raw_turn
from prompttest.core.text import well_formed
from prompttest.core.transcript import Step, Transcript
from prompttest.targets.recorder.forwarding import RecordedRequest
from prompttest.targets.recorder.recording import Recording

# A shorter answer, such as a label, may be in a later prompt by chance.
MIN_ANSWER_CHARACTERS = 20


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


def prompts_in(answered: Sequence[tuple[RecordedRequest, Step]]) -> list[str]:
    """Writes what the application itself put into each request: the model, the texts and the tools.

    User messages are among them, because many applications put their instructions there.
    """
    prompts: list[str] = []
    answers: list[str] = []
    for request, step in answered:
        parts = [f"[model] {request.model.name}"]
        for message in request.messages:
            if message["role"] != "tool" and "tool_calls" not in message and message["content"]:
                parts.append(f"[{message['role']}]\n{_without_answers(message['content'], answers)}")
        for tool in request.tools:
            parameters = json.dumps(tool.parameters, indent=2, ensure_ascii=False)
            parts.append(f"[tool] {tool.name}\n{tool.description or ''}\n{parameters}")
        prompts.append(well_formed("\n".join(parts)))
        if len(step.answer.text.strip()) >= MIN_ANSWER_CHARACTERS:
            answers.append(step.answer.text.strip())
    return list(dict.fromkeys(prompts))


def _without_answers(text: str, answers: list[str]) -> str:
    for answer in answers:
        text = text.replace(answer, "{earlier answer}")
    return text
