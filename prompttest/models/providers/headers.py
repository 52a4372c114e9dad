"""The headers that a suite gives one model."""

import re

from prompttest.models.providers import anthropic
from prompttest.models.types import Model

# A suite is a committed file. It must hold no key, and must not redirect the call that carries ours.
_RESERVED = (
    *("authorization", "proxy-authorization", "api-key", "x-api-key", "x-goog-api-key"),
    *("x-amz-security-token", "x-amz-date", "host", "x-forwarded-host"),
    *("content-length", "content-type", "content-encoding", "transfer-encoding", "connection"),
)
_NAMES_A_TARGET = re.compile(
    r"host|ur[il]|target|endpoint|upstream|api[-_]base|[-_]config$|[-_]provider$", re.IGNORECASE
)


def find_header_mistake(name: str, value: str) -> tuple[str, str] | None:
    """Returns the mistake and its remedy, if a suite may not set this header."""
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
        return f'the header "{name}" is not one line of ASCII', "write it as in X-Team: support"
    if name.lower() in _RESERVED:
        return f'headers cannot set "{name}"', "remove it; keys and addresses come from the environment"
    if _NAMES_A_TARGET.search(name) or ("://" in value and "referer" not in name.lower()):
        remedy = "give it with --header or the action's headers input, which a pull request cannot change"
        return f'the header "{name}" could tell a gateway to send the key elsewhere', remedy
    return None


def model_headers(model: Model) -> dict[str, str]:
    """Returns the model's own headers, with `params.betas` among them."""
    headers = {name.lower(): value for name, value in model.headers.items()}
    betas = anthropic.betas(model)
    if betas:
        if "anthropic-beta" in headers:
            betas.insert(0, headers["anthropic-beta"])
        headers["anthropic-beta"] = ",".join(betas)
    return headers
