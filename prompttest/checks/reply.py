"""Points a check at one reply of a conversation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from prompttest.checks.check import Check, Evaluator, FixedResult, Subject, Variables
from prompttest.core.serialize import short_id


class ReplyCriterion(str):
    """A criterion for one reply. Its text names the reply, since judgements are kept by that text."""

    criterion: str
    number: int

    @classmethod
    def of(cls, criterion: str, number: int) -> Self:
        self = cls(f"reply {number}: {criterion}")
        self.criterion, self.number = criterion, number
        return self


@dataclass(frozen=True)
class OnReply(Evaluator):
    inner: Evaluator
    # From 1.
    number: int

    def failure(self, subject: Subject) -> str | None:
        judgements = {each.criterion: subject.judgements[each] for each in self._criteria}
        return self.inner.failure(replace(subject.replies[self.number - 1], judgements=judgements))

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        return self.inner.fixed_result(variables)

    @property
    def parts(self) -> tuple[Evaluator, ...]:
        return (self.inner,)

    @property
    def criteria(self) -> tuple[str, ...]:
        return self._criteria

    @cached_property
    def _criteria(self) -> tuple[ReplyCriterion, ...]:
        return tuple(ReplyCriterion.of(criterion, self.number) for criterion in self.inner.criteria)


def on_reply(check: Check, number: int) -> Check:
    """Makes a check of the case, with a name and an id of its own, from one that is written beside a turn."""
    name, id = f"reply {number}: {check.name}", short_id("reply", number, check.id)
    return Check(name, id, OnReply(check.evaluator, number), check.kind)


def judged_reply(criterion: str, subject: Subject) -> tuple[str, Subject]:
    """Gives the criterion as the judge is asked it, and the reply that it is about."""
    if isinstance(criterion, ReplyCriterion):
        return criterion.criterion, subject.replies[criterion.number - 1]
    return criterion, subject
