"""What `try` prints: each conversation in full, with its checks under it."""

from collections.abc import Iterator, Mapping, Sequence

from prompttest.core.messages import Message
from prompttest.core.nodes import show
from prompttest.core.text import clip, plural, some
from prompttest.gate.runs import Run
from prompttest.models.cost import Usage
from prompttest.prompts.prompt import as_written
from prompttest.report.spending import spent_text
from prompttest.report.terminal import Styled
from prompttest.suite.types import Case, Suite

# For what the user wrote and knows already. What a run says is never cut.
MAX_INPUT_CHARACTERS = 600
LABEL_WIDTH = 10


def has_failed(run: Run) -> bool:
    """An answer that is cut off, refused or empty fails even where no check applies."""
    return run.passed is False or run.defect is not None


def render_case(case: Case, runs: Sequence[Run]) -> Iterator[Styled]:
    yield case.id, "cyan"
    for name, value in case.origin.variables.items():
        yield _row("Variable", clip(f"{name}: {show(as_written(value))}", MAX_INPUT_CHARACTERS)), None
    for turn in case.turns:
        yield from _message({**turn, "content": clip(turn["content"], MAX_INPUT_CHARACTERS)})
    if "expected" in case.variables:
        yield _row("Expected", clip(show(case.variables["expected"]), MAX_INPUT_CHARACTERS)), None
    for number, run in enumerate(runs, 1):
        if len(runs) > 1:
            yield f"  Run {number} of {len(runs)}", "cyan"
        yield from _run(case, run)
    yield "", None


def _row(label: str, text: str) -> str:
    return f"  {label:<{LABEL_WIDTH}}" + text.rstrip().replace("\n", "\n  " + " " * LABEL_WIDTH)


def _message(message: Message) -> Iterator[Styled]:
    for media in message.get("media", []):
        yield _row("File", media["name"]), None
    if message["role"] == "tool":
        yield _row("Error" if message.get("is_error") else "Result", message["content"]), "magenta"
    elif message["content"]:
        yield _row(message["role"].capitalize(), message["content"]), None
    for call in message.get("tool_calls", []):
        yield _tool_call(call["name"], call["arguments"])


def _tool_call(name: str, arguments: str) -> Styled:
    return _row("Calls", f"{name} {arguments}"), "magenta"


def _run(case: Case, run: Run) -> Iterator[Styled]:
    for message in run.messages:
        yield from _message(message)
    earlier_calls = sum(len(message.get("tool_calls", [])) for message in run.messages)
    last_calls = run.tool_calls[earlier_calls:]
    if run.text or (run.passed is not None and not last_calls):
        yield _row("Answer", run.text or "[no text]"), None
    for call in last_calls:
        yield _tool_call(call.name, call.arguments)
    if run.passed is None:
        yield _row("? Missing", run.error or ""), "yellow"
        return
    if run.defect:
        yield _row("✗ Failed", run.defect), "red"
    else:
        yield from _checks(case, run)
    yield _row("", _measures(run)), "bright_black"


def _checks(case: Case, run: Run) -> Iterator[Styled]:
    for check in case.checks:
        if check.name not in run.failures:
            reasons = [
                run.judgements[each].reason for each in check.evaluator.criteria if each in run.judgements
            ]
            yield _row("✓ Passed", "\n".join([check.name, *reasons])), "green"
    for name, reason in run.failures.items():
        yield _row("✗ Failed", f"{name}\n{reason}"), "red"
    for name, value in run.scores.items():
        yield _row("Score", f"{name}: {value:.3g}\n{run.score_reasons.get(name, '')}"), "cyan"


def _measures(run: Run) -> str:
    parts = [f"{run.seconds:.1f} s"]
    if run.input_tokens is not None and run.output_tokens is not None:
        parts.append(f"{run.input_tokens:,} tokens in, {run.output_tokens:,} out")
    if run.cached:
        parts.append("from the cache")
    return " · ".join(parts)


def render_summary(suite: Suite, by_case: Mapping[str, Sequence[Run]], usage: Usage) -> Iterator[Styled]:
    """Ends with what failed, where a terminal leaves the eye."""
    runs = [run for each in by_case.values() for run in each]
    yield f"{suite.configuration.model}: {spent_text(usage)}", None
    if any(run.cached for run in runs):
        yield "For new answers, add --no-cache.", None
    failing = [case.id for case in suite.cases if any(map(has_failed, by_case[case.id]))]
    missing = [case.id for case in suite.cases if any(run.passed is None for run in by_case[case.id])]
    if not failing and not missing and not any(case.checks for case in suite.cases):
        yield "No check applies to this input.", "yellow"
        return
    passed = sum(run.passed is True and not has_failed(run) for run in runs)
    count = f"{passed:,} of {plural(len(runs), 'run')} passed."
    yield count, "green" if passed == len(runs) else None
    if missing:
        yield f"Missing: {some(missing)}", "yellow"
    if failing:
        yield f"Failed: {some(failing)}", "red"
