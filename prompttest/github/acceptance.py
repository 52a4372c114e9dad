"""Whether the label accepts a result. Pure."""

from dataclasses import dataclass

from prompttest.github.api import Labelling
from prompttest.github.state import Decided
from prompttest.report.gfm import code


@dataclass(frozen=True)
class Label:
    """The accept label, while it is on the pull request."""

    # Every time that it was applied, oldest first. The last is the one in force.
    labellings: list[Labelling]
    has_role: bool
    role: str


def refusal(label: Label, decided: Decided) -> str | None:
    """None where the label accepts the result, and otherwise why not, as markdown."""
    if decided.verdict == "pass":
        return "there was nothing to accept"
    if decided.verdict != "needs_acceptance":
        return (
            "no label lifts a block"
            if decided.verdict == "blocked"
            else "only a decided result can be accepted"
        )
    last = label.labellings[-1] if label.labellings else None
    # The count settles what happened within one second, which is all that GitHub's times can tell apart.
    is_later = len(label.labellings) > decided.labellings
    if not last or not is_later or not decided.reported_at or last.at < decided.reported_at:
        return "it was applied before this result was reported"
    if not last.is_person:
        return f"it was applied by {code(last.login, 60)}, which is not a person"
    if not label.has_role:
        return f"{code(last.login, 60)} does not have {label.role} access"
    return None
