"""How a run may call models. The command line and the action fill in the same settings."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prompttest.core import clock as clocks
from prompttest.core.errors import input_error


@dataclass(frozen=True)
class Settings:
    env: Mapping[str, str] = field(repr=False)
    cache_dir: Path | None = None
    concurrency: int = 64
    max_calls: int = 20_000
    timeout_seconds: float = 300
    # Sent with every model call, to mark it as test traffic.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Set where the user's code may not run: what to do about it.
    code_refusal: str | None = None
    blame: bool = True
    clock: clocks.Clock = field(default_factory=lambda: clocks.system_clock(), repr=False, compare=False)


def read_headers(lines: Iterable[str]) -> dict[str, str]:
    headers = {}
    for line in filter(str.strip, lines):
        if not (match := re.fullmatch(r"([A-Za-z0-9_-]+): *([!-~][ -~]*)", line.strip())):
            raise input_error("a header is not one line of ASCII", 'write it as in "X-Source: prompttest"')
        headers[match[1]] = match[2]
    return headers
