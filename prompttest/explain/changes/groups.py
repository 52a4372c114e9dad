"""The traits of one change, and which of them are named."""

from dataclasses import dataclass, field, replace

from prompttest.explain.changes.cases import lower
from prompttest.explain.changes.evidence import Difference
from prompttest.explain.changes.phrases import Phrase
from prompttest.explain.changes.trait import Topic, Trait
from prompttest.explain.changes.words import TOKEN, terms_in

MAX_COMPANIONS = 2
# Only so many of a group's parts are candidates for a mention.
MAX_CONSIDERED = 20


@dataclass
class Group:
    leader: Difference
    # Other parts of the change, such as the rest of a passage.
    parts: list[Difference] = field(default_factory=list)
    # What follows from the change as a matter of course, and so goes unmentioned.
    consequences: list[Difference] = field(default_factory=list)

    def headline(self) -> tuple[Difference, list[str]]:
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
    if trait.topic in (Topic.COMMONPLACE, Topic.PUNCTUATION) or headline.topic == Topic.ECHO:
        return False
    return lower(trait.name) not in named


def _with_whole_phrase(difference: Difference) -> Difference:
    if not isinstance(difference.trait, Phrase):
        return difference
    return replace(difference, trait=difference.trait.grown([having for having, _ in difference.examples]))
