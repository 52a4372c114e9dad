"""Where each provider lives, and which format it speaks. Addresses and keys come from the environment."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from prompttest.errors import input_error
from prompttest.models.pace import Capacity
from prompttest.models.providers import anthropic, application, chat, gemini, responses
from prompttest.models.providers.dialect import Dialect
from prompttest.models.types import Model

Environment = Mapping[str, str]


@dataclass(frozen=True)
class Endpoint:
    address: str
    dialect: Dialect
    key_variable: str
    headers: dict[str, str] = field(repr=False)
    key: str = field(repr=False)
    capacity: Capacity


def _openai_dialect(model: Model) -> Dialect:
    return responses.DIALECT if responses.is_needed(model) else chat.DIALECT


def _azure_address(env: Environment) -> str | None:
    resource = env.get("AZURE_OPENAI_ENDPOINT", "").strip().rstrip("/")
    return resource and resource.removesuffix("/openai/v1") + "/openai/v1"


def _bedrock_address(env: Environment) -> str | None:
    region = (env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or "").strip()
    ending = {"cn": "com.cn", "eusc": "eu"}.get(region.partition("-")[0], "com")
    return region and f"https://bedrock-runtime.{region}.amazonaws.{ending}/openai/v1"


@dataclass(frozen=True)
class Provider:
    address: Callable[[Environment], str | None] = lambda env: None
    dialect: Callable[[Model], Dialect] = lambda model: chat.DIALECT
    # In order of precedence. A provider that lists none needs no key.
    key_variables: tuple[str, ...] = ()
    address_variable: str | None = None
    # By header: the variable that it is sent from, if that is set.
    header_variables: Mapping[str, str] = field(default_factory=dict)
    first_round: int = Capacity.first_round


_GEMINI = Provider(
    # Google's SDK defaults to v1, which lacks some of the models that this one serves.
    lambda env: "https://generativelanguage.googleapis.com/v1beta",
    lambda model: gemini.DIALECT,
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
)
PROVIDERS = {
    "openai": Provider(
        lambda env: "https://api.openai.com/v1",
        _openai_dialect,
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
        _azure_address, _openai_dialect, ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"), "AZURE_OPENAI_ENDPOINT"
    ),
    "bedrock": Provider(
        _bedrock_address,
        lambda model: anthropic.DIALECT if "anthropic." in model.name else chat.DIALECT,
        ("AWS_BEARER_TOKEN_BEDROCK", "BEDROCK_API_KEY"),
        "AWS_REGION",
    ),
    "openrouter": Provider(lambda env: "https://openrouter.ai/api/v1", key_variables=("OPENROUTER_API_KEY",)),
    "vllm": Provider(lambda env: "http://localhost:8000/v1"),
    # These two often run on a CPU, where one answer can take a minute.
    "ollama": Provider(lambda env: "http://localhost:11434/v1", first_round=2),
    "llamacpp": Provider(lambda env: "http://localhost:8080/v1", first_round=2),
}
_APIS = {"chat": chat.DIALECT, "responses": responses.DIALECT}


def variable_prefix(model: Model) -> str:
    return re.sub(r"[^A-Z0-9]", "_", (model.name if model.provider == "endpoint" else model.provider).upper())


def resolve(model: Model, side: str, env: Environment) -> Endpoint:
    """Raises InputError, naming the variable, when the address or a needed key is not set."""
    provider = PROVIDERS.get(model.provider, Provider())
    is_endpoint = model.provider == "endpoint"
    prefix = variable_prefix(model)
    variable = f"{prefix}_{side.upper()}_URL" if is_endpoint else f"{prefix}_BASE_URL"
    given = env.get(variable, "").strip()
    address = given or provider.address(env)
    if not address:
        known = f"; known providers are {', '.join(PROVIDERS)}" if provider == Provider() else ""
        raise input_error(
            f"no address for {model}",
            f"set {provider.address_variable or variable} in the environment{known}",
        )
    _check_address(address, variable if given else provider.address_variable or variable)

    names = provider.key_variables or (f"{prefix}_API_KEY",)
    key_variable = next((name for name in names if env.get(name, "").strip()), names[0])
    key = _header_value(env, key_variable)
    if not key and provider.key_variables:
        raise input_error(f"no key for {model}", f"set {' or '.join(names)} in the environment")

    dialect = application.DIALECT if is_endpoint else _APIS.get(model.api or "", provider.dialect(model))
    headers = dialect.headers(key) if key else {}
    for header, name in provider.header_variables.items():
        if value := _header_value(env, name):
            headers[header] = value
    if not is_endpoint:
        address = address.rstrip("/")
    if dialect is anthropic.DIALECT:
        address = re.sub(r"/openai/v1$", "/anthropic", address).removesuffix("/v1")
        headers["anthropic-version"] = anthropic.VERSION
        if key_variable == "ANTHROPIC_API_KEY":
            # The SDK sends only Bearer, but some gateways read only this one.
            headers["x-api-key"] = key
    is_vendor = bool(provider.key_variables) and address.startswith("https:")
    capacity = Capacity(may_queue=not is_vendor, first_round=provider.first_round)
    return Endpoint(address, dialect, key_variable, headers, key, capacity)


def _header_value(env: Environment, variable: str) -> str:
    value = env.get(variable, "").strip()
    if not re.fullmatch(r"[ -~]*", value):
        raise input_error(f"{variable} holds a line break or a non-ASCII character", "set it again")
    return value


def _check_address(address: str, variable: str) -> None:
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise input_error(f"{variable} is not a web address", "write it as in http://localhost:8000/v1")
