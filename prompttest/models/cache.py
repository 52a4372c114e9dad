"""Answers on disk: one small file each, so that caches merge by copying."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prompttest.core.console import complain
from prompttest.core.secrets import Secrets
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


def is_worth_keeping(answer: Answer) -> bool:
    """False for an empty answer and for a refused request: both may be gone on the next try."""
    if answer.text.strip() or answer.tool_calls:
        return True
    was_served = bool(answer.seconds or answer.tokens or answer.served_model)
    return was_served and answer.defect is not None


class Cache:
    def __init__(self, directory: Path, secrets: Secrets | None = None) -> None:
        self._secrets = secrets or Secrets()
        self._has_complained = False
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
                answer = Answer(**fields)
                if is_worth_keeping(answer):
                    return Entry(answer, entry["at"], entry.get("latency_limit"))
        except (OSError, ValueError, LookupError, TypeError):
            pass
        return None

    def put(self, key: str, answer: Answer, latency_limit: float | None = None) -> None:
        """A write that is cut short leaves broken JSON, which `get` ignores. A full disk loses no answer."""
        text = to_json(Entry(answer, time.time(), latency_limit))
        if not is_worth_keeping(answer) or self._secrets.hide_in_answer(text) != text:
            return
        try:
            self._path(key).write_bytes(text.encode(errors="replace"))
        except OSError as error:
            if not self._has_complained:
                self._has_complained = True
                complain(
                    f"warning: cannot write to the cache in {self._root.parent}: {error.strerror}. "
                    "The answers count, but the next run pays for them again."
                )

    def _sweep(self) -> None:
        """Deletes expired entries, at most once a day."""
        stamp, now = self._root / "swept", time.time()
        if not stamp.exists() or now - stamp.stat().st_mtime > DAY_SECONDS:
            for entry in os.scandir(self._root):
                with suppress(OSError):
                    if now - entry.stat().st_mtime > LIFETIME_SECONDS:
                        Path(entry).unlink()
            stamp.touch()
