"""What the gate makes of the traces of an application's runs: a diff, findings and notes. Pure."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from prompttest.core.application_trace import ApplicationTrace
from prompttest.core.text import plural, some
from prompttest.gate.case_runs import CaseRuns, VersionRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding, by_severity, verdict_of
from prompttest.gate.result import SuiteResult
from prompttest.suite.types import Case, Suite

# A shorter value may be there by chance.
MIN_VALUE_CHARACTERS = 4
# An edit is shown if it has this share of the cases that the most common one has. The rest is retrieval.
MIN_SHARE_OF_CASES = 0.25
MAX_COMPARED_CASES = 200
MAX_DIFF_LINES = 200
CONTEXT_LINES = 2
# Such as a module with the version number, which code commonly does without.
_GENERATED_CODE = (".py", ".pyc")


def with_application(result: SuiteResult, comparison: Comparison, cases: Sequence[CaseRuns]) -> SuiteResult:
    """Adds what was seen of the application. Any other suite's result stays as it is."""
    candidate = [trace for each in cases for trace in _traces(each.candidate)]
    if not candidate:
        return result
    baseline = [trace for each in cases for trace in _traces(each.baseline)]
    findings = list(result.findings)
    if not comparison.record:
        # An application may use several models, so only those under one name are compared.
        findings = [finding for finding in findings if finding.kind != "served_model"]
        findings += _served_model_changes([*baseline, *candidate])
    diff, cases_left_out = _sent_diff(cases, comparison.suite)
    notes = list(_notes(baseline, candidate, comparison.suite))
    if cases_left_out:
        notes.append(f"The diff leaves out lines that few cases have, in {plural(cases_left_out, 'case')}.")
    return replace(
        result,
        verdict=verdict_of(findings),
        findings=by_severity(findings),
        # What was sent already holds an edit of the suite's own prompt.
        prompt_diff=diff or result.prompt_diff,
        notes=[*result.notes, *notes],
    )


def _traces(runs: VersionRuns | None) -> list[ApplicationTrace]:
    return [run.application for run in runs.all if run.application] if runs else []


def _served_model_changes(traces: Sequence[ApplicationTrace]) -> list[Finding]:
    served = defaultdict(set)
    for trace in traces:
        for asked_for, name in trace.served_models:
            served[asked_for].add(name)
    return [
        Finding("served_model", f"The served model changed in mid-run: {some(sorted(names))}")
        for _, names in sorted(served.items())
        if len(names) > 1
    ]


def _notes(
    baseline: Sequence[ApplicationTrace], candidate: Sequence[ApplicationTrace], suite: Suite
) -> Iterator[str]:
    versions = {"baseline": baseline, "candidate": candidate}
    silent = [
        name for name, traces in versions.items() if traces and not any(t.recorded_calls for t in traces)
    ]
    if silent and suite.configuration.application and suite.configuration.application.record:
        yield (
            f"The recorder saw no call to a model from the {' or the '.join(silent)}, "
            "so the prompt, tool calls and tokens are unknown. To have them, set a variable such as "
            "OPENAI_BASE_URL, and let the application take its address from there."
        )


def _sent_diff(cases: Sequence[CaseRuns], suite: Suite) -> tuple[str, int]:
    """Gives the edits that the cases have in common, and the number of cases that have others too."""
    held_out = [turn["content"] for case in suite.cases if case.held_out for turn in case.turns]
    diffs = []
    for each in [each for each in cases if not each.case.held_out][:MAX_COMPARED_CASES]:
        old, new = (_prompts_of(runs, each.case, held_out) for runs in (each.baseline, each.candidate))
        if old and new:
            before, after = "\n".join(old).split("\n"), "\n".join(_in_order_of(old, new)).split("\n")
            diffs.append(list(difflib.unified_diff(before, after, lineterm="", n=CONTEXT_LINES))[2:])
    counts = Counter(line for diff in diffs for line in set(diff))
    most = max((count for line, count in counts.items() if _is_edit(line)), default=0)
    needed = max(min(most, 2), most * MIN_SHARE_OF_CASES)

    lines: list[str] = []
    shown: set[str] = set()
    for hunk in (hunk for diff in diffs for hunk in _hunks(diff)):
        common = [line for line in hunk[1:] if counts[line] >= needed]
        edits = set(filter(_is_edit, common))
        if edits - shown and len(lines) < MAX_DIFF_LINES:
            lines += [hunk[0], *common]
            shown |= edits
    return "\n".join(lines), sum(bool(set(filter(_is_edit, diff)) - shown) for diff in diffs)


def _is_edit(line: str) -> bool:
    return line.startswith(("+", "-"))


def _hunks(diff: list[str]) -> list[list[str]]:
    hunks: list[list[str]] = []
    for line in diff:
        if line.startswith("@@"):
            hunks.append([])
        hunks[-1].append(line)
    return hunks


def _in_order_of(old: list[str], new: list[str]) -> list[str]:
    """Puts each new prompt in the place of the old one most like it. Parallel calls come in any order."""
    old_lines = [set(prompt.split("\n")) for prompt in old]

    def place(prompt: str) -> int:
        lines = set(prompt.split("\n"))
        # An old prompt that is still sent has its match already.
        free = [index for index, each in enumerate(old) if each == prompt or each not in new]
        return min(free, key=lambda index: len(lines ^ old_lines[index]), default=len(old))

    return sorted(new, key=place)


def _prompts_of(runs: VersionRuns | None, case: Case, held_out: Sequence[str]) -> list[str]:
    """Gives what the case's first run sent, with a placeholder for each of the case's own values."""
    prompts = list(next((trace.prompts for trace in _traces(runs) if trace.prompts), ()))
    # An application may take its examples from the same data as the cases.
    placeholders = dict.fromkeys(held_out, "[held out]")
    for name, value in case.variables.items():
        if isinstance(value, str) and name != "expected":
            placeholders[value] = f"{{{name}}}"
    for value in sorted(placeholders, key=len, reverse=True):
        if len(value) >= MIN_VALUE_CHARACTERS:
            prompts = [prompt.replace(value, placeholders[value]) for prompt in prompts]
    return prompts
