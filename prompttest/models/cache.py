"""Answers on disk: one small file each, so that caches merge by copying."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from prompttest.core.answer import Answer
from prompttest.core.clock import Clock, system_clock
from prompttest.core.console import complain
from prompttest.core.errors import input_error
from prompttest.core.secrets import Secrets
from prompttest.models.cache_entry import FORMAT, Entry, read_entry, write_entry

DAY_SECONDS = 86_400
LIFETIME_SECONDS = 30 * DAY_SECONDS

log = logging.getLogger(__name__)


def is_worth_keeping(answer: Answer) -> bool:
    """False for an empty answer and for a refused request: both may be gone on the next try."""
    if answer.text.strip() or answer.tool_calls:
        return True
    was_served = bool(answer.seconds or answer.tokens or answer.served_model)
    return was_served and answer.defect is not None


class Cache:
    def __init__(self, directory: Path, secrets: Secrets | None = None, clock: Clock | None = None) -> None:
        self._root = directory / f"answers-v{FORMAT}"
        self._secrets = secrets or Secrets()
        self._clock = clock or system_clock()
        self._has_complained = False
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            self._sweep()
        except OSError as error:
            raise input_error(
                f"cannot write to the cache in {directory}: {error.strerror}",
                "choose another cache directory",
            ) from None

    def get(self, key: str) -> Entry | None:
        """Reads an entry. None also for one that is expired, damaged or not worth keeping."""
        try:
            with open(self._path(key), "rb", buffering=0) as file:  # noqa: PTH123
                entry = read_entry(file.read())
        except OSError:
            return None
        if entry is None or self._clock.time() - entry.stored_at >= LIFETIME_SECONDS:
            return None
        return entry if is_worth_keeping(entry.answer) else None

    def put(self, key: str, entry: Entry) -> None:
        """Writes an entry. A write that is cut short leaves broken JSON, which `get` ignores."""
        if not is_worth_keeping(entry.answer):
            return
        text = write_entry(entry)
        # With the key hidden, a check against leaks would pass on the next run.
        if self._secrets.hide_in_answer(text) != text:
            log.debug("an answer holds a key, and is not cached")
            return
        try:
            with open(self._path(key), "wb") as file:  # noqa: PTH123
                file.write(text.encode(errors="backslashreplace"))
        except OSError as error:
            if not self._has_complained:
                self._has_complained = True
                complain(
                    f"warning: cannot write to the cache in {self._root.parent}: {error.strerror}. "
                    "The answers count, but the next run pays for them again."
                )

    def _path(self, key: str) -> str:
        # Text, because making a Path takes longer than reading the file.
        return f"{self._root}/{key}.json"

    def _sweep(self) -> None:
        """Deletes expired entries, at most once a day."""
        stamp, now = self._root / "swept", self._clock.time()
        if stamp.exists() and now - stamp.stat().st_mtime <= DAY_SECONDS:
            return
        for entry in os.scandir(self._root):
            with suppress(OSError):
                if now - entry.stat().st_mtime > LIFETIME_SECONDS:
                    Path(entry).unlink()
        stamp.touch()
