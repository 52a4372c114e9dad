"""Finds the file and the line where a text that an application sent stands in its repository.

It compares words, so it needs no parser for each language. Quotes, escapes, line breaks and the
expressions of an f-string or a template literal may all stand between them.
"""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate, takewhile

from prompttest.core.errors import InputError
from prompttest.explain.edits import alike_pairs
from prompttest.suite.application import Application

# A larger file is data.
MAX_FILE_BYTES = 300_000
# A text stands in a file that has this share of its words, in order. The rest are values that were filled in.
MIN_SHARE_OF_WORDS = 0.6
# How many words of code may stand within one sentence.
MAX_CODE_WORDS = 20
# Of a longer run of changed lines, none is taken for another that was reworded.
MAX_PAIRED_LINES = 300
# Chinese and Japanese have no spaces, so each character counts as a word. So does a punctuation mark.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|[^\s\"'`\\]")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")


@dataclass(frozen=True)
class Place:
    path: str
    line: int
    # Tells the places on one line apart: the number of a word in the candidate's file, or the baseline's.
    word: int
    is_removal: bool = False


def _words(text: str) -> list[str]:
    return _WORD.findall(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text))


class _File:
    def __init__(self, text: str) -> None:
        self.by_line = [tuple(_words(line)) for line in text.split("\n")]
        self.words = [word for words in self.by_line for word in words]
        self.vocabulary = set(self.words)
        # The line of each word, from 1, and the number of each line's first word.
        self.lines = [number for number, words in enumerate(self.by_line, 1) for _ in words]
        self.starts = [0, *accumulate(map(len, self.by_line))]

    @cached_property
    def _matcher(self) -> "SequenceMatcher[str]":
        return SequenceMatcher(None, [], self.words, autojunk=False)

    def find(self, words: list[str]) -> Iterator[list[int]]:
        """Gives the numbers of the file's words, for each place where the text stands."""
        spelled = [word for word in words if word.isalpha()]
        needed = max(1, MIN_SHARE_OF_WORDS * len(spelled))
        if sum(word in self.vocabulary for word in spelled) < needed:
            return
        self._matcher.set_seq1(words)
        start, _, size = self._matcher.find_longest_match()
        before, run, after = words[:start], words[start : start + size], words[start + size :]
        for at, word in enumerate(self.words):
            if word == run[0] and self.words[at : at + size] == run:
                # Both ways from there, so that of two matches the nearer is taken.
                earlier = range(at - 1, -1, -1)[: len(before) + MAX_CODE_WORDS]
                later = range(at + size, len(self.words))[: len(after) + MAX_CODE_WORDS]
                found = [
                    *self._among(earlier, before[::-1]),
                    *range(at, at + size),
                    *self._among(later, after),
                ]
                if sum(self.words[number].isalpha() for number in found) >= needed:
                    yield sorted(found)

    def _among(self, numbers: range, words: list[str]) -> Iterator[int]:
        """Gives those of the numbers at which the words stand."""
        matcher = SequenceMatcher(None, words, [self.words[number] for number in numbers])
        for start, at, size in matcher.get_matching_blocks():
            # A lone punctuation mark is as likely the code's.
            if size > 1 or (size and words[start].isalnum()):
                yield from numbers[at : at + size]


def _text_of(application: Application, path: str) -> str:
    """Empty for a file that cannot hold the application's own text."""
    assert application.tree
    if path not in application.tree.content_ids or application.is_test_file(path):
        return ""
    try:
        is_file = application.watches(path) and application.tree.kind(path) == "file"
        content = application.tree.read(path) if is_file else b""
    except InputError:
        return ""
    return "" if len(content) > MAX_FILE_BYTES or b"\0" in content else content.decode(errors="replace")


def places_of(texts: Collection[str], application: Application) -> dict[str, Place]:
    """Gives the place where each text starts. Of several, that is in the file which has most of the texts."""
    assert application.tree
    words = {text: _words(text) for text in texts}
    best: dict[str, tuple[tuple[int, int], Place]] = {}
    for path in application.tree.paths:
        file = _File(_text_of(application, path))
        found = {
            text: numbers for text in texts if (numbers := max(file.find(words[text]), key=len, default=[]))
        }
        for text, numbers in found.items():
            rank = len(numbers), len(found)
            if text not in best or rank > best[text][0]:
                best[text] = rank, Place(path, file.lines[numbers[0]], numbers[0])
    return {text: place for text, (_, place) in best.items()}


def _differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[range, range]]:
    opcodes = SequenceMatcher(None, old, new).get_opcodes()
    return [(range(a, b), range(c, d)) for change, a, b, c, d in opcodes if change != "equal"]


class _ChangedFile:
    def __init__(self, path: str, old: str, new: str) -> None:
        self.path, self.old, self.new = path, _File(old), _File(new)

    @cached_property
    def _hunks(self) -> list[tuple[range, range]]:
        """The lines that went, from 0, and those that came in their place. A reworded line stands alone."""
        old, new = self.old.by_line, self.new.by_line
        hunks = []
        for went, came in _differences(old, new):
            is_short = max(len(went), len(came)) <= MAX_PAIRED_LINES
            pairs = alike_pairs([old[i] for i in went], [new[j] for j in came]) if is_short else []
            old_start, start = went.start, came.start
            for i, j in ((went[i], came[j]) for i, j in pairs):
                hunks += [(range(old_start, i), range(start, j)), (range(i, i + 1), range(j, j + 1))]
                old_start, start = i + 1, j + 1
            hunks.append((range(old_start, went.stop), range(start, came.stop)))
        return hunks

    @cached_property
    def _changes(self) -> list[tuple[range, range, int]]:
        """The numbers of the words that went, of those that came, and the line where that happened."""
        changes = []
        for old_lines, lines in self._hunks:
            old = range(self.old.starts[old_lines.start], self.old.starts[old_lines.stop])
            new = range(self.new.starts[lines.start], self.new.starts[lines.stop])
            for went, came in _differences(
                [self.old.words[i] for i in old], [self.new.words[j] for j in new]
            ):
                line = min(lines.start + 1, self.new.lines[-1] if self.new.lines else 1)
                changes.append((old[went.start : went.stop], new[came.start : came.stop], line))
        return changes

    def place_of_change(self, numbers: Sequence[int], is_removal: bool) -> Place | None:
        """Gives the place of the first of these words that changed. A removal's are the baseline's words."""
        for number in numbers:
            for went, came, line in self._changes:
                if is_removal and number in went:
                    return Place(self.path, line, number, is_removal)
                if not is_removal and number in came:
                    return Place(self.path, self.new.lines[number], number)
        return None

    def place_of_replacement(self, old: list[str], new: list[str]) -> Place | None:
        if not self.old.vocabulary.issuperset(old) or not self.new.vocabulary.issuperset(new):
            return None
        for went, came, _ in self._changes:
            if (self.old.words[went.start : went.stop], self.new.words[came.start : came.stop]) == (old, new):
                return Place(self.path, self.new.lines[came.start], came.start)
        return None


class ChangedWords:
    """The words that differ between the files of an application's two versions."""

    def __init__(self, baseline: Application, candidate: Application) -> None:
        assert baseline.tree and candidate.tree
        before, after = baseline.tree.content_ids, candidate.tree.content_ids
        paths = [path for path in sorted({*before, *after}) if before.get(path) != after.get(path)]
        old = {path: _text_of(baseline, path) for path in paths}
        new = {path: _text_of(candidate, path) for path in paths}
        # A file that was only moved has no edits.
        kept = set(old.values()) & set(new.values())
        self._files = [
            _ChangedFile(path, *("" if text in kept else text for text in (old[path], new[path])))
            for path in paths
        ]
        self._places: dict[tuple[str, bool], Place | None] = {}

    def place_of(self, text: str, is_removal: bool) -> Place | None:
        """Gives the place where a text came or went. None if it was not edited, as a retrieved passage."""
        if (text, is_removal) not in self._places:
            words = _words(text)
            found = [
                (len(numbers), file.place_of_change(numbers, is_removal))
                for file in self._files
                for numbers in (file.old if is_removal else file.new).find(words)
            ]
            # It may be in a file twice, and have changed once.
            _, place = max(found, key=lambda each: (each[0], each[1] is not None), default=(0, None))
            self._places[text, is_removal] = place
        return self._places[text, is_removal]

    def place_of_value(self, removed: str, added: str) -> Place | None:
        """Gives the place of a changed value that is filled into a sentence, such as a limit or a name."""
        old, new = _words(removed), _words(added)
        # Takes off the words that both start with, and then those that both end with.
        for _ in range(2):
            shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))
            old, new = old[shared:][::-1], new[shared:][::-1]
        if not old or not new:
            return None
        return next(filter(None, (file.place_of_replacement(old, new) for file in self._files)), None)
