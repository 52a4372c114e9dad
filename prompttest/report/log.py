"""The log that `--verbose` shows: calls, retries, pacing and cache hits."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prompttest.core.secrets import Secrets, keys_in_environment
from prompttest.core.text import complain


class _Handler(logging.Handler):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets
        self._started = time.time()

    def emit(self, record: logging.LogRecord) -> None:
        complain(f"[{record.created - self._started:7.2f} s] {self._secrets.hide(record.getMessage())}")


@contextmanager
def verbose_log(env: Mapping[str, str]) -> Iterator[None]:
    """Writes the package's log to standard error, inert and with the environment's keys hidden."""
    logger = logging.getLogger("prompttest")
    handler = _Handler(Secrets(keys_in_environment(env)))
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
