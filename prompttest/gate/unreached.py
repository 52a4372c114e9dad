"""Finds the edits of a text that an application sends, which made no difference to what it sends.

Either no case reaches the edit, or both versions get that text from one place outside their copies. The
requests show this for any language and any database. Texts are compared by their words alone, since on its
way into a request a text may be wrapped, quoted or cut into passages.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from prompttest.core.errors import InputError
from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.runs import Run
from prompttest.repo.files import decode
from prompttest.suite.application import Application

# So many words in a row, or all of a shorter text.
Phrase = tuple[str, ...]
PHRASE_WORDS = 6
# Of a longer edit, fewer phrases may be in a request by chance.
MIN_PHRASES = 3
# In other files, what comes between two pieces of a text may be code.
_PROSE = re.compile(r"\.(mdx?|txt|rst|html|prompty?|j2|jinja2?|hbs|mustache|liquid)$", re.IGNORECASE)
# A template's tags and comments are not sent.
_TAG = re.compile(r"\{%[^{]*?%\}|\{\{[^{]*?\}\}|\{#[^{]*?#\}|<!--[^<]*?-->")
_BLOCK = re.compile(r"\{%-? *(if|for) |\{\{#")
# Unrelated schemas have the same words in a row.
_SCHEMA = re.compile(r"^\[(parameter|tool|also)\] .*?(?=^\[\w+\]$|\Z)", re.DOTALL | re.MULTILINE)


def _words(text: str) -> list[str]:
    return list(map(sys.intern, re.findall(r"\w+", _TAG.sub(" ", text).replace("\\n", " "))))


def _phrases(words: list[str], length: int) -> Iterator[Phrase]:
    return zip(*(words[start:] for start in range(length)), strict=False)


def _found_in(texts: Iterable[str], phrases: set[Phrase]) -> set[Phrase]:
    found: set[Phrase] = set()
    lengths = set(map(len, phrases))
    for words in map(_words, texts if phrases else ()):
        for length in lengths:
            found |= phrases.intersection(_phrases(words, length))
    return found


class _Version:
    """One version's changed files, and what it sent."""

    def __init__(self, application: Application, runs: Iterable[Run], changed: list[str]) -> None:
        assert application.tree
        self._application, self._tree = application, application.tree
        texts = {path: self._text(path) for path in changed}
        self.words = {path: _words(text) for path, text in texts.items()}
        self.templates = {path for path, text in texts.items() if _PROSE.search(path) and _BLOCK.search(text)}
        self.sent_texts = {text for run in runs for text in _sent_in(run)}

    def phrases_in(self, path: str) -> set[Phrase]:
        words = self.words[path]
        return set(_phrases(words, max(2, min(PHRASE_WORDS, len(words)))))

    def has_elsewhere(self, phrases: set[Phrase], path: str) -> set[Phrase]:
        others = [each for each in self._tree.content_ids if each != path and self._application.watches(each)]
        return _found_in(map(self._text, others), phrases)

    def _text(self, path: str) -> str:
        """Empty for a file that is not there, or is no text."""
        try:
            is_file = path in self._tree.content_ids and self._tree.kind(path) == "file"
            return decode(self._tree.read(path), path) if is_file else ""
        except InputError:
            return ""


def _sent_in(run: Run) -> Iterator[str]:
    for prompt in run.application.prompts if run.application else ():
        yield _SCHEMA.sub("", prompt)
    yield from (message["content"] for message in run.messages if message["role"] == "tool")
    yield run.context or ""


def unreached_edits(
    before: Application, after: Application, cases: Sequence[CaseRuns], changed: list[str]
) -> list[str]:
    """Gives those of the changed files that both versions sent in one and the same form."""
    compared = [(each.baseline, each.candidate) for each in cases if each.baseline]
    old = _Version(before, (run for runs, _ in compared for run in runs.first), changed)
    new = _Version(after, (run for _, runs in compared for run in runs.first), changed)
    # A large change has too many phrases to hold them all.
    sent_words = {word for text in old.sent_texts | new.sent_texts for word in _words(text)}
    forms = (version.phrases_in(path) for path in changed for version in (old, new))
    phrases = {phrase for form in forms for phrase in form if sent_words.issuperset(phrase)}
    sent_before, sent_now = _found_in(old.sent_texts, phrases), _found_in(new.sent_texts, phrases)
    sent_by_both = sent_before & sent_now
    # The gate itself hands these to both versions.
    inputs = ([each.case.turns, each.case.variables] for each in cases)
    sent_by_both -= _found_in(map(partial(json.dumps, ensure_ascii=False, default=str), inputs), sent_by_both)
    if not sent_by_both:
        return []

    gained = {path: Counter(new.words[path]) - Counter(old.words[path]) for path in changed}
    lost = {path: Counter(old.words[path]) - Counter(new.words[path]) for path in changed}
    # Words that have only gone from one file to another say nothing.
    moved = set().union(*gained.values()) & set().union(*lost.values())
    unreached = []
    for path in changed:
        old_form, new_form = old.phrases_in(path), new.phrases_in(path)
        came, went = new_form - old_form, old_form - new_form
        if (came & sent_now) - sent_before or (went & sent_before) - sent_now:
            continue
        sides = [
            (old, new_form, came, gained[path], lost[path]),
            (new, old_form, went, lost[path], gained[path]),
        ]
        for version, other_form, telling, its_words, lacking_words in sides:
            # `telling` becomes the phrases which show that this version sent the other's form.
            if path in new.templates and (its_words | lacking_words).keys() - moved:
                # The edit may lie in a block that no case turns on, so any part of the template will do.
                telling = other_form
            elif its_words:
                unmoved = its_words.keys() - moved
                telling = {phrase for phrase in telling if not unmoved.isdisjoint(phrase)}
            elif not _PROSE.search(path) or lacking_words.keys() <= moved:
                continue
            elif not telling and other_form <= sent_by_both:
                # Its own form only goes on where the other ends.
                telling = other_form
            sent = telling & sent_by_both
            is_sent = sent and len(sent) >= min(MIN_PHRASES, len(telling))
            # A document or a snapshot may quote a prompt that stands in another file.
            if is_sent and 2 * len(version.has_elsewhere(sent, path)) < len(sent):
                unreached.append(path)
                break
    return unreached
