"""Addresses and keys, which come only from the environment."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from prompttest.core.errors import input_error

Environment = Mapping[str, str]


def first_set(env: Environment, *variables: str) -> str | None:
    """Names the first of the variables that has a value."""
    for variable in variables:
        if env.get(variable, "").strip():
            return variable
    return None


def header_value(env: Environment, variable: str) -> str:
    """Reads a variable that goes into a header. Gives "" if it is not set."""
    value = env.get(variable, "").strip()
    if not re.fullmatch(r"[ -~]*", value):
        raise input_error(f"{variable} holds a line break or a non-ASCII character", "set it again")
    return value


def address_part(env: Environment, *variables: str) -> str | None:
    """Reads a region or a project, which goes into an address."""
    variable = first_set(env, *variables)
    if not variable:
        return None
    value = env[variable].strip()
    if not re.fullmatch(r"[\w.:-]+", value, re.ASCII):
        raise input_error(f"{variable} is not a plain name", "give only its id, without spaces or slashes")
    return value


def check_address(address: str, variable: str) -> None:
    try:
        parts = urlsplit(address)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise input_error(f"{variable} is not a web address", "write it as in http://localhost:8000/v1")
