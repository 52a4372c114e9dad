"""A score: a number for each answer, with no pass mark."""

from dataclasses import dataclass
from functools import cached_property

from prompttest.checks.check import Check, Evaluator, FixedResult, Measurement, Subject, Variables
from prompttest.checks.judge import Scale, ScaledCriterion
from prompttest.core.serialize import short_id
from prompttest.models.calls import CodeError

SHARE: Scale = (0, 1)
# The default `tolerance`, as a share of the scale.
TOLERATED_SHARE = 1 / 20


@dataclass(frozen=True)
class Score:
    # Under the score's name.
    check: Check
    scale: Scale
    # How far the mean may fall, on the scale.
    tolerance: float
    # The check gives a number of its own. Otherwise a pass counts as 1, and a failure as 0.
    is_graded: bool

    @property
    def name(self) -> str:
        return self.check.name

    @property
    def id(self) -> str:
        return short_id(self.name, self.check.id)

    @property
    def tolerated_share(self) -> float:
        low, high = self.scale
        return self.tolerance / (high - low)

    def value_of(self, found: Measurement) -> tuple[float, str]:
        """Gives an answer's score, and the reason if there is one. Raises CodeError."""
        low, high = self.scale
        if not self.is_graded or found.number is None:
            return (high, found.reason) if found.failure is None else (low, found.failure)
        if not low <= found.number <= high:
            raise CodeError(
                f"the score {self.name} must be from {low:g} to {high:g}, and its code returned "
                f"{found.number:g}; correct the code, or set scale"
            )
        return float(found.number), found.reason


@dataclass(frozen=True)
class OnScale(Evaluator):
    """A `judge` check whose judge is asked for a number, in the place of a verdict."""

    inner: Evaluator
    scale: Scale

    def failure(self, subject: Subject) -> str | None:
        return None

    def measure(self, subject: Subject) -> Measurement:
        judgement = subject.judgements[self.criteria[0]]
        return Measurement(None, judgement.score, judgement.reason)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        return self.inner.fixed_result(variables)

    @property
    def parts(self) -> tuple[Evaluator, ...]:
        return (self.inner,)

    @property
    def criteria(self) -> tuple[str, ...]:
        return self._criteria

    @cached_property
    def _criteria(self) -> tuple[str, ...]:
        return tuple(ScaledCriterion.of(criterion, self.scale) for criterion in self.inner.criteria)


class _Answers(Evaluator):
    reads = None

    def failure(self, subject: Subject) -> str | None:
        return subject.answer.unusable


# A case that has only scores gets this check, so that a crash or an empty answer still fails its run.
GIVES_AN_ANSWER = Check("gives an answer", "gives an answer", _Answers(), "gives an answer")
