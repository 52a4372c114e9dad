"""Chat Completions: OpenAI, Azure, Bedrock, OpenRouter and every compatible server."""

import math
import re
from typing import Any

from prompttest.models.faults import Fault, Kind
from prompttest.models.providers.dialect import CUT_OFF, FILTERED, Dialect, count, starts_with_long_system
from prompttest.models.types import Answer, Request, Tokens, ToolCall
from prompttest.nodes import clip, show, well_formed

# From these models on, the automatic cache ends at the last message, which differs from case to case.
FROM_GPT_5_6 = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_INLINE_THINKING = re.compile(r"\A\s*<think>.*?(</think>\s*|\Z)", re.DOTALL)
_FAILURES = ("error", "abort")
_DEFECTS = {"length": CUT_OFF, "model_length": CUT_OFF, "content_filter": FILTERED}


def needs_breakpoint(request: Request) -> bool:
    model = request.model
    return (
        model.provider == "openai"
        and bool(FROM_GPT_5_6.match(model.name))
        and starts_with_long_system(request)
    )


def with_breakpoint(request: Request, part_type: str) -> list[Any]:
    if not needs_breakpoint(request):
        return request.messages
    system, *rest = request.messages
    part = {"type": part_type, "text": system["content"], "prompt_cache_breakpoint": {"mode": "explicit"}}
    return [{"role": system["role"], "content": [part]}, *rest]


def write(request: Request) -> tuple[str, dict[str, Any]]:
    messages = with_breakpoint(request, "text")
    return "/chat/completions", {**request.model.params, "model": request.model.name, "messages": messages}


def read(body: Any) -> Answer:
    choice = body["choices"][0]
    if choice.get("error") or choice.get("finish_reason") in _FAILURES:
        cause = clip(well_formed(show(choice.get("error") or choice["finish_reason"])), 300)
        raise Fault(Kind.TEMPORARY, f"the provider failed in mid-answer: {cause}")
    defect = _DEFECTS.get(choice.get("finish_reason"))
    # Azure sends no message with a filtered answer.
    message = (choice.get("message") or {}) if defect else choice["message"]
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    if message.get("refusal"):
        defect = f"the model refused: {message['refusal']}"
    functions = [call.get("function") or call["custom"] for call in message.get("tool_calls") or []]
    if message.get("function_call"):
        functions.append(message["function_call"])
    usage = body.get("usage")
    cost = usage.get("cost") if usage else None
    return Answer(
        text=_INLINE_THINKING.sub("", content),
        tool_calls=tuple(
            ToolCall(call["name"], show(call.get("arguments", call.get("input", "")))) for call in functions
        ),
        defect=defect,
        served_model=body.get("model"),
        tokens=_tokens(usage) if usage else None,
        cost=float(cost) if isinstance(cost, int | float) and 0 <= cost < math.inf else None,
    )


def _tokens(usage: Any) -> Tokens:
    prompt = count(usage, "prompt_tokens")
    return Tokens(
        input=prompt,
        # Gemini's compatible endpoint counts thinking only in the total.
        output=max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),
        cache_read=count(usage, "prompt_tokens_details", "cached_tokens"),
        cache_write=count(usage, "prompt_tokens_details", "cache_write_tokens"),
    )


DIALECT = Dialect(write, read, caches=needs_breakpoint)
