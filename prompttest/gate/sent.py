"""What an application's versions send to their models, and how that differs. Pure."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from prompttest.core.serialize import digest
from prompttest.core.transcript import ApplicationTrace
from prompttest.gate.runs import Run
from prompttest.suite.types import Case, Suite

# A shorter value may be there by chance.
MIN_VALUE_CHARACTERS = 4
# An edit is shown if it has this share of the cases that the most common one has. The rest is retrieval.
MIN_SHARE_OF_CASES = 0.25
MAX_COMPARED_CASES = 200
MAX_DIFF_LINES = 200
CONTEXT_LINES = 2
VARIES = "{varies}"
# Each case, with its first runs on one version.
Version = Sequence[tuple[Case, Sequence[Run]]]


def traces_of(runs: Sequence[Run]) -> list[ApplicationTrace]:
    return [run.application for run in runs if run.application]


def behaviour_of(cases: Version) -> str:
    """Hashes what one version sent in these runs, and what it made of the answers as far as checks see."""
    failures = []
    for case, runs in cases:
        for number, run in enumerate(runs):
            # Where it only hands its model's answer on, passing or failing is the model's luck.
            is_own_doing = not (run.application and run.application.passes_answer_on)
            if is_own_doing and not run.passed:
                failures.append((case.id, number, sorted(run.failures)))
    return digest(hash_of_sent([runs for _, runs in cases]), failures)


def hash_of_sent(cases: Sequence[Sequence[Run]]) -> str:
    """Hashes what one version sent in these runs of each case, without text such as the time."""
    counts = Counter(line for runs in cases for trace in traces_of(runs) for line in trace.sent)
    # A line that only one run has differs from run to run. The prompts still have the rest of that line.
    repeated = sorted(line for line, count in counts.items() if count > 1)
    return digest(repeated, [sorted(_steady_prompts(runs)) for runs in cases])


def _steady_prompts(runs: Sequence[Run]) -> list[str]:
    """Gives what a case's first run sent, with a mark for each word that is another in its second run."""
    kept = [trace.prompts for trace in traces_of(runs) if trace.prompts]
    if not kept:
        return []
    first, second = kept[0], kept[-1]
    if first == second:
        return list(first)
    pairs = zip(first, _in_order_of(first, second), strict=False)
    steady = [_with_marks(prompt, other) for prompt, other in pairs]
    return [*steady, *first[len(steady) :]]


def _with_marks(prompt: str, other: str) -> str:
    """Where the two have other numbers of words, the runs took other paths, and the prompt stays."""
    words, other_words = re.split(r"(\s+)", prompt), re.split(r"(\s+)", other)
    if len(words) != len(other_words):
        return prompt
    return "".join(word if word == again else VARIES for word, again in zip(words, other_words, strict=True))


def sent_diff(baseline: Version, candidate: Version, suite: Suite) -> tuple[str, int]:
    """Gives the edits that the cases have in common, and the number of cases that have others too."""
    held_out = [turn["content"] for case in suite.cases if case.held_out for turn in case.turns]
    # A judge that a test calls itself is sent what was answered, so its prompts differ wherever that does.
    diff, left_out = _common_diff(_templates(baseline, held_out, True), _templates(candidate, held_out, True))
    if diff or not suite.has_team_tests:
        return diff, left_out
    return _common_diff(_templates(baseline, held_out, False), _templates(candidate, held_out, False))


def _common_diff(baseline: list[list[str]], candidate: list[list[str]]) -> tuple[str, int]:
    diffs = []
    for old, new in zip(baseline, candidate, strict=True):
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


def _in_order_of(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Puts each new prompt in the place of the old one most like it. Parallel calls come in any order."""
    old_lines = [set(prompt.split("\n")) for prompt in old]

    def place(prompt: str) -> int:
        lines = set(prompt.split("\n"))
        # An old prompt that is still sent has its match already.
        free = [index for index, each in enumerate(old) if each == prompt or each not in new]
        return min(free, key=lambda index: len(lines ^ old_lines[index]), default=len(old))

    return sorted(new, key=place)


def _templates(version: Version, held_out: Sequence[str], only_own: bool) -> list[list[str]]:
    """Gives what one version sent for each case, with a placeholder for each of the case's own values."""
    cases = [(case, runs) for case, runs in version if not case.held_out][:MAX_COMPARED_CASES]
    by_case = []
    for _, runs in cases:
        own_prompts = next((trace.own_prompts for trace in traces_of(runs)), 0) if only_own else 0
        by_case.append(_steady_prompts(runs)[: own_prompts or None])
    # A line that every case sends is the application's own, even if it has a case's value as a word.
    lines_by_case = [set("\n".join(prompts).split("\n")) for prompts in by_case if prompts]
    own_lines = set.intersection(*lines_by_case) if len(lines_by_case) > 1 else set()

    templates = []
    for (case, _), prompts in zip(cases, by_case, strict=True):
        # An application may take its examples from the same data as the cases.
        placeholders = dict.fromkeys(held_out, "[held out]")
        for name, value in case.variables.items():
            if isinstance(value, str) and name != "expected":
                placeholders[value] = f"{{{name}}}"
        for value in sorted(placeholders, key=len, reverse=True):
            if len(value) >= MIN_VALUE_CHARACTERS:
                spared = set() if placeholders[value] == "[held out]" else own_lines
                prompts = [_replaced(prompt, value, placeholders[value], spared) for prompt in prompts]
        templates.append(prompts)
    return templates


def _replaced(prompt: str, value: str, placeholder: str, spared_lines: set[str]) -> str:
    if "\n" in value or value not in prompt:
        return prompt.replace(value, placeholder)
    lines = prompt.split("\n")
    return "\n".join(line if line in spared_lines else line.replace(value, placeholder) for line in lines)
