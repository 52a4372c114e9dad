"""Other tools' names for providers and parameters, turned into ours and the providers'."""

import re
from collections.abc import Mapping
from typing import Any

from prompttest.models.providers import parameters as names
from prompttest.models.providers import vertex
from prompttest.models.providers.parameters import Api as Api
from prompttest.models.providers.parameters import for_responses as for_responses
from prompttest.models.types import APPLICATIONS

_PROVIDERS = {
    **dict.fromkeys(("googleai", "google", "vertexai", "vertex"), "gemini"),
    **dict.fromkeys(("azure_openai", "azure-openai", "azureopenai", "foundry"), "azure"),
}
_FAMILIES = {r"gemini|gemma": "gemini", r"claude": "anthropic", r"gpt-|chatgpt|o\d": "openai"}
_APIS = {"anthropic": Api.MESSAGES, "gemini": Api.GEMINI, "google": Api.GEMINI}
# The parameters in which the APIs take the form of the answer.
OUTPUT_PARAMETERS = (
    *("response_format", "text", "output_config", "outputConfig"),
    *("responseJsonSchema", "responseSchema", "responseModalities"),
)


def is_reserved(name: str, value: Any) -> bool:
    """Whether the gate must set this parameter itself."""
    return name in names.RESERVED or (name == "n" and str(value) != "1")


def provider_named(vendor: str) -> str | None:
    """Returns our name for another tool's provider, or None if it cannot be a provider of models."""
    name = _PROVIDERS.get(vendor.lower(), vendor.lower())
    if name in APPLICATIONS or not re.fullmatch(r"[a-z][a-z0-9_.-]{0,40}", name):
        return None
    return name


def provider_of(model_name: str) -> str | None:
    """Returns the provider that makes this family of models."""
    for family, provider in _FAMILIES.items():
        if re.match(family, model_name):
            return provider
    return None


def split_model(reference: str) -> tuple[str | None, str]:
    """Reads `vendor/name`, or a name whose family tells the vendor."""
    vendor, slash, name = reference.partition("/")
    if slash:
        return provider_named(vendor), name
    return provider_of(reference), reference


def parameter_api(provider: str | None, model_name: str | None = None) -> Api:
    """Names the API in whose spelling this provider takes its parameters."""
    if provider == "vertex" and model_name:
        return vertex.api_for(model_name)
    return _APIS.get(provider or "", Api.CHAT)


def parameters(provider: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Spells parameters as the provider does. Names that are not known stay as they are."""
    params = {}
    for key, value in given.items():
        name = names.parameter_name(key, parameter_api(provider))
        if name == "max_tokens" and provider in ("openai", "azure"):
            name = names.OPENAI_MAX_TOKENS
        params[name] = value
    return params


def json_output(provider: str | None, schema: Mapping[str, Any] | None, **about: Any) -> dict[str, Any]:
    """Returns the parameters that ask this provider for JSON."""
    return names.json_output(parameter_api(provider), schema, **about)
