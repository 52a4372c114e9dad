"""The top of the comment: the verdict, and what to do next."""

from prompttest.github.inputs import Inputs
from prompttest.github.job import Ending
from prompttest.github.state import Decided
from prompttest.report import wording
from prompttest.report.gfm import code
from prompttest.report.markdown import render_lead


def ending_for(
    decided: Decided,
    details: str,
    inputs: Inputs,
    refusal: str = "",
    removes_label: bool = True,
    from_queue: bool = False,
) -> Ending:
    verdict, title, label = decided.verdict, decided.headline, code(inputs.label)
    step = wording.next_step(verdict)
    if decided.accepted_by:
        verdict, title = "accepted", f"{wording.TITLES['accepted']}:{title.partition(':')[2]}"
        step = (
            f"{code(decided.accepted_by)} accepted what is listed here, so this can merge. "
            f"Removing the {label} label, or changing what was tested, ends the acceptance."
        )
    elif verdict == "needs_acceptance":
        step = f"Fix this, or have someone with {inputs.role} access accept it by adding the {label} label."
    paragraphs = [
        "This is the merge queue's result, with the changes that were ahead of this one."
        if from_queue
        else "",
        step,
        "This gate only reports: it does not hold up the merge." if inputs.report_only else "",
    ]
    if refusal:
        fate = "was removed" if removes_label else "accepts nothing until it is removed and added again"
        paragraphs.append(f"> [!WARNING]\n> The {label} label {fate}: {refusal}.")
    return Ending(verdict, title, render_lead(verdict, title, *paragraphs, details))
