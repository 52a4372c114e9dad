"""Whether the label accepts a result. Pure."""

from dataclasses import dataclass

from prompttest.github.api import AcceptLabel
from prompttest.report.gfm import code
from prompttest.stored.comment_state import Decided, State


@dataclass(frozen=True)
class Acceptance:
    login: str = ""
    fingerprints: tuple[str, ...] = ()
    # Set where the label is on and accepts nothing: why, as markdown.
    refusal: str = ""

    def accepter_of(self, decided: Decided) -> str | None:
        return self.login if decided.fingerprint in self.fingerprints else None


def acceptance_of(label: AcceptLabel | None, state: State) -> Acceptance:
    """Says which of the comment's current results the label accepts, or why it accepts none."""
    # The queue's result comes first: a label that it cannot use has to go, or nobody could add it for that.
    if state.queue and state.queue.verdict == "needs_acceptance":
        waiting: Decided | None = state.queue
    else:
        waiting = state.own or state.queue
    if not label or not waiting:
        return Acceptance()
    refusal = _refusal(label, waiting)
    if refusal:
        return Acceptance(refusal=refusal)
    accepted = tuple(each.fingerprint for each in state.current if not _refusal(label, each))
    return Acceptance(label.login, accepted)


def _refusal(label: AcceptLabel, decided: Decided) -> str | None:
    if decided.verdict == "pass":
        return "there was nothing to accept"
    if decided.verdict == "blocked":
        return "no label lifts a block"
    if decided.verdict != "needs_acceptance":
        return "only a decided result can be accepted"
    if not label.login:
        return "GitHub does not say who applied it"
    # GitHub's times are in whole seconds. Within one second, the count of labellings tells the order.
    if label.labellings <= decided.labellings or not decided.reported_at or label.at < decided.reported_at:
        return "it was applied before this result was reported"
    if not label.is_person:
        return f"it was applied by {code(label.login, 60)}, which is not a person"
    if label.lacking_role:
        return f"{code(label.login, 60)} does not have {label.lacking_role} access"
    return None
