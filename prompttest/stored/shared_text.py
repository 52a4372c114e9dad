"""Stores a long prompt once, although every case of a result sends it, each with its own values filled in.

A long message's `content` is stored as `parts`. Each part is `[start, end]`: that slice of the
result's `shared_text`, a list of sentences and lines.
"""

import re
from itertools import groupby
from operator import itemgetter
from typing import Any

# Shorter messages stay as they are, for whoever reads the JSON.
MIN_SHARED_CHARACTERS = 4_000
_AFTER_SENTENCE = re.compile(r"(?<=[\n。])|(?<=[.!?] )")
Part = list[int]


class SharedText:
    def __init__(self) -> None:
        self.sentences: list[str] = []
        self._first_place: dict[str, int] = {}
        self._known: dict[str, list[Part]] = {}

    def pack(self, message: dict[str, Any]) -> dict[str, Any]:
        content = message["content"]
        if len(content) < MIN_SHARED_CHARACTERS:
            return message
        if content not in self._known:
            self._known[content] = self._parts(_AFTER_SENTENCE.split(content))
        rest = {key: value for key, value in message.items() if key != "content"}
        return {**rest, "parts": self._known[content]}

    def _parts(self, sentences: list[str]) -> list[Part]:
        parts: list[Part] = []
        for is_known, run in groupby(
            [(each in self._first_place, each) for each in sentences], key=itemgetter(0)
        ):
            texts = [sentence for _, sentence in run]
            if is_known:
                parts += self._find(texts)
            else:
                parts.append(self._add(texts))
        return parts

    def _find(self, sentences: list[str]) -> list[Part]:
        parts: list[Part] = []
        for sentence in sentences:
            if parts and self.sentences[parts[-1][1] : parts[-1][1] + 1] == [sentence]:
                parts[-1][1] += 1
            else:
                start = self._first_place[sentence]
                parts.append([start, start + 1])
        return parts

    def _add(self, sentences: list[str]) -> Part:
        start = len(self.sentences)
        self.sentences += sentences
        for place, sentence in enumerate(sentences, start):
            self._first_place.setdefault(sentence, place)
        return [start, len(self.sentences)]


def unpack(message: dict[str, Any], sentences: list[str]) -> dict[str, Any]:
    if "parts" not in message:
        return message
    pieces = ("".join(sentences[start:end]) for start, end in message["parts"])
    return {**{key: value for key, value in message.items() if key != "parts"}, "content": "".join(pieces)}
