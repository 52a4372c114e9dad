"""Keeps a pull request's comment and label up to date: what was decided there, and who accepted it."""

from dataclasses import dataclass, replace

from prompttest.core.text import printable
from prompttest.gate.records import new_version_keys
from prompttest.gate.result import Result
from prompttest.github.api import AcceptLabel, Comment, Pull
from prompttest.github.inputs import Inputs
from prompttest.github.job import WorkflowJob
from prompttest.github.job_output import JobResult
from prompttest.report import wording
from prompttest.report.findings import reasons
from prompttest.report.gfm import code, prose
from prompttest.report.markdown import render_details, render_lead
from prompttest.stored.comment_state import Decided, State, read_body, write_body

MAX_FINDINGS = 12
MAX_FINDING_BYTES = 160
# Two results with this many still fit the comment's hidden state.
MAX_VERSIONS = 100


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


def verdict_section(
    decided: Decided, state: State, acceptance: Acceptance, inputs: Inputs, may_remove_label: bool
) -> JobResult:
    """Writes the top of the comment: the verdict, and what to do next."""
    verdict, title = decided.verdict, decided.headline
    label = code(inputs.label)
    paragraphs = []
    if decided == state.queue:
        paragraphs.append("This is the merge queue's result, with the changes that were ahead of this one.")

    accepter = acceptance.accepter_of(decided)
    if accepter:
        verdict, title = "accepted", decided.accepted_headline
        paragraphs.append(
            f"{code(accepter)} accepted what is listed here, so this can merge. "
            f"Removing the {label} label, or changing what was tested, ends the acceptance."
        )
    elif verdict == "needs_acceptance":
        paragraphs.append(
            f"Fix this, or have someone with {inputs.role} access accept it by adding the {label} label."
        )
    else:
        paragraphs.append(wording.next_step(verdict))

    if decided == state.queue and state.own and state.own.verdict == decided.verdict == "needs_acceptance":
        paragraphs.append(f"The label also covers [this pull request's own result]({state.own.run_url}).")
    if inputs.report_only:
        paragraphs.append("This gate only reports: it does not hold up the merge.")
    if state.refusal:
        fate = "was removed"
        if acceptance.refusal and not may_remove_label:
            fate = "accepts nothing until it is removed and added again"
        paragraphs.append(f"> [!WARNING]\n> The {label} label {fate}: {state.refusal}.")
    return JobResult(verdict, title, render_lead(verdict, title, *paragraphs))


def outline(decided: Decided) -> str:
    """Lists a result's findings, for when the comment no longer holds its details."""
    findings = "\n".join(f"- {prose(finding)}" for finding in decided.findings)
    source = f"This very change was tested before, and [that run]({decided.run_url}) has the whole report."
    return f"{findings}\n\n{source}".strip()


def decided_of(result: Result, run_url: str) -> Decided:
    """What the comment remembers of a result."""
    findings = [_clip_bytes(reason) for reason in reasons(result)]
    if len(findings) > MAX_FINDINGS:
        findings[MAX_FINDINGS - 1 :] = [f"and {len(findings) - MAX_FINDINGS + 1} more"]
    return Decided(
        result.fingerprint,
        result.verdict,
        wording.headline(result),
        findings,
        run_url,
        accepted_headline=wording.headline(replace(result, verdict="accepted")),
        behaviour=result.behaviour,
        versions=[key for suite in result.suites for key in new_version_keys(suite)][:MAX_VERSIONS],
    )


def _clip_bytes(text: str) -> str:
    encoded = printable(text).encode()
    if len(encoded) <= MAX_FINDING_BYTES:
        return encoded.decode()
    return encoded[:MAX_FINDING_BYTES].decode(errors="ignore") + "…"


class Outdated(Exception):
    """The pull request has moved on, so this run must not speak for it."""


class PullComment:
    def __init__(self, job: WorkflowJob, pull: Pull) -> None:
        """Reads the comment. Raises GitHubError in an outage."""
        self._job, self._github, self._pull = job, job.github, pull
        self._in_queue = job.event.name == "merge_group"
        has_forks_token = job.event.name == "pull_request" and pull.is_foreign
        self._may_write = not has_forks_token and not job.inputs.shard
        self._comment: Comment | None = None
        self._state, self._top, self._details = State(), "", ""
        self._state_as_written = self._state
        # Without having read the comments, we might post a second one.
        self._was_read = False
        self._another_run_wrote = False
        with job.tolerating_refusals():
            self._read()

    def _read(self) -> None:
        self._comment = self._github.our_comment(self._pull.number)
        self._state, self._top, self._details = read_body(self._comment)
        self._state_as_written = self._state
        self._was_read = True

    def recall(self, fingerprint: str) -> Decided | None:
        """The stored result with this fingerprint, if this run can use it."""
        decided = self._state.find(fingerprint)
        # An earlier result has to be shown again before anyone can accept it, and that takes a write.
        if decided in self._state.current or self._may_write:
            return decided
        return None

    def report(self, result: Result, may_repeat_pass: bool) -> JobResult:
        """Shows a new result. If the same thing has been decided before or meanwhile, that stands."""
        before = self._comment
        with self._job.tolerating_errors():
            self._read()
        self._another_run_wrote = self._comment != before
        if result.verdict != "undecided":
            self._state = self._state.carried_over(result.behaviour, result.fingerprint)
        decided = self.recall(result.fingerprint)
        if decided and (decided.verdict != "pass" or may_repeat_pass):
            return self.repeat(decided)
        return self._announce(decided_of(result, self._job.event.run_url), render_details(result))

    def repeat(self, decided: Decided) -> JobResult:
        """Shows a stored result again, as accepted if the label now accepts it."""
        if decided not in self._state.current:
            return self._announce(decided, outline(decided))
        label = None
        with self._job.tolerating_refusals():
            label = self._github.label(self._pull.number)
        state = self._state.with_result(decided, self._in_queue)
        return self._publish(state, decided, self._details_of(decided), acceptance_of(label, state))

    def _announce(self, decided: Decided, details: str) -> JobResult:
        """Shows a result that the comment does not hold yet. Only a later label can accept it."""
        label, labellings = None, 0
        with self._job.tolerating_errors():
            labellings = self._github.count_labellings(self._pull.number)
            label = self._github.label(self._pull.number)
        decided = replace(decided, labellings=labellings, reported_at=None)
        state = self._state.with_result(decided, self._in_queue)
        result = self._publish(state, decided, details, acceptance_of(label, state))
        if not label and decided.verdict == "needs_acceptance" and self._may_write:
            # Someone may have added the label between our look and our comment. GitHub's times are in
            # whole seconds, so the next run could take that for an answer to the comment.
            with self._job.tolerating_errors():
                if self._github.has_label(self._pull.number):
                    self._github.remove_label(self._pull.number)
        return result

    def _details_of(self, decided: Decided) -> str:
        return self._details if self._state.detailed == decided.fingerprint else outline(decided)

    def _publish(self, state: State, decided: Decided, details: str, acceptance: Acceptance) -> JobResult:
        """Updates the comment. Gives the job's result for `decided`, even if the comment shows another."""
        shown = state.shown or decided
        state = replace(state, detailed=shown.fingerprint)
        # The reason why a label was removed stays until the next label.
        if acceptance.refusal or acceptance.login:
            state = replace(state, refusal=acceptance.refusal)
        top = verdict_section(shown, state, acceptance, self._job.inputs, self._may_write).markdown
        shown_details = details if shown == decided else self._details_of(shown)
        self._write(state, top, shown_details, removes_label=bool(acceptance.refusal))
        result = verdict_section(decided, state, acceptance, self._job.inputs, self._may_write)
        return replace(result, markdown=f"{result.markdown}\n\n{details}")

    def report_nothing(self, result: JobResult) -> JobResult:
        """Reports that no suite is affected. That gets no new comment, but replaces an earlier one."""
        if self._in_queue:
            return result
        if self._state.queue and not self._state.own:
            # Only the queue's changes make it touch a suite, and the label may be meant for that result.
            self._in_queue = True
            self.repeat(self._state.queue)
            return result
        note = "The prompt change was reverted: this pull request no longer touches any suite."
        self._withdraw(render_lead("pass", result.title, note) if self._comment else "")
        return result

    def report_problem(self, result: JobResult) -> JobResult:
        """Replaces the comment with the reason why there is no verdict."""
        if not self._in_queue:
            self._withdraw(result.markdown)
        return result

    def _withdraw(self, text: str) -> None:
        """Puts the text in place of the current result, and ends its acceptance."""
        has_label = False
        with self._job.tolerating_errors():
            has_label = self._may_write and self._github.has_label(self._pull.number)
        self._write(self._state.without_result(), text, "", removes_label=has_label)

    def _write(self, state: State, top: str, details: str, removes_label: bool) -> None:
        """Writes what has changed. An empty `top` posts nothing. Raises Outdated."""
        if not self._may_write or not self._was_read:
            return
        has_changed = bool(top) and (state, top) != (self._state_as_written, self._top)
        if not has_changed and not removes_label:
            return
        with self._job.tolerating_errors():
            self._require_current()
            if has_changed:
                self._github.write_comment(self._pull.number, self._comment, write_body(state, top, details))
            if removes_label:
                self._github.remove_label(self._pull.number)

    def _require_current(self) -> None:
        now = self._github.pull(self._pull.number)
        if (now.head_sha, now.base_ref) != (self._pull.head_sha, self._pull.base_ref):
            raise Outdated
        # The base moves all day. That matters only where another run has reported since this one began.
        if self._another_run_wrote and now.merge_sha != self._pull.merge_sha and not self._in_queue:
            raise Outdated
