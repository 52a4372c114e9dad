"""Answers on disk: one small file each, so that caches merge by copying."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prompttest.errors import input_error
from prompttest.models.types import Answer, Tokens, ToolCall
from prompttest.stored import to_json

FORMAT = 1
DAY_SECONDS = 86_400
LIFETIME_SECONDS = 30 * DAY_SECONDS


@dataclass(frozen=True, slots=True)
class Entry:
    answer: Answer
    # The time is in the entry, because copying a cache resets the file's own.
    at: float
    # The latency check that the call was paced for.
    latency_limit: float | None = None


class Cache:
    def __init__(self, directory: Path) -> None:
        self._root = directory / f"answers-v{FORMAT}"
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            self._sweep()
        except OSError as error:
            raise input_error(
                f"cannot write to the cache in {directory}: {error.strerror}",
                "choose another cache directory",
            ) from None

    def _path(self, key: str) -> Path:
        return self._root / f"{key}.json"

    def get(self, key: str) -> Entry | None:
        """None also for an expired or damaged entry."""
        try:
            entry = json.loads(self._path(key).read_bytes())
            fields = entry["answer"]
            fields["tool_calls"] = tuple(ToolCall(**call) for call in fields["tool_calls"])
            fields["tokens"] = fields["tokens"] and Tokens(**fields["tokens"])
            fields["seconds"] = float(fields["seconds"])
            if isinstance(fields["text"], str) and time.time() - entry["at"] < LIFETIME_SECONDS:
                return Entry(Answer(**fields), entry["at"], entry.get("latency_limit"))
        except (OSError, ValueError, LookupError, TypeError):
            pass
        return None

    def put(self, key: str, answer: Answer, latency_limit: float | None = None) -> None:
        """A write that is cut short leaves broken JSON, which `get` ignores. A full disk loses no answer."""
        with suppress(OSError, ValueError):
            self._path(key).write_bytes(to_json(Entry(answer, time.time(), latency_limit)).encode())

    def _sweep(self) -> None:
        """Deletes expired entries, at most once a day."""
        stamp, now = self._root / "swept", time.time()
        if not stamp.exists() or now - stamp.stat().st_mtime > DAY_SECONDS:
            for entry in os.scandir(self._root):
                with suppress(OSError):
                    if now - entry.stat().st_mtime > LIFETIME_SECONDS:
                        Path(entry).unlink()
            stamp.touch()
