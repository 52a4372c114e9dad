"""Gemini's native generateContent API."""

from typing import Any
from urllib.parse import quote

from prompttest.models.faults import Fault, Kind
from prompttest.models.providers.dialect import CUT_OFF, Dialect, count, split_system
from prompttest.models.types import Answer, Request, Tokens, ToolCall
from prompttest.nodes import show

# Every other parameter belongs under generationConfig, where Google's SDK puts it too.
_TOP_LEVEL = (
    *("tools", "toolconfig", "safetysettings", "cachedcontent", "cachecontrol"),
    *("generationconfig", "servicetier", "labels", "store"),
)


def write(request: Request) -> tuple[str, dict[str, Any]]:
    system, turns = split_system(request.messages)
    params = request.model.params
    body = {key: value for key, value in params.items() if key.replace("_", "").lower() in _TOP_LEVEL}
    if generation := {key: value for key, value in params.items() if key not in body}:
        written = body.pop("generation_config", None) or body.get("generationConfig")
        body["generationConfig"] = {**generation, **(written if isinstance(written, dict) else {})}
    body["contents"] = [
        {"role": "model" if turn["role"] == "assistant" else "user", "parts": [{"text": turn["content"]}]}
        for turn in turns
    ]
    if system:
        body["systemInstruction"] = {"parts": [{"text": text} for text in system]}
    collection = "tunedModels" if request.model.name.startswith("tunedModels/") else "models"
    name = quote(request.model.name.removeprefix(f"{collection}/"), safe="")
    return f"/{collection}/{name}:generateContent", body


def read(body: Any) -> Answer:
    parts = []
    defect: str | None
    if not body.get("candidates"):
        defect = f"the request was refused for its content ({body['promptFeedback']['blockReason']})"
    else:
        candidate = body["candidates"][0]
        parts = [
            part for part in (candidate.get("content") or {}).get("parts") or [] if not part.get("thought")
        ]
        reason = candidate.get("finishReason") or "STOP"
        if reason == "PUP_LIMITED_DISABLED":
            raise Fault(Kind.FATAL, f"the provider has limited or disabled the account ({reason})")
        known = {"STOP": None, "MAX_TOKENS": CUT_OFF, "CONTINUATION": CUT_OFF}
        defect = known.get(reason, f"the provider stopped the answer ({reason})")
    usage = body.get("usageMetadata")
    tokens = Tokens(
        input=count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
        output=count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
        cache_read=count(usage, "cachedContentTokenCount"),
    )
    calls = [part["functionCall"] for part in parts if part.get("functionCall")]
    return Answer(
        text="".join(part.get("text") or "" for part in parts),
        tool_calls=tuple(ToolCall(call["name"], show(call.get("args") or {})) for call in calls),
        defect=defect,
        served_model=body.get("modelVersion"),
        tokens=tokens if usage else None,
    )


def resume(body: Any) -> dict[str, Any]:
    """Google's SDK fetches the rest by itself, so the application gets the whole answer."""
    candidate = (body.get("candidates") or [{}])[0]
    token = candidate.get("finishReason") == "CONTINUATION" and candidate.get("continuationToken")
    return {"continuationToken": token} if token else {}


DIALECT = Dialect(write, read, headers=lambda key: {"x-goog-api-key": key}, resume=resume)
