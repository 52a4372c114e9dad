"""The top of the comment: the verdict, and what to do next."""

from prompttest.github.acceptance import Acceptance
from prompttest.github.inputs import Inputs
from prompttest.github.job_result import JobResult
from prompttest.github.state import Decided, State
from prompttest.report import wording
from prompttest.report.gfm import code, prose
from prompttest.report.markdown import render_lead


def lead_for(
    decided: Decided, state: State, acceptance: Acceptance, inputs: Inputs, removes: bool
) -> JobResult:
    """`removes` says whether a label that accepts nothing is taken off."""
    verdict, title, label = decided.verdict, decided.headline, code(inputs.label)
    step = wording.next_step(verdict)
    if login := acceptance.accepter_of(decided):
        verdict, title = "accepted", f"{wording.TITLES['accepted']}:{title.partition(':')[2]}"
        step = (
            f"{code(login)} accepted what is listed here, so this can merge. "
            f"Removing the {label} label, or changing what was tested, ends the acceptance."
        )
    elif verdict == "needs_acceptance":
        step = f"Fix this, or have someone with {inputs.role} access accept it by adding the {label} label."
    paragraphs = [step]
    if decided == state.queue:
        paragraphs.insert(
            0, "This is the merge queue's result, with the changes that were ahead of this one."
        )
        if state.own and state.own.verdict == decided.verdict == "needs_acceptance":
            paragraphs.append(f"The label also covers [this pull request's own result]({state.own.run_url}).")
    if inputs.report_only:
        paragraphs.append("This gate only reports: it does not hold up the merge.")
    if state.refusal:
        stays = acceptance.refusal and not removes
        fate = "accepts nothing until it is removed and added again" if stays else "was removed"
        paragraphs.append(f"> [!WARNING]\n> The {label} label {fate}: {state.refusal}.")
    return JobResult(verdict, title, render_lead(verdict, title, *paragraphs))


def outline(decided: Decided) -> str:
    """In place of the details, for a result whose details the comment does not hold."""
    findings = "\n".join(f"- {prose(finding)}" for finding in decided.findings)
    source = f"This very change was tested before, and [that run]({decided.run_url}) has the whole report."
    return f"{findings}\n\n{source}".strip()
