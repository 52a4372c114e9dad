"""What an application's versions send to their models, and how that differs."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Literal

from prompttest.apps.clock import without_now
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
# What differs, as the baseline and as the candidate have it.
Difference = tuple[Literal["request", "tool_result", "answer"], str, str]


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
    return digest(repeated, [sorted(_steady_prompts(runs, without_now)) for runs in cases])


def _steady_prompts(runs: Sequence[Run], clean: Callable[[str], str] = str) -> list[str]:
    """Gives what a case's first run sent, with a mark for each word that is another in its second run."""
    kept = [list(map(clean, trace.prompts)) for trace in traces_of(runs) if trace.prompts]
    if not kept:
        return []
    first, second = kept[0], kept[-1]
    if first == second:
        return first
    pairs = zip(first, in_order_of(first, second), strict=False)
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
    # A judge that a test calls itself is sent what was answered, so its prompts differ wherever that does.
    diff, left_out = _common_diff(templates(baseline, suite, True), templates(candidate, suite, True))
    if diff or not suite.has_team_tests:
        return diff, left_out
    return _common_diff(templates(baseline, suite), templates(candidate, suite))


def cases_needed(most: int) -> float:
    """How many cases must send a text for it to be the application's own. The most common has `most`."""
    return max(min(most, 2), most * MIN_SHARE_OF_CASES)


def _common_diff(baseline: dict[str, list[str]], candidate: dict[str, list[str]]) -> tuple[str, int]:
    diffs = []
    for old, new in zip(baseline.values(), candidate.values(), strict=True):
        if old and new:
            before, after = "\n".join(old).split("\n"), "\n".join(in_order_of(old, new)).split("\n")
            diffs.append(list(difflib.unified_diff(before, after, lineterm="", n=CONTEXT_LINES))[2:])
    counts = Counter(line for diff in diffs for line in set(diff))
    most = max((count for line, count in counts.items() if _is_edit(line)), default=0)
    needed = cases_needed(most)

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


def in_order_of(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Puts each new prompt in the place of the old one most like it. Parallel calls come in any order."""
    old_lines = [set(prompt.split("\n")) for prompt in old]

    def place(prompt: str) -> int:
        lines = set(prompt.split("\n"))
        # An old prompt that is still sent has its match already.
        free = [index for index, each in enumerate(old) if each == prompt or each not in new]
        return min(free, key=lambda index: len(lines ^ old_lines[index]), default=len(old))

    return sorted(new, key=place)


def templates(version: Version, suite: Suite, only_own: bool = False) -> dict[str, list[str]]:
    """Gives what one version sent, by case, with a placeholder for each of the case's own values."""
    cases = [(case, runs) for case, runs in version if not case.held_out][:MAX_COMPARED_CASES]
    held_out = _held_out_texts(suite)
    by_case = {}
    for case, runs in cases:
        own_prompts = next((trace.own_prompts for trace in traces_of(runs)), 0) if only_own else 0
        by_case[case.id] = [_hidden(each, held_out) for each in _steady_prompts(runs)[: own_prompts or None]]
    # A line that every case sends is the application's own, even if it has a case's value as a word.
    lines_by_case = [set("\n".join(prompts).split("\n")) for prompts in by_case.values() if prompts]
    own_lines = set.intersection(*lines_by_case) if len(lines_by_case) > 1 else set()

    for case, _ in cases:
        for placeholder, value in sorted(_values(case).items(), key=lambda pair: -len(pair[1])):
            if len(value) >= MIN_VALUE_CHARACTERS:
                by_case[case.id] = [
                    _replaced(each, value, placeholder, own_lines) for each in by_case[case.id]
                ]
    return by_case


def with_values(template: str, case: Case) -> str:
    values = _values(case)
    return re.sub(r"\{[^{}]+\}", lambda found: values.get(found[0], found[0]), template)


def _values(case: Case) -> dict[str, str]:
    """By placeholder."""
    texts = {name: value for name, value in case.variables.items() if isinstance(value, str)}
    return {f"{{{name}}}": value for name, value in texts.items() if name != "expected"}


def _held_out_texts(suite: Suite) -> list[str]:
    """An application may take its examples from the same data as the cases. The longest come first."""
    texts = [turn["content"] for case in suite.cases if case.held_out for turn in case.turns]
    values = [
        (case.held_out, value)
        for case in suite.cases
        for value in case.variables.values()
        if isinstance(value, str)
    ]
    public = {value for held_out, value in values if not held_out}
    texts += [value for held_out, value in values if held_out and value not in public]
    return sorted((text for text in texts if len(text) >= MIN_VALUE_CHARACTERS), key=len, reverse=True)


def _hidden(text: str, held_out: Sequence[str]) -> str:
    for each in held_out:
        text = text.replace(each, "[held out]")
    return text


def _replaced(prompt: str, value: str, placeholder: str, spared_lines: set[str]) -> str:
    if "\n" in value or value not in prompt:
        return prompt.replace(value, placeholder)
    lines = prompt.split("\n")
    return "\n".join(line if line in spared_lines else line.replace(value, placeholder) for line in lines)


def differences(baseline: Sequence[Run], candidate: Sequence[Run], suite: Suite) -> Iterator[Difference]:
    """Goes through a case's first run on both versions. They share their model's answers until they part."""
    old, new = _steady_prompts(baseline), _steady_prompts(candidate)
    if not old or not new:
        # It failed before its first call, or calls its model unseen.
        return
    requests = zip_longest(old, in_order_of(old, new), fillvalue="")
    steps: list[Difference] = [("request", before, after) for before, after in requests]
    old_results, new_results = _steady_results(baseline), _steady_results(candidate)
    # A tool is called in answer to the first request, and later ones may rest on its result.
    steps[1:1] = [
        ("tool_result", f"{call}\n{result}", f"{call}\n{new_results[call]}")
        for call, result in old_results.items()
        if call in new_results
    ]
    before, after = baseline[0].application, candidate[0].application
    if before and after and before.sent == after.sent:
        steps.append(
            ("answer", baseline[0].defect or baseline[0].text, candidate[0].defect or candidate[0].text)
        )
    held_out = _held_out_texts(suite)
    for kind, old_text, new_text in steps:
        if old_text != new_text:
            yield kind, _hidden(old_text, held_out), _hidden(new_text, held_out)


def _steady_results(runs: Sequence[Run]) -> dict[str, str]:
    """Gives the result of each tool call in the first run, with marks as in `_steady_prompts`."""
    first, second = _results(runs[0]), _results(runs[:2][-1])
    return {call: _with_marks(result, second.get(call, result)) for call, result in first.items()}


def _results(run: Run) -> dict[str, str]:
    calls, results = {}, {}
    for message in run.messages:
        for call in message.get("tool_calls", ()):
            calls[call["id"]] = f"Result of {call['name']}({call['arguments']}):"
        if message.get("tool_call_id") in calls:
            results[calls[message["tool_call_id"]]] = message["content"]
    return results
