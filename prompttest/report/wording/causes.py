"""What caused a regression."""

from prompttest.core.text import plural, some
from prompttest.gate.result import Cause, SuiteResult


def cause_text(cause: Cause, names: str | None = None) -> str:
    """`names` stands in place of the list of cases."""
    if cause.is_only_edit and cause.is_across_cases:
        return "This is the only edit."
    if cause.is_only_edit:
        edit, other = "This is the only edit, and it", "did before"
    elif not cause.added:
        edit, other = "Removing this", "with it put back"
    elif not cause.removed:
        edit, other = "Adding this", "with it taken out"
    else:
        edit, other = "This edit", "with it undone"
    undone, kept = cause.counts["undone"], cause.counts["kept"]
    counts = (
        f"{kept.passed:,} of {kept.runs:,} runs pass now, and {undone.passed:,} of {undone.runs:,} {other}"
    )
    if cause.is_across_cases:
        return f"{edit} made answers worse. On the cases that fell, {counts}."
    return f"{edit} broke {plural(len(cause.cases), 'case')} ({names or some(cause.cases, 4)}): {counts}."


def cause_diff(cause: Cause) -> str:
    signed = (("-", cause.removed), ("+", cause.added))
    return "\n".join(f"{sign} {line}" for sign, text in signed if text for line in text.split("\n"))


def no_cause_text(suite: SuiteResult) -> str:
    """What can be said of the regressions that no edit explains. Empty where there are none."""
    if suite.causes:
        return (
            f"For {some(suite.unexplained)}, no single edit was shown to be the cause."
            if suite.unexplained
            else ""
        )
    got_worse = any(finding.kind in ("check", "group", "suite") for finding in suite.findings)
    got_worse = got_worse or any(case.needs_cause for case in suite.cases)
    before, after = suite.baseline, suite.candidate
    if not got_worse or not before or before.id == after.id:
        return ""
    if suite.prompt_diff:
        searched = ", but no single edit was shown to be the cause" if suite.unexplained else ""
        return f"One of the changes below{searched}."
    if before.model != after.model:
        return f"The model changed from {before.model} to {after.model}."
    if before.params != after.params:
        return "The model's parameters changed."
    return "A change to the application's code or files."


def diff_title(suite: SuiteResult) -> str:
    # The diff also covers tools and included files, so it is not named after the prompt's file.
    return "Changes to the prompt" if suite.candidate.prompt else "Changes to what the application sends"
