"""A request's JSON body, sent without a copy of the files in it."""

import json
from collections.abc import AsyncIterator, Iterator
from itertools import groupby
from typing import Any

from prompttest.core.media import Encoded

CHUNK_CHARACTERS = 65_536


class Payload:
    """Gives the bytes of `json.dumps(body)` in chunks, so that calls in flight share one copy of a file."""

    def __init__(self, body: dict[str, Any]) -> None:
        self._texts: list[str] = []
        for is_file, texts in groupby(_as_json(body), key=lambda text: isinstance(text, Encoded)):
            if is_file:
                self._texts += texts
            else:
                self._texts.append("".join(texts))

    def __len__(self) -> int:
        # All of it is ASCII, so characters are bytes.
        return sum(map(len, self._texts))

    def __iter__(self) -> Iterator[bytes]:
        for text in self._texts:
            for start in range(0, len(text), CHUNK_CHARACTERS):
                yield text[start : start + CHUNK_CHARACTERS].encode()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


def _as_json(value: Any) -> Iterator[str]:
    if isinstance(value, Encoded):
        yield from ('"', value, '"')
    elif isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else ''}{json.dumps(str(key))}: "
            yield from _as_json(item)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for index, item in enumerate(value):
            yield ", " if index else ""
            yield from _as_json(item)
        yield "]"
    else:
        yield json.dumps(value)
