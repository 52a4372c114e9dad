"""OpenAI's Responses API, for the models that Chat Completions does not serve."""

import re
from typing import Any

from prompttest.models.faults import Fault, Kind
from prompttest.models.providers.chat import FROM_GPT_5_6, needs_breakpoint, with_breakpoint
from prompttest.models.providers.dialect import CUT_OFF, FILTERED, Dialect, count
from prompttest.models.types import Answer, Model, Request, Tokens, ToolCall

_RESPONSES_ONLY = re.compile(
    r"(gpt|o\d).*-(pro|codex|deep-research|cyber|daybreak|rosalind|law|healthcare)\b|codex-|computer-use"
)


def is_needed(model: Model) -> bool:
    params = model.params
    reasons_with_tools = "tools" in params and params.get("reasoning_effort") != "none"
    return bool(_RESPONSES_ONLY.match(model.name) or (FROM_GPT_5_6.match(model.name) and reasons_with_tools))


def write(request: Request) -> tuple[str, dict[str, Any]]:
    model = request.model
    params = model.params if model.api else from_chat(model.params)
    # Unless told otherwise this API keeps every test answer in the user's account.
    body = {"store": False, **params, "model": model.name, "input": with_breakpoint(request, "input_text")}
    return "/responses", body


def from_chat(written: dict[str, Any]) -> dict[str, Any]:
    """When we chose this API, the user may have written Chat Completions' spellings."""
    params = dict(written)
    if "reasoning_effort" in params:
        params["reasoning"] = {"effort": params.pop("reasoning_effort")}
    if "max_completion_tokens" in params:
        params["max_output_tokens"] = params.pop("max_completion_tokens")
    if "response_format" in params:
        params["text"] = {"format": _flat(params.pop("response_format"), "json_schema")}
    if "verbosity" in params and isinstance(params.get("text", {}), dict):
        params["text"] = {**params.get("text", {}), "verbosity": params.pop("verbosity")}
    if "tool_choice" in params:
        params["tool_choice"] = _flat(params["tool_choice"], "function")
    if isinstance(params.get("tools"), list):
        # Chat's functions are not strict unless they say so; this API's are.
        params["tools"] = [_flat(tool, "function", strict=False) for tool in params["tools"]]
    return params


def _flat(value: Any, kind: str, **defaults: Any) -> Any:
    nested = value.get(kind) if isinstance(value, dict) else None
    return {"type": kind, **defaults, **nested} if isinstance(nested, dict) else value


def read(body: Any) -> Answer:
    status = body.get("status") or "completed"
    if status not in ("completed", "incomplete"):
        raise Fault(Kind.TEMPORARY, f"the response ended as {status}")
    parts = [part for item in body["output"] if item["type"] == "message" for part in item["content"]]
    defect = next((f"the model refused: {p['refusal']}" for p in parts if p["type"] == "refusal"), None)
    if status == "incomplete":
        reason = (body.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
        known = {"max_output_tokens": CUT_OFF, "content_filter": FILTERED}
        defect = known.get(reason, f"the provider stopped the answer ({reason})")
    usage = body.get("usage")
    tokens = Tokens(
        input=count(usage, "input_tokens"),
        output=count(usage, "output_tokens"),
        cache_read=count(usage, "input_tokens_details", "cached_tokens"),
        cache_write=count(usage, "input_tokens_details", "cache_write_tokens"),
    )
    return Answer(
        text="".join(part["text"] or "" for part in parts if part["type"] == "output_text"),
        tool_calls=tuple(
            ToolCall(item["name"], item.get("arguments", item.get("input", "")))
            for item in body["output"]
            if item["type"] in ("function_call", "custom_tool_call")
        ),
        defect=defect,
        served_model=body.get("model"),
        tokens=tokens if usage else None,
    )


DIALECT = Dialect(write, read, caches=needs_breakpoint)
