"""Whether the label accepts a result. Pure."""

from dataclasses import dataclass

from prompttest.github.api import AcceptLabel
from prompttest.github.state import Decided, State
from prompttest.report.gfm import code


@dataclass(frozen=True)
class Acceptance:
    login: str = ""
    fingerprints: tuple[str, ...] = ()
    # Set where the label is on and accepts nothing: why, as markdown.
    refusal: str = ""

    def accepter_of(self, decided: Decided) -> str | None:
        return self.login if decided.fingerprint in self.fingerprints else None


def weigh(label: AcceptLabel | None, state: State) -> Acceptance:
    # A label that the queue's result cannot use has to go, or nobody could apply it to that result.
    awaited = state.queue if state.queue and state.queue.verdict == "needs_acceptance" else state.own
    awaited = awaited or state.queue
    if not label or not awaited:
        return Acceptance()
    if reason := _refusal(label, awaited):
        return Acceptance(refusal=reason)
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
    # The count settles what happened within one second, which is all that GitHub's times can tell apart.
    if label.labellings <= decided.labellings or not decided.reported_at or label.at < decided.reported_at:
        return "it was applied before this result was reported"
    if not label.is_person:
        return f"it was applied by {code(label.login, 60)}, which is not a person"
    if label.lacking_role:
        return f"{code(label.login, 60)} does not have {label.lacking_role} access"
    return None
