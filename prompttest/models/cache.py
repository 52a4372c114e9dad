"""Answers on disk: one small file each, so that caches merge by copying.

Format 1 may gain optional fields, and unknown ones are ignored. None of these may change:

{"answer": {"text", "tool_calls": [{"name", "arguments"}], "defect", "served_model", "cost", "seconds",
            "tokens": {"input", "output", "cache_read", "cache_write"}},
 "at", "cost_usd" (optional), "timed" (optional), "not_an_outage" (optional)}
"""

import json
import logging
import os
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from prompttest.core.answer import Answer, Tokens, ToolCall
from prompttest.core.errors import input_error
from prompttest.core.retries import Clock, system_clock
from prompttest.core.secrets import Secrets
from prompttest.core.text import complain
from prompttest.models.calls import is_empty

FORMAT = 1
DAY_SECONDS = 86_400
LIFETIME_SECONDS = 30 * DAY_SECONDS
_ANSWER_FIELDS = ("text", "tool_calls", "defect", "served_model", "tokens", "cost", "seconds")
_CALL_FIELDS = ("name", "arguments")
_TOKEN_FIELDS = ("input", "output", "cache_read", "cache_write")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CacheEntry:
    answer: Answer
    # Seconds since 1970. The time is in the entry, because copying a cache resets the file's own.
    stored_at: float
    # The call was paced for a latency check.
    is_timed: bool = False
    cost_usd: float | None = None
    # For an empty answer: the model has also given its case one that is not empty.
    not_an_outage: bool = False


def _is_worth_keeping(entry: CacheEntry) -> bool:
    """False for what may be gone on the next try: a refused request, or the empty answer of an outage."""
    answer = entry.answer
    if is_empty(answer):
        return entry.not_an_outage
    was_served = bool(answer.seconds or answer.tokens or answer.served_model)
    return was_served or bool(answer.text.strip() or answer.tool_calls)


def _texts_of(answer: Answer) -> str:
    """All that came from the provider as text. Our own field names, counts and times hold no key."""
    texts = [answer.text, answer.defect, answer.served_model, answer.raw_turn]
    if answer.context is not None:
        texts.append(json.dumps(answer.context))
    for call in answer.tool_calls:
        texts += [call.name, call.arguments, call.id]
    return "\n".join(filter(None, texts))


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

    def get(self, key: str) -> CacheEntry | None:
        """Reads an entry. None also for one that is expired, damaged or not worth keeping."""
        try:
            with open(self._path(key), "rb", buffering=0) as file:  # noqa: PTH123
                entry = read_entry(file.read())
        except OSError:
            return None
        if entry is None or self._clock.time() - entry.stored_at >= LIFETIME_SECONDS:
            return None
        return entry if _is_worth_keeping(entry) else None

    def put(self, key: str, entry: CacheEntry, is_applications: bool = False) -> None:
        """Writes an entry. A write that is cut short leaves broken JSON, which `get` ignores.

        Only an application's call can have told the model a plain key.
        """
        if not _is_worth_keeping(entry):
            return
        # With the key hidden, a check against leaks would pass on the next run.
        texts = _texts_of(entry.answer)
        secrets = self._secrets if is_applications else self._secrets.without_plain_keys()
        if secrets.hide(texts) != texts:
            log.debug("an answer holds a key, and is not cached")
            return
        try:
            with open(self._path(key), "wb") as file:  # noqa: PTH123
                file.write(write_entry(entry).encode(errors="backslashreplace"))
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


def write_entry(entry: CacheEntry) -> str:
    answer = _to_stored(entry.answer, _ANSWER_FIELDS)
    answer["tool_calls"] = [_to_stored(call, _CALL_FIELDS) for call in entry.answer.tool_calls]
    if entry.answer.tokens:
        answer["tokens"] = _to_stored(entry.answer.tokens, _TOKEN_FIELDS)
    stored = {
        "answer": answer,
        "at": entry.stored_at,
        "cost_usd": entry.cost_usd,
    }
    if entry.is_timed:
        stored["timed"] = True
    if entry.not_an_outage:
        stored["not_an_outage"] = True
    return json.dumps(stored, ensure_ascii=False, separators=(",", ":"))


def read_entry(content: bytes) -> CacheEntry | None:
    """None where the file is damaged."""
    try:
        stored = json.loads(content.decode())
        answer = _known_fields(stored["answer"], Answer)
        answer["tool_calls"] = tuple(
            ToolCall(**_known_fields(call, ToolCall)) for call in answer["tool_calls"]
        )
        if answer["tokens"] is not None:
            answer["tokens"] = Tokens(*(int(answer["tokens"][name]) for name in _TOKEN_FIELDS))
        answer["seconds"] = float(answer["seconds"])
        if not isinstance(answer["text"], str):
            return None
        cost = None if stored.get("cost_usd") is None else float(stored["cost_usd"])
        return CacheEntry(
            Answer(**answer), float(stored["at"]), "timed" in stored, cost, "not_an_outage" in stored
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _to_stored(value: Any, required: tuple[str, ...]) -> dict[str, Any]:
    """The format's own fields, and any other that is set. Those must hold plain JSON values."""
    stored = {name: getattr(value, name) for name in required}
    for name in _field_names(value.__class__):
        if name not in stored and getattr(value, name) is not None:
            stored[name] = getattr(value, name)
    return stored


def _known_fields(stored: dict[str, Any], kind: type) -> dict[str, Any]:
    """Leaves out what a later release has added."""
    known = _field_names(kind)
    return {name: value for name, value in stored.items() if name in known}
