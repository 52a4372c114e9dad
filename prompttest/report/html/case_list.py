"""The page's list of cases: its rows, its filters, and each case's input and runs as data.

A case is laid out only when opened, which keeps a page quick.
"""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from prompttest.core import media
from prompttest.core.answer import ToolCall
from prompttest.core.messages import Message
from prompttest.gate.result import OTHER, CaseResult, CaseSide, SuiteResult
from prompttest.gate.runs import Run
from prompttest.report import answers, cases

_IMAGE_TYPES = (media.PNG, media.JPEG, media.GIF, media.WEBP)


def tone(case: CaseResult) -> str:
    """Returns the class that colours a case's badge. Only what makes the gate red is red."""
    if case.is_red:
        return "failed"
    if case.outcome == "regressed" or (case.outcome == "new" and case.candidate.tally.failed):
        return "flaky"
    return case.outcome


def label_pairs(case: CaseResult, suite: SuiteResult) -> list[str]:
    """Gives the cells of the candidate's confusion matrix in which this case's answers are counted."""
    if not suite.candidate.labels:
        return []
    classes = {each.name for each in suite.candidate.labels.classes}
    pairs = {
        answers.label_pair(run.expected_label, run.label if run.label and run.label in classes else OTHER)
        for run in case.candidate.answers
        if run.expected_label and run.expected_label in classes
    }
    return sorted(pairs)


def menus(suites: list[SuiteResult]) -> list[tuple[str, str, list[tuple[str, int]]]]:
    """Gives each filter's label, its name in the URL, and its choices with their numbers of cases."""
    listed = [(case, suite) for suite in suites for case in suite.cases]
    outcomes = Counter(map(cases.outcome_word, cases.worst_first([case for case, _ in listed])))
    groups = Counter(case.group or "" for case, _ in listed)
    labels = Counter(pair for case, suite in listed for pair in label_pairs(case, suite))
    return [
        ("Suite", "in", list(Counter(suite.name for _, suite in listed).items())),
        ("Outcome", "outcome", list(outcomes.items())),
        ("Group", "group", sorted(groups.items())),
        ("Expected → answered", "label", sorted(labels.items())),
    ]


def details(case: CaseResult, suite: SuiteResult) -> dict[str, Any] | None:
    """Returns all that an opened case shows, or None for a case that is held out."""
    if case.withheld:
        return None
    facts = {"Input": answers.input_text(case)}
    if case.turns:
        facts["Variables"] = answers.variables_text(case)
    failing = answers.failing_example(case)
    defect = None
    if failing and cases.is_defect(case):
        defect = answers.defect_report(case, suite, failing)
    return {
        "facts": [(name, text) for name, text in facts.items() if text],
        "checks": case.checks,
        "place": case.place,
        "files": _files(case.turns),
        "sides": _sides(case),
        "defect": defect,
    }


def pictures(suites: list[SuiteResult]) -> list[tuple[str, str]]:
    """Returns the hash and the data URL of each image that a case shows, once however many use it."""
    files: dict[str, str] = {}
    for suite in suites:
        used = {sha256 for _, sha256 in _files(_shown_messages(suite))}
        files |= {sha256: encoded for sha256, encoded in suite.media.items() if sha256 in used}
    urls = [(sha256, _image_url(encoded)) for sha256, encoded in files.items()]
    return [(sha256, url) for sha256, url in urls if url]


def _image_url(encoded: str) -> str | None:
    """Returns None for any file but an image. The content decides, not the type that a result claims."""
    try:
        content = base64.b64decode(encoded, validate=True)
    except ValueError:
        return None
    store = media.MediaStore()
    file = store.add(content, name="")
    return store.as_data_url(file) if file["mime_type"] in _IMAGE_TYPES else None


def _shown_messages(suite: SuiteResult) -> Iterator[Message]:
    for case in suite.cases:
        yield from case.turns
        sides = [case.baseline, case.candidate]
        if case.follow_up:
            sides += [case.follow_up.baseline, case.follow_up.candidate]
        for side in filter(None, sides):
            for run in side.answers:
                yield from run.messages


def _files(messages: Iterable[Message]) -> list[tuple[str, str]]:
    return [(file["name"], file["sha256"]) for message in messages for file in message.get("media", [])]


def _sides(case: CaseResult) -> list[dict[str, Any]]:
    """Returns each version that has runs. The pair that is shown first shows what the outcome says."""
    before = answers.example(case.baseline, passed=case.outcome != "fixed")
    after = answers.example(case.candidate, passed=True)
    if case.outcome != "fixed":
        after = answers.failing_example(case) or after
    if case.outcome == "still_failing":
        before = answers.example(case.baseline, passed=False)
    follow_up = case.follow_up
    sides = []
    if case.baseline and case.baseline.answers:
        sides.append(_side("Before", case, case.baseline, follow_up.baseline if follow_up else None, before))
    if case.candidate.answers:
        sides.append(_side("Now", case, case.candidate, follow_up.candidate if follow_up else None, after))
    return sides


def _side(
    name: str, case: CaseResult, first: CaseSide, fresh: CaseSide | None, shown: Run | None
) -> dict[str, Any]:
    runs = first.answers + (fresh.answers if fresh else [])
    # Repeats are often alike, so each different run is in the page once, and `order` points to it.
    different: list[dict[str, Any]] = []
    order = []
    for run in runs:
        data = _run(case, run)
        if data not in different:
            different.append(data)
        order.append(different.index(data))
    return {
        "name": name,
        "runs": different,
        "order": order,
        "firstRuns": len(first.answers),
        "shown": next((index for index, run in enumerate(runs) if run is shown), 0),
    }


def _run(case: CaseResult, run: Run) -> dict[str, Any]:
    state = {True: "passed", False: "failed", None: "missing"}[run.passed]
    return {
        "state": state,
        "text": run.text,
        "error": run.error,
        # A record keeps only which checks failed. An answer that really was empty has a defect.
        "isRecorded": not (run.text or run.tool_calls or run.defect or run.error),
        "steps": _steps(run),
        "calls": answers.shown_calls(run),
        "failures": answers.failed_checks(case, run),
        "judgements": [
            (criterion, each.reason)
            for criterion, each in run.judgements.items()
            if each.passed and each.score is None
        ],
        "scores": [
            (f"{name}: {value:.3g}", run.score_reasons.get(name, "")) for name, value in run.scores.items()
        ],
    }


def _steps(run: Run) -> list[dict[str, Any]]:
    """Returns what came before the last reply, in order."""
    steps = []
    tools: dict[str, str] = {}
    calls_seen = 0
    for message in run.messages:
        if message["role"] == "tool":
            tool = tools.get(message.get("tool_call_id", ""), "a tool")
            if message.get("is_error"):
                steps.append(_step("error", f"Error from {tool}", message["content"], message))
            else:
                steps.append(_step("result", f"Result of {tool}", message["content"], message))
        elif message["content"] or message.get("media"):
            kind = "reply" if message["role"] == "assistant" else "user"
            steps.append(_step(kind, message["role"].capitalize(), message["content"], message))
        for call in message.get("tool_calls", []):
            tools[call["id"]] = call["name"]
            calls_seen += 1
            steps.append(
                _step("call", "Tool call", answers.call_text(ToolCall(call["name"], call["arguments"])))
            )
    if run.context:
        steps.append(_step("context", "Context", run.context))
    # The last reply's own calls were never answered, so no message holds them.
    return steps + [
        _step("call", "Tool call", answers.call_text(call)) for call in run.tool_calls[calls_seen:]
    ]


def _step(kind: str, label: str, text: str, message: Message | None = None) -> dict[str, Any]:
    return {"kind": kind, "label": label, "text": text, "files": _files([message] if message else [])}
