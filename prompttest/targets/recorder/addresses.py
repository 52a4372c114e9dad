"""Which address an application would call without us. Where that is in doubt, its variable is left alone."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Sdk:
    # The vendor's own SDK reads the first. Frameworks read the others.
    variables: tuple[str, ...]
    provider: str
    default: str | None = None
    # What the vendor's keys look like. No other key is sent to the default address.
    key_pattern: str = ""


SDKS = (
    Sdk(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "openai", "https://api.openai.com/v1", r"sk-(?!or-|ant-)"),
    Sdk(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        "anthropic",
        "https://api.anthropic.com",
        r"sk-ant-",
    ),
    Sdk(
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL", "GEMINI_API_BASE"),
        "gemini",
        "https://generativelanguage.googleapis.com",
        r"AIza|AQ\.",
    ),
    Sdk(("GROQ_BASE_URL", "GROQ_API_BASE"), "groq", "https://api.groq.com", r"gsk_"),
    Sdk(("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"), "azure"),
    Sdk(("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"), "openrouter"),
)
SDK_BY_VARIABLE = {variable: sdk for sdk in SDKS for variable in sdk.variables}


@dataclass(frozen=True)
class Upstream:
    """Where the calls go that an application makes through one variable."""

    variable: str
    address: str
    is_default: bool = False

    @property
    def origin(self) -> str:
        parts = urlsplit(self.address)
        return f"{parts.scheme}://{parts.netloc}"

    @property
    def provider(self) -> str:
        return SDK_BY_VARIABLE[self.variable].provider

    def may_receive(self, key: str) -> bool:
        """A placeholder, or another vendor's key, shows that the application meant another address."""
        return not self.is_default or bool(re.match(SDK_BY_VARIABLE[self.variable].key_pattern, key))


def find_upstreams(
    env: Mapping[str, str],
    own_env_files: Sequence[Mapping[str, str | None]],
    other_env_files: Sequence[Mapping[str, str | None]],
    words_in_code: Set[str],
) -> dict[str, Upstream]:
    """Gives the upstream of each variable that may be pointed at the recorder.

    `own_env_files` are those called `.env` in the application's folder or above. It may not load the others.
    """
    upstreams = {}
    for sdk in SDKS:
        for variable in sdk.variables:
            address = _address_in(variable, env, own_env_files, other_env_files)
            if _is_plain_address(address):
                upstreams[variable] = Upstream(variable, address)
        sources = (env, *own_env_files, *other_env_files)
        is_set = any(source.get(variable) for source in sources for variable in sdk.variables)
        # Code that reads the variable itself may have a default of its own.
        if sdk.default and not is_set and words_in_code.isdisjoint(sdk.variables):
            upstreams[sdk.variables[0]] = Upstream(sdk.variables[0], sdk.default, is_default=True)
    return upstreams


def _address_in(
    variable: str,
    env: Mapping[str, str],
    own_env_files: Sequence[Mapping[str, str | None]],
    other_env_files: Sequence[Mapping[str, str | None]],
) -> str:
    """Gives "" if it is not set, or if the files disagree."""
    if env.get(variable, "").strip():
        return env[variable].strip()
    own = {values.get(variable) or "" for values in own_env_files} - {""}
    others = {values.get(variable) or "" for values in other_env_files} - {""}
    if len(own) == 1 and others <= own:
        return own.pop()
    return ""


def _is_plain_address(address: str) -> bool:
    """Loaders of `.env` files differ over `$`, and SDKs over a query or a login."""
    return bool(re.fullmatch(r"https?://[\w.:\[\]-]+(/[^\s$?#@]*)?", address))
