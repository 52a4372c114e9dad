"""Finds the edits of a text that an application sends, which made no difference to what it sends.

Either no case reaches the edit, or both versions get that text from one place outside their copies. The
requests show this for any language and any database. Texts are compared by their words alone, since on its
way into a request a text may be wrapped, quoted or cut into passages.
"""

import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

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
_TAG = re.compile(r"\{%[^{]*?%\}|\{\{[^{]*?\}\}|\{#(?:(?!\{#).)*?#\}|<!--[^<]*?-->|\\n", re.DOTALL)
_BLOCK = re.compile(r"\{%-? *(if|for) |\{\{#")
_PLACEHOLDER = re.compile(r"\{[{\w]|\$[A-Za-z]|%[s(]|[\"'] *\+")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# Unrelated schemas have the same words in a row.
_SCHEMA = re.compile(r"^\[(parameter|tool|also)\] .*?(?=^\[\w+\]$|\Z)", re.DOTALL | re.MULTILINE)


def _words(text: str) -> list[str]:
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    return re.findall(r"\w+", _TAG.sub(" ", text))


def _phrases(words: list[str], length: int) -> Iterator[Phrase]:
    return zip(*(words[start:] for start in range(length)), strict=False)


def _found_in(texts: Iterable[str], phrases: set[Phrase]) -> set[Phrase]:
    found: set[Phrase] = set()
    lengths = set(map(len, phrases))
    for words in map(_words, texts if phrases else ()):
        for length in lengths:
            found |= phrases.intersection(_phrases(words, length))
    return found


def text_of(application: Application, path: str) -> str:
    """Empty for a file that is not there, or is no text."""
    tree = application.tree
    try:
        if tree and path in tree.content_ids and tree.kind(path) == "file":
            return decode(tree.read(path), path)
    except InputError:
        pass
    return ""


def _sent_in(run: Run) -> Iterator[str]:
    for prompt in run.application.prompts if run.application else ():
        yield _SCHEMA.sub("", prompt)
    yield from (message["content"] for message in run.messages if message["role"] == "tool")
    yield run.context or ""


class _Form:
    """A changed file, as one version has it."""

    def __init__(self, application: Application, path: str) -> None:
        text = text_of(application, path)
        self.words = list(map(sys.intern, _words(text)))
        self.is_prose = bool(_PROSE.search(path))
        self.has_blocks = bool(_BLOCK.search(text))
        self.placeholders = len(_PLACEHOLDER.findall(text))
        self.paragraphs = len(re.findall(r"\n\s*\n", text.strip()))

    def phrases(self) -> set[Phrase]:
        return set(_phrases(self.words, max(2, min(PHRASE_WORDS, len(self.words)))))

    def words_beyond(self, other: "_Form") -> set[str]:
        return set(Counter(self.words) - Counter(other.words))


def _signs(own: _Form, other: _Form, sent: set[Phrase], sent_words: set[str], moved: set[str]) -> set[Phrase]:
    """Gives the phrases of the `other` form which, if the version with `own` sent them, show no edit."""
    own_words, other_words = own.words_beyond(other) - moved, other.words_beyond(own)
    other_is_sent_whole = not other_words and other.phrases() <= sent
    if own.is_prose and own_words - sent_words and (own.has_blocks or other_is_sent_whole):
        # Its own words reached no request, so any part of the text that did will do.
        return other.phrases()
    if own.placeholders != other.placeholders:
        # The other form's words may have been filled in.
        return set()
    edited = other.phrases() - own.phrases()
    if other_words:
        other_words -= moved
        return {phrase for phrase in edited if not other_words.isdisjoint(phrase)}
    # These bridge the gap where its own words belong. But retrieval may well leave a whole paragraph out.
    return edited if own.is_prose and own_words and own.paragraphs == other.paragraphs else set()


class _Suspect(NamedTuple):
    """A file that one version seems to have sent in the other's form."""

    path: str
    # The phrases that show it.
    signs: set[Phrase]
    # All of that form's phrases that both versions sent.
    sent: set[Phrase]


def _unquoted(application: Application, suspects: list[_Suspect]) -> set[str]:
    """Gives the suspects whose text this version has in no other file. A README may quote a prompt."""
    wanted = set().union(*(each.sent for each in suspects))
    files_with: dict[Phrase, set[str]] = defaultdict(set)
    templates = set()
    for path in application.tree.content_ids if application.tree and wanted else ():
        text = text_of(application, path) if application.watches(path) else ""
        for phrase in _found_in([text], wanted):
            files_with[phrase].add(path)
        if _PLACEHOLDER.search(text):
            templates.add(path)

    paths = set()
    for path, signs, sent in suspects:
        in_others = [phrase for phrase in signs if files_with[phrase] - {path}]
        # The edit may be of a value that another file fills in, which then has only the text around it.
        in_templates = [phrase for phrase in sent if (files_with[phrase] - {path}) & templates]
        if 2 * len(in_others) < len(signs) and 3 * len(in_templates) < len(sent):
            paths.add(path)
    return paths


def unreached_edits(
    before: Application, after: Application, cases: Sequence[CaseRuns], changed: list[str]
) -> list[str]:
    """Gives those of the changed files that both versions sent in one and the same form."""
    compared = [(each.baseline, each.candidate) for each in cases if each.baseline]
    old_texts = {text for runs, _ in compared for run in runs.first for text in _sent_in(run)}
    new_texts = {text for _, runs in compared for run in runs.first for text in _sent_in(run)}
    sent_words = {word for text in old_texts | new_texts for word in _words(text)}
    forms = {path: (_Form(before, path), _Form(after, path)) for path in changed}

    # A large change has too many phrases to hold them all.
    every_phrase = (phrase for old, new in forms.values() for phrase in old.phrases() | new.phrases())
    phrases = set(filter(sent_words.issuperset, every_phrase))
    sent_before, sent_now = _found_in(old_texts, phrases), _found_in(new_texts, phrases)
    only_before, only_now, by_both = sent_before - sent_now, sent_now - sent_before, sent_before & sent_now
    # The gate itself hands these to both versions.
    inputs = (json.dumps([each.case.turns, each.case.variables], default=str) for each in cases)
    by_both -= _found_in(inputs, by_both)
    if not by_both:
        return []

    # Words that have only gone from one file to another say nothing.
    gained = {word for old, new in forms.values() for word in new.words_beyond(old)}
    moved = gained & {word for old, new in forms.values() for word in old.words_beyond(new)}
    in_baseline: list[_Suspect] = []
    in_candidate: list[_Suspect] = []
    for path, (old, new) in forms.items():
        old_phrases, new_phrases = old.phrases(), new.phrases()
        is_reached = (new_phrases - old_phrases) & only_now or (old_phrases - new_phrases) & only_before
        if is_reached or by_both.isdisjoint(old_phrases | new_phrases):
            continue
        for suspects, own, other in ((in_baseline, old, new), (in_candidate, new, old)):
            signs = _signs(own, other, by_both, sent_words, moved)
            if signs and len(signs & by_both) >= min(MIN_PHRASES, len(signs)):
                suspects.append(_Suspect(path, signs & by_both, other.phrases() & by_both))
    return sorted(_unquoted(before, in_baseline) | _unquoted(after, in_candidate))
