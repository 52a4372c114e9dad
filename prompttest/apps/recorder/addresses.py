"""Which servers are recorded, and the variables that lead an application's requests to the recorder."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from urllib.parse import urlsplit

from dotenv import dotenv_values

from prompttest.apps.copies import is_env_file
from prompttest.models.providers.catalog import VENDOR_HOSTS
from prompttest.models.providers.environment import Environment

# By provider: the variables from which its SDK and the frameworks take an address.
ADDRESS_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL", "GEMINI_API_BASE"),
    "groq": ("GROQ_BASE_URL", "GROQ_API_BASE"),
    "azure": ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
    "openrouter": ("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
    "bedrock": ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME",),
    "ollama": ("OLLAMA_HOST", "OLLAMA_API_BASE", "OLLAMA_BASE_URL"),
}
# The recorder's logins. Nothing is read of what comes with the second.
LOGIN, UNREAD_LOGIN = "prompttest", "unread"
# A `.env` file with one of these in its name is for people to copy, and no application reads it.
_EXAMPLE_WORDS = ("example", "sample", "template")
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
_PRELOAD = Path(__file__).with_name("preload.cjs")


@dataclass(frozen=True)
class Upstream:
    """A server whose calls are recorded."""

    # Tells whose prices apply.
    provider: str
    origin: str


def origin_of(address: str) -> str:
    """Gives the scheme, the host and any port but the default. Gives "" for what is no web address."""
    found = re.match(r"(https?)://(?:[^/?#]*@)?([\w.-]+|\[[\w:.]+\])(:\d+)?([/?#]|$)", address.lower())
    if not found:
        return ""
    scheme, host, port = found[1], found[2], found[3] or ""
    if (scheme, port) in (("http", ":80"), ("https", ":443")):
        port = ""
    return f"{scheme}://{host}{port}"


def _vendor_at(origin: str) -> str | None:
    for provider, pattern in VENDOR_HOSTS.items():
        if re.fullmatch(f"https://{pattern}", origin):
            return provider
    return None


def _addresses_in(values: Environment) -> Iterator[tuple[str, str, str]]:
    """Gives the provider, the variable and its address."""
    for provider, variables in ADDRESS_VARIABLES.items():
        for variable in variables:
            address = values.get(variable, "").strip()
            if origin_of(address):
                yield provider, variable, address


def read_env_files(root: Path, folder: Path) -> list[dict[str, str]]:
    """Reads the `.env` files of the folder where an application starts, and of those above it in the copy."""
    # A line that cannot be parsed is the application's concern.
    logging.getLogger("dotenv.main").disabled = True
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(root)]
    files = [file for each in folders for file in sorted(each.iterdir()) if is_env_file(file.name)]
    files = [file for file in files if not any(word in file.name for word in _EXAMPLE_WORDS)]
    contents = []
    for file in files:
        # A virtualenv may be called `.env` too.
        with suppress(OSError):
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            contents.append(
                {name: value or "" for name, value in dotenv_values(stream=StringIO(text)).items()}
            )
    return contents


class Addresses:
    """The servers that are recorded for one application: the vendors', and those that its variables name."""

    def __init__(self, env: Environment, env_files: Sequence[Environment]) -> None:
        self._env = env
        # By origin: the provider.
        self._named: dict[str, str] = {}
        for values in (env, *env_files):
            for provider, _, address in _addresses_in(values):
                self._named.setdefault(origin_of(address), provider)
        self._redirected = [found for found in _addresses_in(env) if _may_redirect(found[0], found[2])]
        only_proxied = [found for found in _addresses_in(env) if found not in self._redirected]
        only_proxied += [found for values in env_files for found in _addresses_in(values)]
        self._proxied_hosts = {urlsplit(origin_of(address)).hostname for _, _, address in only_proxied}

    def upstream_at(self, origin: str, provider: str | None = None) -> Upstream | None:
        """Gives None for a server that is not recorded. One server may stand in for several providers."""
        if vendor := _vendor_at(origin):
            return Upstream(vendor, origin)
        if origin not in self._named:
            return None
        return Upstream(provider or self._named[origin], origin)

    def variables(self, port: int, token: str) -> dict[str, str]:
        """Gives the variables that lead to the recorder at this port."""
        proxy = f"http://{LOGIN}:{token}@127.0.0.1:{port}"
        # The user's own exceptions are applied on the way out of the recorder.
        direct = ",".join(host for host in _LOOPBACK_HOSTS if host not in self._proxied_hosts)
        variables = {"https_proxy": proxy, "http_proxy": proxy, "no_proxy": direct}
        variables |= {name.upper(): value for name, value in variables.items()}
        # gRPC needs HTTP/2, which the recorder does not speak.
        variables["grpc_proxy"] = f"http://{UNREAD_LOGIN}:{token}@127.0.0.1:{port}"

        entrance = f"http://127.0.0.1:{port}/{token}"
        for provider, variable, address in self._redirected:
            origin = origin_of(address).replace("://", "/")
            variables[variable] = f"{entrance}/{provider}/{origin}{urlsplit(address).path}"

        origins = [f"https://{pattern}" for pattern in VENDOR_HOSTS.values()]
        origins += map(re.escape, self._named)
        variables["PROMPTTEST_RECORDER"] = entrance
        variables["PROMPTTEST_RECORDED_ORIGINS"] = "|".join(origins)
        preload = f"--require {json.dumps(str(_PRELOAD), ensure_ascii=False)}"
        variables["NODE_OPTIONS"] = f"{preload} {self._env.get('NODE_OPTIONS', '')}".strip()
        return variables


def _may_redirect(provider: str, address: str) -> bool:
    """Whether the variable can be pointed at the recorder, for the sake of clients that ignore proxies.

    Libraries choose what to send by a vendor's default host, which Azure does not have. AWS signs the
    address. A query or a login would be lost.
    """
    if provider == "bedrock" or _vendor_at(origin_of(address)) not in (None, "azure"):
        return False
    return not re.search(r"[\s?#@]", address)
