"""A pull request's comment and label: what has been decided there, and who accepted it."""

from collections.abc import Callable
from dataclasses import replace

from prompttest.gate.decide import worst_first
from prompttest.gate.result import Result
from prompttest.github.acceptance import Label, refusal
from prompttest.github.api import Comment, Pull
from prompttest.github.job import Ending, Job
from prompttest.github.lead import ending_for
from prompttest.github.state import FINDING_CHARACTERS, MOST_FINDINGS, Decided, State, read_body, write_body
from prompttest.nodes import clip
from prompttest.report import wording
from prompttest.report.markdown import render_details, render_lead


class Conversation:
    def __init__(self, job: Job, pull: Pull, may_write: bool, in_queue: bool = False) -> None:
        self._job, self._github, self.pull = job, job.github, pull
        self.may_write, self._in_queue = may_write, in_queue
        self._comment: Comment | None = None
        self._state, self._details = State(), ""
        self._was_read = False

    def _read(self) -> None:
        with self._job.tolerating():
            self._comment = self._github.our_comment(self.pull.number)
            self._state, self._details = read_body(self._comment)
            self._was_read = True

    def knows(self, fingerprint: str) -> bool:
        self._read()
        decided = self._state.find(fingerprint)
        return decided is not None and decided.verdict != "undecided"

    def is_outdated(self) -> bool:
        """A re-run replays its old event, so only the API knows where the pull request is now."""
        with self._job.tolerating():
            now = self._github.pull(self.pull.number)
            if (now.head_sha, now.base_ref) != (self.pull.head_sha, self.pull.base_ref):
                return True
        # The same head on an older base.
        return (
            self._state.head == self.pull.head_sha
            and 0 < self._job.run_id < self._state.run_id
            and not self._retries()
        )

    def _retries(self) -> bool:
        """Whether the comment holds no decided result that an older run could spoil."""
        return not self._state.own or self._state.own.verdict == "undecided"

    def report(self, result: Result) -> Ending:
        """A new result. If another run decided the same thing meanwhile, that one stands."""
        if self.knows(result.fingerprint):
            return self.repeat(result.fingerprint)
        findings = [clip(finding.message, FINDING_CHARACTERS) for finding in worst_first(result.all_findings)]
        if len(findings) > MOST_FINDINGS:
            findings[MOST_FINDINGS - 1 :] = [f"and {len(findings) - MOST_FINDINGS + 1} more"]
        decided = Decided(result.fingerprint, result.verdict, wording.headline(result), findings)
        details = render_details(result)
        if self._in_queue and result.verdict == "pass":
            return ending_for(decided, details, self._job.inputs)
        with self._job.tolerating():
            if result.verdict == "needs_acceptance":
                decided = replace(decided, labellings=len(self._github.labellings(self.pull.number)))
        state = State(own=self._state.own, queue=decided) if self._in_queue else State(own=decided)
        return self._settle(state, details, result.fingerprint, is_new=True)

    def repeat(self, fingerprint: str) -> Ending:
        state = self._state
        if not self._in_queue and state.queue and state.queue.fingerprint == fingerprint:
            # What was ahead in the queue has merged, so the queue's result is now the pull request's own.
            state = replace(state, own=state.queue, queue=None)
        return self._settle(state, self._details, fingerprint)

    def report_nothing(self, ending: Ending) -> Ending:
        """No suite is affected. That earns no comment, but an earlier one must not be left standing."""
        self._read()
        if self._state.queue and not self._state.own:
            self._settle(self._state, self._details, self._state.queue.fingerprint)
        elif self._comment:
            note = "The prompt change was reverted: this pull request no longer touches any suite."
            self._replace_comment(render_lead("pass", ending.title, note))
        else:
            self._write(lambda: None)
        return ending

    def report_mistake(self, ending: Ending) -> Ending:
        self._read()
        self._replace_comment(ending.markdown)
        return ending

    def _replace_comment(self, text: str) -> None:
        if not self._in_queue:
            self._write(lambda: self._post(State(), text, ""))

    def _write(self, post: Callable[[], None], has_idle_label: bool | None = None) -> None:
        """Posts, and removes a label that accepts nothing. By default no label accepts anything."""
        if self.may_write and self._was_read and not self.is_outdated():
            with self._job.tolerating():
                post()
            with self._job.tolerating():
                if self._github.has_label(self.pull.number) if has_idle_label is None else has_idle_label:
                    self._github.remove_label(self.pull.number)

    def _post(self, state: State, lead: str, details: str) -> None:
        state = replace(state, run_id=self._job.run_id, head=self.pull.head_sha)
        self._github.write_comment(self.pull.number, self._comment, write_body(state, lead, details))

    def _label(self) -> Label | None:
        """None while the label is off. Raises GitHubError: a label that cannot be read is not off."""
        if not self._github.has_label(self.pull.number):
            return None
        labellings = self._github.labellings(self.pull.number)
        has_role = (
            bool(labellings) and labellings[-1].is_person and self._github.may_accept(labellings[-1].login)
        )
        return Label(labellings, has_role, self._job.inputs.role)

    def _settle(self, state: State, details: str, fingerprint: str, is_new: bool = False) -> Ending:
        """Applies the label to the state, brings the comment up to date, and gives this run's ending."""
        label = None
        with self._job.tolerating():
            label = self._label()

        def weighed(decided: Decided | None) -> Decided | None:
            accepts = decided and label and not refusal(label, decided)
            return decided and replace(
                decided, accepted_by=label.labellings[-1].login if label and accepts else None
            )

        state = replace(state, own=weighed(state.own), queue=weighed(state.queue))
        shown, this = state.queue or state.own, state.find(fingerprint)
        assert shown and this
        # A label that the shown result cannot use has to go, or it could not be applied to that result.
        reason = refusal(label, shown) if label else None
        if label:
            state = replace(state, refusal=reason or "")
        inputs, removes = self._job.inputs, self.may_write or not label
        lead = ending_for(shown, "", inputs, state.refusal, removes, from_queue=shown is state.queue).markdown
        is_current = (
            self._comment
            and lead in self._comment.body
            and (state.own, state.queue) == (self._state.own, self._state.queue)
        )
        is_current = is_current and self._state.head == self.pull.head_sha and not is_new
        self._write(
            lambda: None if is_current else self._post(state, lead, details), has_idle_label=bool(reason)
        )
        if this is not shown:
            return ending_for(this, "The comment shows the merge queue's result.", inputs)
        return ending_for(this, details, inputs, state.refusal, removes, from_queue=this is state.queue)
