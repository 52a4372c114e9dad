"""A pull request's comment and label: what has been decided there, and who accepted it."""

from dataclasses import replace

from prompttest.gate.result import Result
from prompttest.github.acceptance import Acceptance, weigh
from prompttest.github.api import Comment, Pull
from prompttest.github.comment_text import lead_for, outline
from prompttest.github.job import WorkflowJob
from prompttest.github.job_result import JobResult
from prompttest.github.state import Decided, State, read_body, write_body
from prompttest.report.markdown import render_details, render_lead


class Outdated(Exception):
    """The pull request has moved on, so this run must not speak for it."""


class PullComment:
    def __init__(self, job: WorkflowJob, pull: Pull, may_write: bool, in_queue: bool = False) -> None:
        """Reads the comment. Raises GitHubError in an outage."""
        self._job, self._github, self._pull = job, job.github, pull
        self._may_write, self._in_queue = may_write, in_queue
        self._comment: Comment | None = None
        self._is_readable = self._was_overtaken = False
        self._read(outages=False)

    def _read(self, outages: bool) -> None:
        with self._job.tolerating(outages):
            self._comment = self._github.our_comment(self._pull.number)
            self._is_readable = True
        self._state, self._lead, self._details = read_body(self._comment)

    def recall(self, fingerprint: str) -> Decided | None:
        decided = self._state.find(fingerprint)
        # An earlier result has to be shown again before anyone can accept it.
        return decided if self._may_write or decided in self._state.current else None

    def report(self, result: Result) -> JobResult:
        """A new result. If another run has decided the same thing meanwhile, that one stands."""
        before = self._comment
        self._read(outages=True)
        self._was_overtaken = self._comment != before
        if decided := self.recall(result.fingerprint):
            return self.repeat(decided)
        return self._announce(Decided.of(result, self._job.url), render_details(result))

    def repeat(self, decided: Decided) -> JobResult:
        if decided not in self._state.current:
            return self._announce(decided, outline(decided))
        label = None
        with self._job.tolerating(outages=False):
            label = self._github.label(self._pull.number)
        state = self._state.with_result(decided, self._in_queue)
        return self._publish(state, decided, self._details_of(decided), weigh(label, state))

    def _announce(self, decided: Decided, details: str) -> JobResult:
        """Shows a result that the comment does not hold yet. Only a later label can accept it."""
        label, labellings = None, 0
        with self._job.tolerating():
            labellings = self._github.count_labellings(self._pull.number)
            label = self._github.label(self._pull.number)
        decided = replace(decided, labellings=labellings, reported_at=None)
        state = self._state.with_result(decided, self._in_queue)
        ending = self._publish(state, decided, details, weigh(label, state))
        if not label and decided.verdict == "needs_acceptance" and self._may_write:
            # One applied just before the comment went up has a higher count, and perhaps the same second.
            with self._job.tolerating():
                if self._github.has_label(self._pull.number):
                    self._github.remove_label(self._pull.number)
        return ending

    def _details_of(self, decided: Decided) -> str:
        return self._details if self._state.detailed == decided.fingerprint else outline(decided)

    def _publish(self, state: State, decided: Decided, details: str, acceptance: Acceptance) -> JobResult:
        """Brings the comment up to date. The ending is for `decided`, whichever result the comment shows."""
        shown, inputs = state.shown or decided, self._job.inputs
        refusal = acceptance.refusal or ("" if acceptance.login else state.refusal)
        state = replace(state, detailed=shown.fingerprint, refusal=refusal)
        lead = lead_for(shown, state, acceptance, inputs, self._may_write).markdown
        shown_details = details if shown == decided else self._details_of(shown)
        self._write(state, lead, shown_details, removes_label=bool(acceptance.refusal))
        ending = lead_for(decided, state, acceptance, inputs, self._may_write)
        return replace(ending, markdown=f"{ending.markdown}\n\n{details}")

    def report_nothing(self, ending: JobResult) -> JobResult:
        """No suite is affected. That earns no comment, but an earlier one must not be left standing."""
        if self._in_queue:
            return ending
        if self._state.queue and not self._state.own:
            # Only the queue's changes make it touch a suite, and the label may be meant for that result.
            self._in_queue = True
            self.repeat(self._state.queue)
            return ending
        note = "The prompt change was reverted: this pull request no longer touches any suite."
        self._withdraw(render_lead("pass", ending.title, note) if self._comment else "")
        return ending

    def report_instead(self, ending: JobResult) -> JobResult:
        """There is no result, and the ending says why."""
        if not self._in_queue:
            self._withdraw(ending.markdown)
        return ending

    def _withdraw(self, text: str) -> None:
        has_label = False
        with self._job.tolerating():
            has_label = self._may_write and self._github.has_label(self._pull.number)
        self._write(self._state.without_result(), text, "", removes_label=has_label)

    def _write(self, state: State, lead: str, details: str, removes_label: bool) -> None:
        """Raises Outdated. An empty lead posts nothing."""
        posts = lead and (state, lead) != (self._state, self._lead)
        if not (self._may_write and self._is_readable and (posts or removes_label)):
            return
        with self._job.tolerating():
            self._require_current()
            if posts:
                self._github.write_comment(self._pull.number, self._comment, write_body(state, lead, details))
            if removes_label:
                self._github.remove_label(self._pull.number)

    def _require_current(self) -> None:
        now = self._github.pull(self._pull.number)
        if (now.head_sha, now.base_ref) != (self._pull.head_sha, self._pull.base_ref):
            raise Outdated
        # The base moves all day. That matters only where another run has reported since this one began.
        if self._was_overtaken and now.merge_sha != self._pull.merge_sha and not self._in_queue:
            raise Outdated
