"""What a change does to the test itself. Anything that makes passing easier needs acceptance."""

from collections import defaultdict
from collections.abc import Iterator

from prompttest.checks.judge import judge_id
from prompttest.gate.result import Finding
from prompttest.nodes import clip, show
from prompttest.stats.rule import Rule
from prompttest.suite.types import Case, Configuration, Suite


def weakenings(before: Suite, after: Suite) -> list[Finding]:
    cases = {case.id: case for case in after.cases}
    affected = defaultdict(list)
    read_by_both = before.configuration.prompt.variables & after.configuration.prompt.variables
    for old in before.cases:
        for change in case_weakenings(old, cases.get(old.id), read_by_both):
            affected[change].append(old.id)
    messages = [f"{change}: {', '.join(ids)}" for change, ids in affected.items()]
    messages += [f"Pass rule loosened: {change}" for change in _rule_weakenings(before.rule, after.rule)]
    if before.uses_judge and before.judge and after.judge and judge_id(before.judge) != judge_id(after.judge):
        same_model = str(before.judge) == str(after.judge)
        change = "its parameters differ" if same_model else f"from {before.judge} to {after.judge}"
        messages.append(f"Judge changed: {change}")
    if before.version and not after.version:
        messages.append("The version was removed, so changes no longer need a new one")
    return [Finding("weakened", message) for message in messages]


def case_weakenings(old: Case, new: Case | None, read_by_both: frozenset[str] = frozenset()) -> Iterator[str]:
    """`read_by_both` are the variables that both versions of the prompt read."""
    if new is None:
        yield "Critical case removed" if old.critical else "Case removed"
        return
    hidden = old.held_out or new.held_out
    if old.critical and not new.critical:
        yield "No longer critical"
    if old.turns != new.turns:
        yield "Input edited"
    # A variable may come or go with the prompt that needs it. Anything else changes the test.
    for name in sorted(read_by_both & (old.variables.keys() ^ new.variables.keys())):
        yield f"Variable {name} {'added' if name in new.variables else 'removed'}"
    for name, value in old.variables.items():
        if (
            name in new.variables
            and show(value) != show(new.variables[name])
            and not (name == "input" and old.turns)
        ):
            values = (
                ""
                if hidden
                else f' from "{clip(show(value), 40)}" to "{clip(show(new.variables[name]), 40)}"'
            )
            yield f"{'Expected answer' if name == 'expected' else f'Variable {name}'} edited{values}"
    meanings, names = {check.id for check in new.checks}, {check.name for check in new.checks}
    for check in old.checks:
        if check.id not in meanings:
            name = check.name.partition(":")[0] if hidden else check.name
            yield f"Check {name} {'edited' if check.name in names else 'removed'}"


def _rule_weakenings(old: Rule, new: Rule) -> Iterator[str]:
    if new.runs < old.runs or new.required * old.runs < old.required * new.runs:
        yield f"from {old.required} of {old.runs} runs to {new.required} of {new.runs}"
    # Fewer follow-ups prove less, and turning them on lets a failed case be cleared.
    if 0 < new.follow_up < old.follow_up or old.follow_up == 0 < new.follow_up:
        yield f"follow_up from {old.follow_up} to {new.follow_up}"
    if new.alpha < old.alpha:
        yield f"alpha from {old.alpha:g} to {new.alpha:g}"
    if new.decide_by not in (old.decide_by, "both"):
        yield f"decide_by from {old.decide_by} to {new.decide_by}"


def confounds(before: Configuration, after: Configuration) -> list[Finding]:
    findings = []
    if before.prompt.content_id != after.prompt.content_id and before.model.settings != after.model.settings:
        other = f"the model ({before.model} to {after.model})"
        if str(before.model) == str(after.model):
            old, new = before.model.params, after.model.params
            names = ", ".join(name for name in old | new if old.get(name) != new.get(name)) or "api"
            other = f"the model's parameters ({names})"
        findings.append(
            Finding("confounded", f"The prompt changed together with {other}, so either may be the cause")
        )
    if _own_model_went_untested(before, after):
        message = f"The model settings in {after.prompt.path} changed, but the suite's own model ran instead"
        findings.append(Finding("untested", message))
    return findings


def _own_model_went_untested(before: Configuration, after: Configuration) -> bool:
    """The application reads the model from the prompt's file, which the suite's `model` overrides."""
    old, new = before.prompt.model, after.prompt.model
    if not old or not new:
        return False
    renamed = str(old) != str(new) and str(before.model) == str(after.model) != str(new)
    return renamed or (old.params != new.params and before.model.params == after.model.params != new.params)
