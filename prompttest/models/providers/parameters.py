"""The APIs that we speak, and what each calls its parameters."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any


class Api(StrEnum):
    CHAT = "chat"
    RESPONSES = "responses"
    MESSAGES = "messages"
    GEMINI = "gemini"
    CONVERSE = "converse"


# These would replace what is under test, or change the shape of the reply.
RESERVED = ("model", "messages", "input", "contents", "system", "instructions", "systemInstruction", "stream")

# By the name in Chat Completions: what other APIs call it, where that differs.
_NAMES: dict[str, dict[Api, str]] = {
    "max_tokens": {
        Api.RESPONSES: "max_output_tokens",
        Api.GEMINI: "maxOutputTokens",
        Api.CONVERSE: "maxTokens",
    },
    "stop": {Api.MESSAGES: "stop_sequences", Api.GEMINI: "stopSequences", Api.CONVERSE: "stopSequences"},
    "top_p": {Api.GEMINI: "topP", Api.CONVERSE: "topP"},
    "top_k": {Api.GEMINI: "topK"},
    "frequency_penalty": {Api.GEMINI: "frequencyPenalty"},
    "presence_penalty": {Api.GEMINI: "presencePenalty"},
    "reasoning_effort": {Api.GEMINI: "reasoningEffort"},
}
# OpenAI's reasoning models refuse `max_tokens`, and Ollama ignores this newer name.
OPENAI_MAX_TOKENS = "max_completion_tokens"


def folded(name: str) -> str:
    """Makes `top_p` and `topP` the same."""
    return name.replace("_", "").lower()


_CHAT_NAMES = {folded(each): name for name, others in _NAMES.items() for each in (name, *others.values())}
_CHAT_NAMES[folded(OPENAI_MAX_TOKENS)] = "max_tokens"


def parameter_name(name: str, api: Api) -> str:
    """Spells any API's name for a parameter as this API does. A name that is not known stays as it is."""
    chat_name = _CHAT_NAMES.get(folded(name))
    if not chat_name:
        return name
    return _NAMES[chat_name].get(api, chat_name)


def json_output(api: Api, schema: Mapping[str, Any] | None, **about: Any) -> dict[str, Any]:
    """Returns the parameters that ask for JSON. `about` holds OpenAI's `name` and `strict`."""
    if api is Api.GEMINI and schema:
        return {"responseMimeType": "application/json", "responseJsonSchema": schema}
    if api is Api.GEMINI:
        return {"responseMimeType": "application/json"}
    if api is Api.MESSAGES and schema:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    if api is Api.MESSAGES:
        return {}
    if schema:
        json_schema = {"name": "output", **about, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": json_schema}}
    return {"response_format": {"type": "json_object"}}


def for_responses(chat_params: Mapping[str, Any]) -> dict[str, Any]:
    """Spells the parameters of Chat Completions as the Responses API does."""
    params = dict(chat_params)
    if "reasoning_effort" in params:
        params["reasoning"] = {"effort": params.pop("reasoning_effort")}
    if OPENAI_MAX_TOKENS in params:
        params[parameter_name(OPENAI_MAX_TOKENS, Api.RESPONSES)] = params.pop(OPENAI_MAX_TOKENS)
    if "response_format" in params:
        params["text"] = {"format": _flattened(params.pop("response_format"), "json_schema")}
    if "verbosity" in params and isinstance(params.get("text", {}), dict):
        params["text"] = {**params.get("text", {}), "verbosity": params.pop("verbosity")}
    if "tool_choice" in params:
        params["tool_choice"] = _flattened(params["tool_choice"], "function")
    if isinstance(params.get("tools"), list):
        params["tools"] = [responses_tool(tool) for tool in params["tools"]]
    return params


def responses_tool(chat_tool: Any) -> Any:
    """Reshapes a function. Chat's are not strict unless they say so, and those of Responses are."""
    return _flattened(chat_tool, "function", strict=False)


def _flattened(value: Any, kind: str, **defaults: Any) -> Any:
    """Turns `{type: kind, kind: {...}}` into `{type: kind, ...}`."""
    if isinstance(value, dict) and isinstance(value.get(kind), dict):
        return {"type": kind, **defaults, **value[kind]}
    return value
