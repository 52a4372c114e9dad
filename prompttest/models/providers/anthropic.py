"""Anthropic's Messages API, also on Bedrock."""

from typing import Any

from prompttest.models.providers.dialect import CUT_OFF, Dialect, count, split_system, starts_with_long_system
from prompttest.models.types import Answer, Request, Tokens, ToolCall
from prompttest.nodes import show

# Later versions refuse `temperature`, and Bedrock allows them only for some models.
VERSION = "2023-06-01"
# The API requires a cap, and thinking counts toward it.
DEFAULT_MAX_TOKENS = 8_192
_DEFECTS = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": CUT_OFF,
    "pause_turn": "the model paused before finishing its answer",
    "refusal": "the model refused",
    "schema_enforcement_failed": "the model could not produce the required schema",
}


def write(request: Request) -> tuple[str, dict[str, Any]]:
    system, turns = split_system(request.messages)
    model = request.model
    body = {"max_tokens": DEFAULT_MAX_TOKENS, **model.params, "model": model.name, "messages": turns}
    if system:
        body["system"] = "\n\n".join(system)
    if starts_with_long_system(request):
        # Only the first: a later one may differ from case to case, and would spoil every hit.
        first, *rest = ({"type": "text", "text": text} for text in system if text)
        body["system"] = [{**first, "cache_control": {"type": "ephemeral"}}, *rest]
    return "/v1/messages", body


def read(body: Any) -> Answer:
    blocks, usage = body["content"], body.get("usage")
    cache_read = count(usage, "cache_read_input_tokens")
    cache_write = count(usage, "cache_creation_input_tokens")
    total_input = count(usage, "input_tokens") + cache_read + cache_write
    return Answer(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        tool_calls=tuple(ToolCall(b["name"], show(b["input"])) for b in blocks if b["type"] == "tool_use"),
        defect=_DEFECTS.get(body.get("stop_reason")),
        served_model=body.get("model"),
        tokens=Tokens(total_input, count(usage, "output_tokens"), cache_read, cache_write) if usage else None,
    )


DIALECT = Dialect(write, read, caches=starts_with_long_system)
