"""The providers that we know by name: where each lives, and which API it speaks."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from prompttest.core.answer import Answer
from prompttest.models.providers import anthropic, bedrock, chat, converse, gemini, ollama, responses, vertex
from prompttest.models.providers.dialect import Dialect, Json
from prompttest.models.providers.environment import Environment
from prompttest.models.providers.parameters import Api
from prompttest.models.transport import Capacity
from prompttest.models.types import Model, Request

_RESPONSES_ONLY = re.compile(
    r"(gpt|o\d).*-(pro|codex|deep-research|cyber|daybreak|rosalind|law|healthcare)\b|codex-|computer-use"
)
# By provider. Python and Node both read these patterns.
VENDOR_HOSTS = {
    "openai": r"(\w+\.)?api\.openai\.com",
    "anthropic": r"api\.anthropic\.com",
    "gemini": r"generativelanguage\.googleapis\.com",
    "vertex": r"([\w-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com",
    "azure": r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)",
    "bedrock": r"bedrock-(runtime|mantle)[\w.-]*\.(amazonaws\.(com|com\.cn|eu)|api\.aws)",
    "groq": r"api\.groq\.com",
    "openrouter": r"openrouter\.ai",
    "mistral": r"api\.mistral\.ai",
    "deepseek": r"api\.deepseek\.com",
    "xai": r"api\.x\.ai",
    "together": r"api\.together\.(xyz|ai)",
    "fireworks": r"api\.fireworks\.ai",
    "cerebras": r"api\.cerebras\.ai",
}
DIALECTS = {
    Api.CHAT: chat.DIALECT,
    Api.RESPONSES: responses.DIALECT,
    Api.MESSAGES: anthropic.DIALECT,
    Api.GEMINI: gemini.DIALECT,
    Api.CONVERSE: converse.DIALECT,
}


def needs_responses(request: Request) -> bool:
    """Whether Chat Completions would refuse this request."""
    model = request.model
    if _RESPONSES_ONLY.match(model.name):
        return True
    has_tools = bool(request.tools) or "tools" in model.params
    reasons = model.params.get("reasoning_effort") != "none"
    return has_tools and reasons and bool(chat.FROM_GPT_5_6.match(model.name))


def write(request: Request) -> tuple[str, Json]:
    if needs_responses(request):
        return responses.write(request)
    return chat.write(request)


def read(body: Any) -> Answer:
    if "choices" in body:
        return chat.read(body)
    return responses.read(body)


DIALECT = Dialect(write, read, caches=chat.needs_breakpoint)


@dataclass(frozen=True)
class Provider:
    """The defaults describe any server that speaks Chat Completions."""

    address: Callable[[Environment], str | None] = lambda env: None
    dialect: Callable[[Model], Dialect] = lambda model: chat.DIALECT
    # In order of precedence. A provider that lists none needs no key.
    key_variables: tuple[str, ...] = ()
    # The variable that `address` needs.
    address_variable: str | None = None
    # By header: the variable that it is sent from, if that is set.
    header_variables: Mapping[str, str] = field(default_factory=dict)
    first_round: int = Capacity.first_round
    # For a model that sets `api`.
    dialects: Mapping[Api, Dialect] = field(default_factory=lambda: DIALECTS)


def _azure_address(env: Environment) -> str | None:
    resource = env.get("AZURE_OPENAI_ENDPOINT", "").strip().rstrip("/")
    if not resource:
        return None
    return resource.removesuffix("/openai/v1") + "/openai/v1"


_GEMINI = Provider(
    # Google's SDK defaults to v1, which lacks some of the models that this one serves.
    lambda env: "https://generativelanguage.googleapis.com/v1beta",
    lambda model: gemini.DIALECT,
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
)
PROVIDERS = {
    "openai": Provider(
        lambda env: "https://api.openai.com/v1",
        lambda model: DIALECT,
        ("OPENAI_API_KEY",),
        header_variables={"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"},
    ),
    "anthropic": Provider(
        lambda env: "https://api.anthropic.com",
        lambda model: anthropic.DIALECT,
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    "gemini": _GEMINI,
    "google": _GEMINI,
    "azure": Provider(
        _azure_address,
        lambda model: DIALECT,
        ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        "AZURE_OPENAI_ENDPOINT",
    ),
    "bedrock": Provider(
        bedrock.default_address,
        bedrock.dialect_for,
        ("AWS_BEARER_TOKEN_BEDROCK", "BEDROCK_API_KEY"),
        "AWS_REGION",
    ),
    "vertex": Provider(
        vertex.default_address,
        vertex.dialect_for,
        (vertex.TOKEN_VARIABLE,),
        "GOOGLE_CLOUD_PROJECT",
        dialects=DIALECTS | vertex.DIALECTS,
    ),
    "openrouter": Provider(
        lambda env: "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
    ),
    "vllm": Provider(lambda env: "http://localhost:8000/v1"),
    # These two often run on a CPU, where one answer can take a minute.
    "ollama": Provider(
        lambda env: "http://localhost:11434",
        lambda model: ollama.DIALECT,
        first_round=2,
        dialects=dict.fromkeys(Api, ollama.DIALECT),
    ),
    "llamacpp": Provider(lambda env: "http://localhost:8080/v1", first_round=2),
}
