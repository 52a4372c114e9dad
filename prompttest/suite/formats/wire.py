"""Other tools' names for providers and parameters, and the names that each provider's API has for them."""

import re
from collections.abc import Mapping
from typing import Any

_PROVIDERS = {
    **dict.fromkeys(("googleai", "google", "vertexai", "vertex"), "gemini"),
    **dict.fromkeys(("azure_openai", "azure-openai", "azureopenai", "foundry"), "azure"),
}
_FAMILIES = {r"gemini|gemma": "gemini", r"claude": "anthropic", r"gpt-|chatgpt|o\d": "openai"}
# By the name in lower case without underscores: for Chat Completions, Anthropic and Gemini.
_PARAMETERS = {
    **dict.fromkeys(
        ("maxtokens", "maxoutputtokens", "maxcompletiontokens"),
        ("max_tokens", "max_tokens", "maxOutputTokens"),
    ),
    **dict.fromkeys(("stop", "stopsequences"), ("stop", "stop_sequences", "stopSequences")),
    "topp": ("top_p", "top_p", "topP"),
    "topk": ("top_k", "top_k", "topK"),
    "frequencypenalty": ("frequency_penalty", "frequency_penalty", "frequencyPenalty"),
    "presencepenalty": ("presence_penalty", "presence_penalty", "presencePenalty"),
    "reasoningeffort": ("reasoning_effort", "reasoning_effort", "reasoningEffort"),
}
# These would replace what is under test, or change the shape of the reply.
RESERVED_PARAMS = (
    "model",
    "messages",
    "input",
    "contents",
    "system",
    "instructions",
    "systemInstruction",
    "stream",
)


def is_reserved(name: str, value: Any) -> bool:
    return name in RESERVED_PARAMS or (name == "n" and str(value) != "1")


def provider_named(vendor: str) -> str | None:
    name = _PROVIDERS.get(vendor.lower(), vendor.lower())
    return (
        name if re.fullmatch(r"[a-z][a-z0-9_.-]{0,40}", name) and name not in ("python", "endpoint") else None
    )


def provider_of(model_name: str) -> str | None:
    return next((provider for family, provider in _FAMILIES.items() if re.match(family, model_name)), None)


def split_model(reference: str) -> tuple[str | None, str]:
    """`vendor/name`, or a name whose family tells the vendor."""
    vendor, slash, name = reference.partition("/")
    return (provider_named(vendor), name) if slash else (provider_of(reference), reference)


def dialect(provider: str | None) -> int:
    """Providers with the same number take the same parameters."""
    return {"anthropic": 1, "gemini": 2, "google": 2}.get(provider or "", 0)


def parameters(provider: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Names that are not known stay as they are."""
    params = {}
    for key, value in given.items():
        names = _PARAMETERS.get(key.replace("_", "").lower())
        name = names[dialect(provider)] if names else key
        # OpenAI's reasoning models refuse the older name, and Ollama ignores the newer one.
        params[
            "max_completion_tokens" if name == "max_tokens" and provider in ("openai", "azure") else name
        ] = value
    return params


def json_output(provider: str | None, schema: Mapping[str, Any] | None, **about: Any) -> dict[str, Any]:
    """The parameters that ask for JSON. `about` holds OpenAI's `name` and `strict`."""
    if dialect(provider) == 2:
        return {"responseMimeType": "application/json", **({"responseJsonSchema": schema} if schema else {})}
    if dialect(provider) == 1:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}} if schema else {}
    if not schema:
        return {"response_format": {"type": "json_object"}}
    return {
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "output", **about, "schema": schema},
        }
    }


def for_responses(params: Mapping[str, Any]) -> dict[str, Any]:
    """Chat Completions' parameters, as OpenAI's Responses API spells them."""
    from prompttest.models.providers.responses import from_chat

    return from_chat(dict(params))
