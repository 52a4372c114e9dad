"""How a run may call models. The command line and the action fill in the same settings."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prompttest.core import limits
from prompttest.core import retries as clocks
from prompttest.core.errors import InputError, Problems, input_error
from prompttest.models.types import Model

MAX_TIMEOUT_SECONDS = 3600
# This makes the default timeout the 15 minutes that the vendors allow a flex tier.
FLEX_TIMEOUT_FACTOR = 3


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

    def __post_init__(self) -> None:
        """Raises InputError for numbers out of range, by the names that the options and inputs share."""
        problems = Problems()
        if not 1 <= self.concurrency <= limits.CONCURRENCY:
            problems.add(
                _out_of_range("concurrency", f"from 1 to {limits.CONCURRENCY}", Settings.concurrency)
            )
        if self.max_calls < 0:
            problems.add(_out_of_range("max-calls", "0 or more", Settings.max_calls))
        if not 0 < self.timeout_seconds <= MAX_TIMEOUT_SECONDS:
            allowed = f"over 0 and at most {MAX_TIMEOUT_SECONDS}"
            problems.add(_out_of_range("timeout-seconds", allowed, Settings.timeout_seconds))
        problems.raise_any()

    def timeout_for(self, model: Model) -> float:
        """Seconds that one attempt may take."""
        return self.timeout_seconds * FLEX_TIMEOUT_FACTOR if model.is_flex else self.timeout_seconds


def _out_of_range(name: str, allowed: str, default: float) -> InputError:
    return input_error(f"{name} must be {allowed}", f"change it, or leave it out to get {default}")


def read_headers(lines: Iterable[str]) -> dict[str, str]:
    headers = {}
    for line in filter(str.strip, lines):
        match = re.fullmatch(r"([A-Za-z0-9_-]+): *([!-~][ -~]*)", line.strip())
        if not match:
            raise input_error("a header is not one line of ASCII", 'write it as in "X-Source: prompttest"')
        headers[match[1]] = match[2]
    return headers
