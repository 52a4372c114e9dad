"""Reads Ollama's own chat API, by putting its requests and replies into the shape of Chat Completions."""

import json

from prompttest.models.faults import Fault, FaultKind
from prompttest.models.providers.dialect import Json

ROUTE = "/api/chat"


def as_chat_request(body: Json) -> Json:
    """Raises ValueError for a body of another shape."""
    messages: list[Json] = []
    open_calls: list[str] = []
    try:
        for index, message in enumerate(body["messages"]):
            message = {"content": "", **message}
            if message.get("tool_calls"):
                # The id that `Answer.as_message` gives a call without one.
                calls = enumerate(message["tool_calls"])
                message["tool_calls"] = [{"id": f"call_{index}_{number}", **call} for number, call in calls]
                open_calls = [call["id"] for call in message["tool_calls"]]
            elif message["role"] == "tool":
                # Results follow in the order of their calls.
                message["tool_call_id"] = open_calls.pop(0)
            messages.append(message)
    except (LookupError, TypeError):
        raise ValueError("the body is no request to Ollama") from None
    return {**body, "messages": messages}


def as_chat_reply(text: str) -> Json:
    """Takes one JSON object, or a stream with one on each line. Raises Fault if it is not whole."""
    try:
        parts = [json.loads(line) for line in text.split("\n") if line.strip()]
        last = parts[-1]
        if last.get("error"):
            return {"error": last["error"]}
        if not last["done"]:
            raise ValueError("the stream stopped before its end")
        message = {
            "content": "".join(part["message"].get("content") or "" for part in parts),
            "tool_calls": [call for part in parts for call in part["message"].get("tool_calls") or []],
        }
    except (LookupError, TypeError, AttributeError, ValueError):
        raise Fault(FaultKind.TEMPORARY, "Ollama's reply is not whole") from None
    return {
        "model": last.get("model"),
        "choices": [{"message": message, "finish_reason": last.get("done_reason")}],
        "usage": {
            "prompt_tokens": last.get("prompt_eval_count"),
            "completion_tokens": last.get("eval_count"),
        },
    }
