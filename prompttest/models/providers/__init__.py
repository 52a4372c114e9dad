"""Finds out how to call a model: at which address, in which format, and with which credentials."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from prompttest.core.errors import input_error
from prompttest.models.providers import anthropic, bedrock, converse, ollama, vertex
from prompttest.models.providers.catalog import PROVIDERS, VENDOR_HOSTS, Provider
from prompttest.models.providers.dialect import Dialect
from prompttest.models.providers.environment import Environment, check_address, first_set, header_value
from prompttest.models.providers.headers import find_header_mistake, model_headers
from prompttest.models.providers.parameters import Api
from prompttest.models.transport import Capacity
from prompttest.models.types import Model

__all__ = ["API_CHOICES", "PROVIDERS", "ModelAccess", "Provider", "capacity_at", "resolve", "variable_prefix"]

# What a suite may write under `api`.
API_CHOICES = (Api.CHAT.value, Api.RESPONSES.value, Api.MESSAGES.value, Api.CONVERSE.value)
_ANY_SERVER = Provider()


@dataclass(frozen=True)
class ModelAccess:
    """How to call one model."""

    # Part of the cache key.
    address: str
    dialect: Dialect
    # The variable to name when the provider refuses the credentials.
    key_variable: str
    headers: dict[str, str] = field(repr=False)
    key: str = field(repr=False)
    capacity: Capacity
    # Set where each request is signed, in the place of a key.
    signer: bedrock.Signer | None = None


def variable_prefix(name: str) -> str:
    """Returns the start of a provider's or an endpoint's variables, as in `MY_SERVER_BASE_URL`."""
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def resolve(model: Model, env: Environment) -> ModelAccess:
    """Raises InputError, naming the variable, when the address or needed credentials are not set."""
    provider = _provider(model, env)
    address = _base_address(model, provider, env)
    key_variable, key, signer = _credentials(model, provider, env)
    dialect = _dialect(model, provider, is_signed=signer is not None)

    headers = _provider_headers(provider, dialect, env) | _checked_headers(model)
    if key:
        headers |= dialect.headers(key)
    if key_variable == "ANTHROPIC_API_KEY" and dialect is anthropic.DIALECT:
        # The SDK sends only Bearer, but some gateways read only this one.
        headers["x-api-key"] = key

    capacity = replace(capacity_at(address), first_round=provider.first_round)
    return ModelAccess(_api_address(address, dialect), dialect, key_variable, headers, key, capacity, signer)


def _provider(model: Model, env: Environment) -> Provider:
    if (
        model.provider == "vertex"
        and first_set(env, vertex.TOKEN_VARIABLE, "VERTEX_BASE_URL") == "VERTEX_BASE_URL"
    ):
        # An address without a token is a server for Chat Completions, as under any other name.
        return _ANY_SERVER
    return PROVIDERS.get(model.provider, _ANY_SERVER)


def _base_address(model: Model, provider: Provider, env: Environment) -> str:
    variable = f"{variable_prefix(model.provider)}_BASE_URL"
    address: str | None = env.get(variable, "").strip()
    if not address:
        address, variable = provider.address(env), provider.address_variable or variable
    if not address:
        remedy = f"set {variable} in the environment"
        if provider is _ANY_SERVER:
            remedy += f"; known providers are {', '.join(PROVIDERS)}"
        raise input_error(f"no address for {model}", remedy)
    check_address(address, variable)
    return address


def _credentials(
    model: Model, provider: Provider, env: Environment
) -> tuple[str, str, bedrock.Signer | None]:
    """Returns the variable that they come from, and a key or a signer. Some servers need neither."""
    variables = provider.key_variables or (f"{variable_prefix(model.provider)}_API_KEY",)
    if variable := first_set(env, *variables):
        return variable, header_value(env, variable), None
    if not provider.key_variables:
        return variables[0], "", None
    remedy = f"set {' or '.join(variables)} in the environment"
    if model.provider == "bedrock":
        if signer := bedrock.read_signer(env):
            return bedrock.ACCESS_KEY_VARIABLE, "", signer
        remedy += f", or a role's {bedrock.ACCESS_KEY_VARIABLE} and AWS_SECRET_ACCESS_KEY"
    raise input_error(f"no key for {model}", remedy)


def _dialect(model: Model, provider: Provider, is_signed: bool) -> Dialect:
    if model.api:
        return provider.dialects[Api(model.api)]
    if is_signed:
        return converse.DIALECT
    return provider.dialect(model)


def _provider_headers(provider: Provider, dialect: Dialect, env: Environment) -> dict[str, str]:
    headers = {}
    for header, variable in provider.header_variables.items():
        if value := header_value(env, variable):
            headers[header.lower()] = value
    if dialect is anthropic.DIALECT:
        headers["anthropic-version"] = anthropic.VERSION
    return headers


def _checked_headers(model: Model) -> dict[str, str]:
    headers = model_headers(model)
    for name, value in headers.items():
        if mistake := find_header_mistake(name, value):
            raise input_error(*mistake)
    return headers


def _api_address(address: str, dialect: Dialect) -> str:
    """Bedrock, Azure and Ollama serve several APIs. This moves from OpenAI's to the one in use."""
    address = address.rstrip("/")
    if dialect is anthropic.DIALECT:
        return re.sub(r"/openai/v1$", "/anthropic", address).removesuffix("/v1")
    if dialect is converse.DIALECT:
        return re.sub(r"/(openai/v1|anthropic)$", "", address)
    if dialect is ollama.DIALECT:
        return address.removesuffix("/v1")
    return address


def capacity_at(address: str) -> Capacity:
    """A vendor's servers refuse the calls that they cannot take. Others may queue them."""
    host = urlsplit(address).hostname or ""
    return Capacity(may_queue=not any(re.fullmatch(pattern, host) for pattern in VENDOR_HOSTS.values()))
