"""What recorded calls show: the tools that were used, and what was sent. Pure."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from prompttest.apps.clock import without_now
from prompttest.apps.recorder.forwarding import RecordedRequest
from prompttest.core.messages import Message, without_raw_turn
from prompttest.core.text import well_formed
from prompttest.core.transcript import Step

# A shorter answer, such as a label, may be in a later prompt by chance.
MIN_ANSWER_CHARACTERS = 20
# These name something that the provider keeps, and so differ from run to run.
_REFERENCES = ("previous_response_id", "conversation", "thread")


def tool_messages(steps: Sequence[Step], handed_on: set[str]) -> tuple[Message, ...]:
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


def prompts_in(calls: Sequence[tuple[RecordedRequest, str]]) -> list[str]:
    """Writes what the application itself put into each request: the model, parameters, texts and tools.

    Each request comes with the text of its answer. User messages are among the texts, because many
    applications put their instructions there.
    """
    prompts: list[str] = []
    answers: list[str] = []
    for request, answer in calls:
        parts = [f"[model] {request.model.name}"]
        for name, value in sorted(request.params.items()):
            if name not in _REFERENCES:
                parts.append(f"[parameter] {name}: {json.dumps(value, indent=2, ensure_ascii=False)}")
        for message in request.messages:
            if message["role"] != "tool" and "tool_calls" not in message and message["content"]:
                parts.append(f"[{message['role']}]\n{_without_answers(message['content'], answers)}")
        for tool in request.tools:
            parameters = json.dumps(tool.parameters, indent=2, ensure_ascii=False)
            parts.append(f"[tool] {tool.name}\n{tool.description or ''}\n{parameters}")
        parts += [f"[also] {each}" for each in request.left_out]
        prompts.append(well_formed("\n".join(parts)))
        if len(answer.strip()) >= MIN_ANSWER_CHARACTERS:
            answers.append(answer.strip())
    return list(dict.fromkeys(prompts))


def _without_answers(text: str, answers: list[str]) -> str:
    for answer in answers:
        text = text.replace(answer, "{earlier answer}")
    return text


def hashed_lines(request: RecordedRequest, occurrence: int) -> set[int]:
    """Hashes each line of all that can change the answer, and each pair of neighbours, so that order counts.

    `occurrence` says how often the run has sent this request before.
    """
    lines = [f"{request.model.provider} {json.dumps(request.route)}", f"sent {occurrence} times before"]
    for name, value in sorted(request.deciding_body.items()):
        lines += _lines_of(value, name)
    return {*map(_hash, lines), *(_hash(f"{first}\n{second}") for first, second in pairwise(lines))}


def _lines_of(value: Any, place: str) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for name, each in value.items():
            yield from _lines_of(each, f"{place}.{name}")
    elif isinstance(value, list) and value:
        for each in value:
            yield from _lines_of(each, place)
    elif isinstance(value, str):
        # Sentences too, so that a time in a paragraph does not take the whole paragraph with it.
        for line in re.split(r"\n|(?<=[.!?]) ", without_now(value)):
            yield f"{place}: {line}"
    else:
        yield f"{place} = {json.dumps(value)}"


# Most lines come in every run, and then share one number in memory.
@lru_cache(maxsize=8_192)
def _hash(line: str) -> int:
    return int.from_bytes(hashlib.blake2b(line.encode(errors="backslashreplace"), digest_size=7).digest())
