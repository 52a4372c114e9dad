"""Gathers the traits that belong to one change, under the one that says it best."""

import math
from collections.abc import Callable
from functools import cache
from statistics import fmean

import numpy as np

from prompttest.explain.changes.cases import Answer
from prompttest.explain.changes.echoes import Variable
from prompttest.explain.changes.evidence import Difference
from prompttest.explain.changes.groups import Group
from prompttest.explain.changes.phrases import Phrase
from prompttest.explain.changes.shapes import SHAPES
from prompttest.explain.changes.structure import Argument, AtPath, Field, FieldType, Tool
from prompttest.explain.changes.trait import Topic, Trait
from prompttest.explain.changes.words import SENTENCE_END

# Of each topic, the clearest.
MAX_DIFFERENCES = 120
# One trait can stand for another if this share of the other's move lies in the units where it moved itself.
MIN_OVERLAP = 0.6
# Where length changes by this factor, words come and go for that reason alone.
SWEEPING_RATIO = 3

SentenceOf = Callable[[Trait, Answer], int | None]

_WORDING = {Topic.PHRASE, Topic.LABEL, Topic.LENGTH}
_CONTENT = {*_WORDING, Topic.PUNCTUATION, Topic.MARKDOWN, Topic.DETAIL, Topic.COMMONPLACE, Topic.ECHO}
_FIELDS = {Topic.FIELD, Topic.FIELD_TYPE}
# What follows from a change of each topic as a matter of course.
_CONSEQUENCES = {
    Topic.REFUSAL: set(Topic),
    Topic.CUT_OFF: set(Topic),
    Topic.LANGUAGE: {Topic.LANGUAGE, *_WORDING},
    Topic.JSON: {Topic.COMMONPLACE, *_WORDING, *_FIELDS},
    Topic.TOOL: {Topic.NO_TEXT},
    Topic.NO_TEXT: _CONTENT | _FIELDS,
    Topic.LABEL: {Topic.LABEL},
}
# Traits of these topics that move together make one finding, wherever they stand in the answer.
_LISTED_TOGETHER = {Topic.MARKDOWN, Topic.FIELD, Topic.ARGUMENT}


def merge(differences: list[Difference], is_confirmed: Callable[[Difference], bool]) -> list[Group]:
    """Groups the differences. `is_confirmed` tests a guessed language before it may explain anything."""
    groups: list[Group] = []
    sentence_of = cache(_sentence_of)
    length = next((each for each in differences if each.trait.topic == Topic.LENGTH), None)
    for difference in _leaders_first(differences):
        if not difference.examples or _is_noise(difference, length):
            continue
        overlapping = [group for group in groups if _overlaps(difference, group.leader)]
        if cause := next((group for group in overlapping if _is_consequence(difference, group)), None):
            cause.consequences.append(difference)
            continue
        alike = (group for group in overlapping if group.leader.rose == difference.rose)
        home = next((each for each in alike if _belongs(difference, each, length, sentence_of)), None)
        if home:
            home.parts.append(difference)
        elif difference.trait.topic != Topic.LANGUAGE or is_confirmed(difference):
            groups.append(Group(difference))
    return groups


def _leaders_first(differences: list[Difference]) -> list[Difference]:
    ordered = []
    for topic in Topic:
        own = [each for each in differences if each.trait.topic == topic]
        ordered += sorted(own, key=_rank)[:MAX_DIFFERENCES]
    return ordered


def _rank(difference: Difference) -> tuple[float, ...]:
    trait = difference.trait
    if trait in SHAPES:
        # They are listed from the particular to the general: a date before a number.
        return (SHAPES.index(trait),)
    if isinstance(trait, Field | FieldType):
        return len(trait.path), difference.rose, -difference.score
    if trait.topic in (Topic.LANGUAGE, Topic.LABEL):
        return not difference.rose, -difference.score
    # A single word grows into its phrase, and a variable makes a better check than a pattern.
    is_pair = isinstance(trait, Phrase) and " " in trait.text
    return -round(difference.score, 1), is_pair, not isinstance(trait, Variable)


def _is_noise(difference: Difference, length: Difference | None) -> bool:
    """Whether a phrase only seems to come or go, since there are more or fewer words of every kind."""
    trait = difference.trait
    if not isinstance(trait, Phrase):
        return False
    low, high = difference.low_share, difference.high_share
    # A short word that both versions use is the filler of a language for which there is no list.
    if len(trait.text) <= 3 and trait.text.islower() and low > 0.15 * high:
        return True
    if length is None or length.rose != difference.rose:
        return False
    # The share of the shorter answers that would hold it, were they made of the same words.
    expected = 1 - math.pow(1 - min(high, 0.99), 1 / _ratio(length))
    return low > expected / 2


def _ratio(length: Difference) -> float:
    return math.exp(float(length.moves.mean()))


def _overlaps(difference: Difference, leader: Difference) -> bool:
    # The amounts move a little in every unit, so only their large moves count.
    moved = np.abs(leader.by_unit) > 0.1 * np.abs(leader.by_unit).max()
    return bool(difference.moves[moved].sum() >= MIN_OVERLAP * difference.moves.sum())


def _is_consequence(difference: Difference, group: Group) -> bool:
    causes = [group.leader, *(each for each in group.consequences if each.trait.topic == Topic.NO_TEXT)]
    return any(_follows_from(difference, cause) for cause in causes)


def _follows_from(difference: Difference, cause: Difference) -> bool:
    trait, reason, is_alike = difference.trait, cause.trait, difference.rose == cause.rose
    if isinstance(reason, Tool):
        if isinstance(trait, Argument):
            return is_alike and trait.tool == reason.tool
        if trait.topic == Topic.TOOL_CALLS:
            return is_alike
    if isinstance(reason, AtPath):
        if isinstance(trait, AtPath):
            return trait.path[: len(reason.path)] == reason.path
        if trait.topic == Topic.LENGTH:
            return is_alike and isinstance(reason, Field) and _ratio(difference) < SWEEPING_RATIO
        inside = [trait.value(reason.content(having)) > 0 for having, _ in difference.examples[:8]]
        # One label takes another's place, so a label explains words that move either way.
        is_related = is_alike or reason.topic == Topic.LABEL
        return is_related and trait.topic in _CONTENT and fmean(inside) >= MIN_OVERLAP
    if reason.topic == Topic.LENGTH and trait.topic == Topic.COMMONPLACE:
        return is_alike and _ratio(cause) >= SWEEPING_RATIO
    return trait.topic in _CONSEQUENCES.get(reason.topic, ())


def _belongs(
    difference: Difference, group: Group, length: Difference | None, sentence_of: SentenceOf
) -> bool:
    """Whether it is another part of the group's change."""
    topic, leading_topic = difference.trait.topic, group.leader.trait.topic
    if leading_topic in _LISTED_TOGETHER:
        return topic == leading_topic or (topic, leading_topic) == (Topic.COMMONPLACE, Topic.MARKDOWN)
    are_phrases = topic == leading_topic == Topic.PHRASE
    is_sweeping = length is not None and length.rose == difference.rose and _ratio(length) >= SWEEPING_RATIO
    if topic == Topic.PHRASE and is_sweeping:
        return are_phrases
    if topic not in (Topic.ECHO, Topic.DETAIL, Topic.COMMONPLACE, Topic.PHRASE, Topic.PUNCTUATION):
        return False
    # A passage of several sentences is one change too.
    reach = 1 if are_phrases else 0
    members = [group.leader, *group.parts] if leading_topic == Topic.PHRASE else [group.leader]
    near = []
    for answer, _ in difference.examples[:8]:
        own = sentence_of(difference.trait, answer)
        places = (sentence_of(member.trait, answer) for member in members)
        near.append(own is not None and any(each is not None and abs(each - own) <= reach for each in places))
    return fmean(near) >= MIN_OVERLAP


def _sentence_of(trait: Trait, answer: Answer) -> int | None:
    position = trait.position(answer)
    if position < 0:
        return None
    return len(SENTENCE_END.findall(answer.prose, 0, position))
