"""Checks made of other checks."""

from dataclasses import dataclass, replace
from typing import Self

from prompttest.checks.check import (
    Check,
    CheckKind,
    Context,
    Evaluator,
    FixedResult,
    Limit,
    Subject,
    Unreadable,
    Variables,
    described,
)
from prompttest.core.nodes import Node, as_list, error_at

_CHECK = {"$ref": "#/$defs/check"}
_CHECKS = {"type": "array", "items": _CHECK, "minItems": 1}


@dataclass(frozen=True)
class _CombinedChecks(CheckKind):
    checks: tuple[Check, ...]

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        checks = tuple(context.nested(item) for item in as_list(node))
        if not checks:
            raise error_at(node, "the list of checks is empty", "list at least one check")
        return cls(checks)

    def describe(self) -> str:
        return f"[{'; '.join(check.name for check in self.checks)}]"

    @property
    def parts(self) -> tuple[Evaluator, ...]:
        return tuple(check.evaluator for check in self.checks)

    @property
    def identity(self) -> tuple[str, ...]:
        return tuple(check.id for check in self.checks)

    def _reasons(self, subject: Subject) -> list[str]:
        reasons = [part.failure(subject) for part in self.parts]
        return [reason for reason in reasons if reason is not None]

    def _fixed_result(self, variables: Variables, decisive: bool) -> FixedResult | None:
        """One part that always gives the `decisive` result settles the group. Otherwise it takes all."""
        results = [part.fixed_result(variables) for part in self.parts]
        for result in results:
            if result and result.passes == decisive:
                return result
        return results[0] if all(results) else None


class AnyOf(_CombinedChecks):
    schema = described("At least one of these checks passes.", _CHECKS)

    def failure(self, subject: Subject) -> str | None:
        reasons = self._reasons(subject)
        if len(reasons) < len(self.checks):
            return None
        if any(isinstance(reason, Unreadable) for reason in reasons):
            return Unreadable("; ".join(reasons))
        return "; ".join(reasons)

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        return self._fixed_result(variables, decisive=True)


class AllOf(_CombinedChecks):
    schema = described("All of these checks pass.", _CHECKS)

    def failure(self, subject: Subject) -> str | None:
        reasons = self._reasons(subject)
        if not reasons:
            return None
        if all(isinstance(reason, Unreadable) for reason in reasons):
            return Unreadable("; ".join(reasons))
        return "; ".join(reasons)

    def label(self, subject: Subject) -> str | None:
        part = self._part_with_label(subject)
        return part.label(subject) if part else None

    def expected_label(self, subject: Subject) -> str | None:
        part = self._part_with_label(subject)
        return part.expected_label(subject) if part else None

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        return self._fixed_result(variables, decisive=False)

    def _part_with_label(self, subject: Subject) -> Evaluator | None:
        """The one part that compares a label. With several, the group has no single label."""
        parts = [part for part in self.parts if part.expected_label(subject) is not None]
        return parts[0] if len(parts) == 1 else None


@dataclass(frozen=True)
class Not(CheckKind):
    check: Check

    schema = described("This check fails.", _CHECK)

    @classmethod
    def read(cls, node: Node, context: Context) -> Self:
        return cls(context.nested(node))

    def failure(self, subject: Subject) -> str | None:
        reason = self.check.evaluator.failure(replace(subject, is_negated=not subject.is_negated))
        if reason is None:
            return f"must not meet {self.check.name}, but does"
        return reason if isinstance(reason, Unreadable) else None

    def fixed_result(self, variables: Variables) -> FixedResult | None:
        result = self.check.evaluator.fixed_result(variables)
        return replace(result, passes=not result.passes) if result else None

    def limits(self, variables: Variables) -> list[Limit]:
        limits = self.check.evaluator.limits(variables)
        return [replace(each, is_looser_when_higher=not each.is_looser_when_higher) for each in limits]

    def describe(self) -> str:
        return self.check.name

    @property
    def parts(self) -> tuple[Evaluator, ...]:
        return (self.check.evaluator,)

    @property
    def min_tool_calls(self) -> int:
        return 0

    @property
    def identity(self) -> tuple[str, ...]:
        return (self.check.id,)


KINDS: dict[str, type[CheckKind]] = {"any_of": AnyOf, "all_of": AllOf, "not": Not}
