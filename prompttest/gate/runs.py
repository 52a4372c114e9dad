"""One run of one case, with its checks applied."""

from dataclasses import dataclass, field, replace

from prompttest.checks.check import Judgement
from prompttest.core.answer import ToolCall
from prompttest.core.messages import Message
from prompttest.core.secrets import Secrets
from prompttest.core.transcript import ApplicationTrace
from prompttest.stats.rule import Tally

# The one check of a case that is a team's own test.
TEST_CHECK = "the test"


@dataclass(frozen=True, slots=True)
class Run:
    """One answer with its checks. With an `error` there is nothing to score, and `passed` is None."""

    passed: bool | None
    text: str = ""
    # The reason, by the name of each check that failed.
    failures: dict[str, str] = field(default_factory=dict)
    # By criterion.
    judgements: dict[str, Judgement] = field(default_factory=dict)
    tool_calls: tuple[ToolCall, ...] = ()
    seconds: float = 0.0
    served_model: str | None = None
    # Why no check could look at the answer: it was cut off, filtered, refused or empty,
    # or the tool loop ended before it.
    defect: str | None = None
    error: str | None = None
    # Asking again can never help.
    permanent: bool = False
    # The answer arrived, and the error is that of a check's own code.
    check_crashed: bool = False
    # The defect is that the answer was empty. Unlike the other defects, that may be an outage.
    empty: bool = False
    # Of the target's calls, not the judge's. None where unknown. A cached answer counts as it first did.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    # The answer came from the cache, so `seconds` was measured in an earlier run.
    cached: bool = False
    # What came before the answer in this run: tool calls, their results and earlier turns.
    messages: tuple[Message, ...] = ()
    # Where a check compares a label with `expected`: the one that was given, and the right one.
    label: str | None = None
    expected_label: str | None = None
    # What an application says that it answered from.
    context: str | None = None
    application: ApplicationTrace | None = None
    # By the name of each score, and of each check in code that returned a number. Some have a reason.
    scores: dict[str, float] = field(default_factory=dict)
    score_reasons: dict[str, str] = field(default_factory=dict)


def without_keys(run: Run, secrets: Secrets) -> Run:
    """The run as it may be shown. The checks have seen the answer as it was."""
    texts = [run.text, run.served_model, run.defect, run.error, run.context, *run.failures.values()]
    texts += run.score_reasons.values()
    texts += [judgement.reason for judgement in run.judgements.values()]
    texts += [f"{call.name} {call.arguments}" for call in run.tool_calls]
    texts += [message["content"] for message in run.messages]
    # One search of everything is enough for nearly every run.
    everything = "\n".join(filter(None, texts))
    if secrets.hide(everything) == everything:
        return run
    hide = secrets.hide
    return replace(
        run,
        text=hide(run.text),
        failures={name: hide(why) for name, why in run.failures.items()},
        judgements={name: replace(each, reason=hide(each.reason)) for name, each in run.judgements.items()},
        score_reasons={name: hide(why) for name, why in run.score_reasons.items()},
        tool_calls=calls_without_keys(run.tool_calls, secrets),
        messages=tuple(message_without_keys(message, secrets) for message in run.messages),
        context=run.context and hide(run.context),
        label=run.label and hide(run.label),
        served_model=run.served_model and hide(run.served_model),
        defect=run.defect and hide(run.defect),
        error=run.error and hide(run.error),
    )


def message_without_keys(message: Message, secrets: Secrets) -> Message:
    hide = secrets.hide
    hidden = message.copy()
    hidden["content"] = hide(message["content"])
    if "tool_calls" in message:
        hidden["tool_calls"] = [
            {**call, "name": hide(call["name"]), "arguments": hide(call["arguments"])}
            for call in message["tool_calls"]
        ]
    return hidden


def calls_without_keys(calls: tuple[ToolCall, ...], secrets: Secrets) -> tuple[ToolCall, ...]:
    hide = secrets.hide
    return tuple(replace(call, name=hide(call.name), arguments=hide(call.arguments)) for call in calls)


def tally_of(runs: list[Run]) -> Tally:
    return Tally(sum(run.passed is True for run in runs), sum(run.passed is not None for run in runs))
