"""The parts of the comment that are written from a stored result."""

from dataclasses import replace

from prompttest.gate.result import Result
from prompttest.github.acceptance import Acceptance
from prompttest.github.inputs import Inputs
from prompttest.github.job_result import JobResult
from prompttest.report import wording
from prompttest.report.findings import reasons
from prompttest.report.gfm import code, prose
from prompttest.report.markdown import render_lead
from prompttest.stored.comment_state import Decided, State

MAX_FINDINGS = 12
MAX_FINDING_BYTES = 160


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
    )


def _clip_bytes(text: str) -> str:
    encoded = wording.printable(text).encode()
    if len(encoded) <= MAX_FINDING_BYTES:
        return encoded.decode()
    return encoded[:MAX_FINDING_BYTES].decode(errors="ignore") + "…"
