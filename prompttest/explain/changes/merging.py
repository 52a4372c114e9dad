"""Gathers the traits that belong to one change, under the one that says it best."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from prompttest.explain.changes.answers import ComparedAnswer, lower
from prompttest.explain.changes.content import Phrase, Variable
from prompttest.explain.changes.significance import DifferingTrait
from prompttest.explain.changes.structure import Argument, AtPath, Field, FieldType, UsesTool
from prompttest.explain.changes.traits import SHAPES, Topic, Trait
from prompttest.explain.changes.words import SENTENCE_END, TOKEN, terms_in

MAX_COMPANIONS = 2
# Only so many of a group's parts are candidates for a mention.
MAX_CONSIDERED = 20

# Of each topic, the clearest.
MAX_DIFFERENCES = 120
# One trait can stand for another if this share of the other's move lies in the units where it moved itself.
MIN_OVERLAP = 0.6

_WORDING = {Topic.PHRASE, Topic.LABEL, Topic.LENGTH}
_IN_A_SENTENCE = {Topic.PHRASE, Topic.PUNCTUATION, Topic.DETAIL, Topic.COMMONPLACE, Topic.REPEATED_VALUE}
_CONTENT = {*_WORDING, *_IN_A_SENTENCE, Topic.MARKDOWN}
_FIELDS = {Topic.FIELD, Topic.FIELD_TYPE}
# What follows from a change of each topic as a matter of course.
_CONSEQUENCES = {
    Topic.REFUSAL: set(Topic),
    Topic.CUT_OFF: set(Topic),
    Topic.LANGUAGE: {Topic.LANGUAGE, *_WORDING},
    Topic.JSON: {Topic.COMMONPLACE, *_WORDING, *_FIELDS},
    Topic.NO_TEXT: _CONTENT | _FIELDS,
    Topic.LABEL: {Topic.LABEL},
}
# Traits of one of these topics that move in the same units make one finding, wherever they stand.
_LISTED_TOGETHER = {Topic.MARKDOWN, Topic.FIELD, Topic.ARGUMENT, Topic.PHRASE}


@dataclass
class Group:
    leader: DifferingTrait
    # Other parts of the change, such as the rest of a passage.
    parts: list[DifferingTrait] = field(default_factory=list)

    def headline(self) -> tuple[DifferingTrait, list[str]]:
        """Gives the difference to report, and the names of the parts that say something more."""
        members = [_with_whole_phrase(each) for each in [self.leader, *self.parts[:MAX_CONSIDERED]]]
        headline = members[0]
        if headline.trait.topic == Topic.PHRASE:
            # Of equally clear phrases, the longest says most.
            phrases = [each for each in members if each.trait.topic == Topic.PHRASE]
            headline = max(phrases, key=lambda each: (round(each.score, 1), len(each.trait.name)))
        companions: list[str] = []
        for member in members:
            if len(companions) < MAX_COMPANIONS and _adds_something(member.trait, headline.trait, companions):
                companions.append(member.trait.name)
        return headline, companions


def _adds_something(trait: Trait, headline: Trait, companions: list[str]) -> bool:
    named = lower(" ".join([headline.name, *companions]))
    if isinstance(trait, Phrase):
        # A word or two beside an order number or a date only introduce it.
        if headline.topic != Topic.PHRASE and len(TOKEN.findall(trait.text)) <= 2:
            return False
        return terms_in(trait.text).isdisjoint(terms_in(named))
    if trait.topic in (Topic.COMMONPLACE, Topic.PUNCTUATION) or headline.topic == Topic.REPEATED_VALUE:
        return False
    return lower(trait.name) not in named


def _with_whole_phrase(difference: DifferingTrait) -> DifferingTrait:
    if not isinstance(difference.trait, Phrase):
        return difference
    return replace(difference, trait=difference.trait.grown([having for having, _ in difference.examples]))


def merge(differences: list[DifferingTrait]) -> list[Group]:
    """Drops what follows from a larger change, and joins the parts of one change."""
    groups: list[Group] = []
    # Silence explains why words are missing, even where it only follows from a tool call itself.
    silences = [each for each in differences if each.trait.topic == Topic.NO_TEXT]
    for difference in _leaders_first(differences):
        overlapping = [group for group in groups if _overlaps(difference, group.leader)]
        causes = [group.leader for group in overlapping]
        causes += [each for each in silences if _overlaps(difference, each)]
        if not difference.examples or any(_follows_from(difference, cause) for cause in causes):
            continue
        home = next((group for group in overlapping if _is_part_of(difference, group.leader)), None)
        if home:
            home.parts.append(difference)
        else:
            groups.append(Group(difference))
    return groups


def _leaders_first(differences: list[DifferingTrait]) -> list[DifferingTrait]:
    ordered = []
    for topic in Topic:
        own = [each for each in differences if each.trait.topic == topic]
        ordered += sorted(own, key=_rank)[:MAX_DIFFERENCES]
    return ordered


def _rank(difference: DifferingTrait) -> tuple[float, ...]:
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


def _overlaps(difference: DifferingTrait, leader: DifferingTrait) -> bool:
    # The amounts move a little in every unit, so only their large moves count.
    moved = np.abs(leader.by_unit) > 0.1 * np.abs(leader.by_unit).max()
    return bool(difference.moves[moved].sum() >= MIN_OVERLAP * difference.moves.sum())


def _follows_from(difference: DifferingTrait, cause: DifferingTrait) -> bool:
    trait, reason, is_alike = difference.trait, cause.trait, difference.rose == cause.rose
    if isinstance(reason, UsesTool):
        is_its_argument = isinstance(trait, Argument) and trait.tool == reason.tool
        return is_alike and (is_its_argument or trait.topic in (Topic.TOOL_CALLS, Topic.NO_TEXT))
    if isinstance(reason, AtPath):
        if isinstance(trait, AtPath):
            return trait.path[: len(reason.path)] == reason.path
        is_inside = _holds_in_most(difference, lambda answer: trait.value(reason.content(answer)) > 0)
        return trait.topic in _CONTENT and is_inside
    if reason.topic == Topic.LENGTH and trait.topic == Topic.COMMONPLACE:
        return is_alike
    if reason.topic == Topic.LENGTH and trait.topic == Topic.PHRASE:
        # Longer answers hold more words of every kind. Only one that the shorter ones all but lack is news.
        length_ratio = math.exp(float(cause.moves.mean()))
        return is_alike and difference.high_share <= 2 * length_ratio * difference.low_share
    return trait.topic in _CONSEQUENCES.get(reason.topic, ())


def _is_part_of(difference: DifferingTrait, leader: DifferingTrait) -> bool:
    trait = difference.trait
    if difference.rose != leader.rose:
        return False
    if (
        trait.topic == leader.trait.topic
        and trait.topic in _LISTED_TOGETHER
        and _overlaps(leader, difference)
    ):
        return True

    def share_a_sentence(answer: ComparedAnswer) -> bool:
        own = _sentence_of(trait, answer)
        return own is not None and own == _sentence_of(leader.trait, answer)

    return trait.topic in _IN_A_SENTENCE and _holds_in_most(difference, share_a_sentence)


def _holds_in_most(difference: DifferingTrait, holds: Callable[[ComparedAnswer], bool]) -> bool:
    """Tries the clearest of the answers that have the trait."""
    return fmean(holds(having) for having, _ in difference.examples[:8]) >= MIN_OVERLAP


def _sentence_of(trait: Trait, answer: ComparedAnswer) -> int | None:
    position = trait.position(answer)
    if position < 0:
        return None
    return len(SENTENCE_END.findall(answer.prose, 0, position))
