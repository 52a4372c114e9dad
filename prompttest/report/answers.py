"""Which answers to show, and how."""

import json
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple

from prompttest.core import placeholders
from prompttest.core.answer import ToolCall
from prompttest.core.errors import InputError
from prompttest.core.messages import Message, json_object
from prompttest.core.nodes import show
from prompttest.core.text import clip
from prompttest.core.transcript import calls_in
from prompttest.gate.result import CaseResult, CaseSide, SuiteResult
from prompttest.gate.runs import Run
from prompttest.report.measures import model_text, version_name

_FIRST_LETTERS = re.compile(r"(?<!\S)[\W\d_]{0,8}([^\W\d_])")


def direction(text: str) -> Literal["ltr", "rtl"]:
    """That of most words. Browsers go by the first letter, which may belong to a brand name."""
    kinds = Counter(map(unicodedata.bidirectional, _FIRST_LETTERS.findall(text[:500])))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def answer_text(run: Run) -> str:
    """The run's tool calls and its replies, in the order in which they came."""
    calls = [f"[calls {call.name} with {call.arguments}]" for call in run.tool_calls]
    if all(message["role"] != "user" for message in run.messages):
        return "\n".join(filter(None, [*calls, run.text])) or "[no text]"
    turns = [_turn_text(turn, with_role=True) for turn in run.messages if turn["role"] != "tool"]
    last_calls = calls[len(calls_in(run.messages)) :]
    return "\n".join([*turns, " ".join(filter(None, ["assistant:", run.text, *last_calls]))])


def replies_text(run: Run) -> str:
    """The reply. In a conversation, every reply, with the user's later turns between them."""
    if all(message["role"] != "user" for message in run.messages):
        return run.text
    turns = [message for message in run.messages if message["role"] != "tool" and message["content"]]
    return "\n".join([*(f"{turn['role']}: {turn['content']}" for turn in turns), f"assistant: {run.text}"])


def example(side: CaseSide | None, passed: bool) -> Run | None:
    """A run that passed or failed, as asked, or else any that was scored."""
    scored = [run for run in side.answers if run.passed is not None] if side else []
    return next((run for run in scored if run.passed == passed), next(iter(scored), None))


def failing_example(case: CaseResult) -> Run | None:
    sides = [case.candidate, *([case.follow_up.candidate] if case.follow_up else [])]
    failed = [run for side in sides for run in side.answers if run.passed is False]
    if case.lost_check:
        failed = [run for run in failed if case.lost_check.name in run.failures]
    return next(iter(failed), None)


def example_before(case: CaseResult) -> Run | None:
    """The baseline's run to show beside a failing one. None for a record, which keeps no answers."""
    run = example(case.baseline, passed=True)
    return run if run and (run.text or run.tool_calls or run.defect) else None


def failed_checks(case: CaseResult, run: Run) -> list[tuple[str, str]]:
    """Each failed check's name, with the case's values filled in, and the reason. A lost check is first."""
    lost = case.lost_check.name if case.lost_check else None
    found = []
    for name in sorted(run.failures, key=lambda name: name != lost):
        shown = name
        with suppress(InputError):
            shown = clip(placeholders.fill(name, case.variables), 120)
        found.append((shown, run.failures[name]))
    return found


def input_text(case: CaseResult) -> str:
    turns = [_turn_text(turn, with_role=len(case.turns) > 1) for turn in case.turns]
    return "\n".join(turns) or variables_text(case) or "[the prompt alone]"


def _turn_text(turn: Message, with_role: bool) -> str:
    files = [f"[attaches {file['name']}]" for file in turn.get("media", [])]
    calls = [f"[calls {call['name']} with {call['arguments']}]" for call in turn.get("tool_calls", [])]
    text = " ".join(filter(None, [turn["content"], *files, *calls]))
    return f"{turn['role']}: {text}" if with_role else text


def variables_text(case: CaseResult) -> str:
    shown = {name: value for name, value in case.variables.items() if name != "input" or not case.turns}
    return "\n".join(f"{name}: {show(value)}" for name, value in shown.items())


class ShownCall(NamedTuple):
    text: str
    # Equal for equal calls in the same turn, whatever the order and spacing of their arguments.
    key: str


def shown_calls(run: Run) -> list[ShownCall]:
    """Lists the run's tool calls. In a conversation, each names its turn: too early is a difference too."""
    turn, turns = 1, []
    for message in run.messages:
        turn += message["role"] == "user"
        turns += [turn] * len(message.get("tool_calls", []))
    shown = []
    # No message holds the calls of the last reply.
    for call, own_turn in zip(run.tool_calls, chain(turns, repeat(turn)), strict=False):
        key = json.dumps([own_turn, call.name, json_object(call.arguments) or call.arguments], sort_keys=True)
        text = f"turn {own_turn}: {call_text(call)}" if turn > 1 else call_text(call)
        shown.append(ShownCall(text, key))
    return shown


def call_text(call: ToolCall) -> str:
    arguments = json_object(call.arguments)
    if arguments is None:
        return f"{call.name}({call.arguments})"
    listed = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return f"{call.name}({listed})"


def defect_report(case: CaseResult, suite: SuiteResult, run: Run) -> str:
    """Ready to paste into a ticket."""
    before, after = case.baseline_total, case.candidate_total
    lines = [
        f"Case: {case.id} in {suite.name}" + (f", at {case.place}" if case.place else ""),
        f"Prompt: {suite.candidate.prompt or 'in the code'}, version {version_name(suite.candidate)}",
        f"Model: {model_text(suite.candidate)}",
        f"Fails: {after.failed} of {after.runs} runs",
    ]
    if case.baseline:
        lines.append(f"Failed before: {before.failed} of {before.runs} runs")
    for name, reason in failed_checks(case, run):
        lines += [f"Check: {name}", f"Reason: {reason}"]
    if case.turns and variables_text(case):
        lines += ["Variables:", variables_text(case)]
    return "\n".join([*lines, "Input:", input_text(case), "Output:", answer_text(run)])


def check_to_paste(check: dict[str, Any] | str) -> str:
    """One item for a list of checks, such as `every_case`."""
    import yaml

    text = yaml.safe_dump([check], default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**9)
    return f"- {text.strip()[1:-1]}"


def label_pair(expected: str, given: str) -> str:
    """Names a cell of the confusion matrix."""
    return f"{expected} → {given}"
