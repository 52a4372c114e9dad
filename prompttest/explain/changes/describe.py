"""Words a change, with an example."""

from prompttest.core.text import clip, well_formed
from prompttest.explain.changes.amounts import Amount
from prompttest.explain.changes.cases import Answer
from prompttest.explain.changes.trait import Shift, Topic, Trait
from prompttest.gate.result import Change, Example

MAX_EXAMPLE_CHARACTERS = 240
_ABOUT_TOOLS = (Topic.TOOL, Topic.ARGUMENT, Topic.TOOL_CALLS)


def describe(trait: Trait, companions: list[str], shift: Shift) -> Change:
    check, example = trait.check(shift), _example(trait, shift)
    if isinstance(trait, Amount):
        before, after = round(shift.baseline / shift.total, 2), round(shift.candidate / shift.total, 2)
        unit = trait.unit if _mean(before) == "1" else f"{trait.unit}s"
        figures = f"{_mean(before)} {unit} on average before, {_mean(after)} now"
        return Change(f"Answers {trait.predicate(shift)}: {figures}", before, after, check, example)
    sentence = f"{_opening(shift)} {trait.predicate(shift)}"
    if companions:
        sentence += f" (along with {' and '.join(companions)})"
    return Change(f"{sentence}: {_counts(shift)}", shift.baseline, shift.candidate, check, example)


def _opening(shift: Shift) -> str:
    if shift.candidate == 0:
        return "Answers no longer"
    if not shift.rose:
        return "Fewer answers"
    if shift.baseline:
        return "More answers"
    return "Answers now" if shift.candidate >= shift.total / 2 else "Some answers now"


def _counts(shift: Shift) -> str:
    def count(number: int) -> str:
        return f"{number:,}" if number else "none"

    return f"{count(shift.baseline)} of {shift.total:,} before, {count(shift.candidate)} now"


def _mean(mean: float) -> str:
    return f"{mean:,.0f}" if mean >= 10 else f"{round(mean, 1):g}"


def _example(trait: Trait, shift: Shift) -> Example:
    position = max(trait.position(shift.having), 0)
    having, lacking = _excerpt(trait, shift.having, position), _excerpt(trait, shift.lacking, position)
    if shift.rose:
        return Example(shift.having.case.id, lacking, having)
    return Example(shift.having.case.id, having, lacking)


def _excerpt(trait: Trait, answer: Answer, position: int) -> str:
    """Cuts out the part around the position, or as near to it as this answer reaches."""
    calls = answer.run.tool_calls
    text = answer.text
    if calls and (trait.topic in _ABOUT_TOOLS or not text.strip()):
        shown = trait.topic == Topic.ARGUMENT or len(calls) == 1
        text = ", ".join(f"{call.name}({call.arguments if shown else '…'})" for call in calls)
    if len(text) > MAX_EXAMPLE_CHARACTERS and (answer.json is not None or calls):
        # A position counts in the prose, which leaves out the names of fields and tools.
        position = max([text.find(clue) for clue in trait.clues(answer)], default=0)
    start = max(0, min(position - MAX_EXAMPLE_CHARACTERS // 3, len(text) - MAX_EXAMPLE_CHARACTERS + 1))
    if start:
        space = text.find(" ", start, start + 20)
        text = "…" + text[max(start, space + 1) :]
    return well_formed(clip(text or answer.run.defect or "", MAX_EXAMPLE_CHARACTERS))
