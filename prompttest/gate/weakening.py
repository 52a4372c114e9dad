"""The edits of a suite that need acceptance whatever the answers are.

Any other edit of a case or a check is judged by running its accepted form too: see accepted_tests.py.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from prompttest.checks.check import Check, Limit
from prompttest.checks.function import edited_files
from prompttest.checks.judge import judge_id
from prompttest.checks.logic import AllOf
from prompttest.core.errors import InputError
from prompttest.core.text import some
from prompttest.gate.edited_cases import CaseHistory, histories_of, match_checks, match_scores
from prompttest.gate.findings import Finding
from prompttest.prompts.templates.substitution import ABSENT, look_up
from prompttest.prompts.templates.template import ValuePath
from prompttest.stats.rule import Rule
from prompttest.suite.types import Configuration, Suite


def weakenings(before: Suite, after: Suite) -> list[Finding]:
    histories = histories_of(before, after)
    affected = defaultdict(list)
    for history in histories:
        for change in dict.fromkeys(_case_weakenings(history)):
            affected[change].append(history.old.id)
    messages = [f"{change}: {', '.join(ids)}" for change, ids in affected.items()]
    messages += _score_weakenings(before, after)
    messages += _new_known_failures(before, after, histories)
    messages += [f"Pass rule loosened: {change}" for change in _rule_weakenings(before.rule, after.rule)]
    if before.uses_judge and before.judge and after.judge and judge_id(before.judge) != judge_id(after.judge):
        same_model = str(before.judge) == str(after.judge)
        change = "its parameters differ" if same_model else f"from {before.judge} to {after.judge}"
        messages.append(f"Judge changed: {change}")
    if before.simulator and after.simulator and before.simulator.id != after.simulator.id:
        messages.append(f"Simulator changed: it is now {after.simulator}")
    for measure, allowed in before.budget.items():
        if measure not in after.budget:
            messages.append(f"The {measure} budget was removed")
        elif after.budget[measure] > allowed:
            messages.append(
                f"The {measure} budget was raised from {allowed:+.0%} to {after.budget[measure]:+.0%}"
            )
    if before.version and not after.version:
        messages.append("The version was removed, so changes no longer need a new one")
    return [Finding("weakened", message) for message in messages]


def _case_weakenings(history: CaseHistory) -> Iterator[str]:
    old, new = history.old, history.new
    if new is None:
        yield "Critical case removed" if old.critical else "Case removed"
        return
    if old.critical and not new.critical:
        yield "No longer critical"
    if not history.may_differ:
        return
    if old.critical and history.is_input_edited(in_substance=True):
        yield "Input of a critical case edited"
    if old.script.simulation and new.script.simulation and new.script.replies > old.script.replies:
        yield f"max_turns raised from {old.script.replies} to {new.script.replies}"
    if history.accepted_form is None:
        yield "The accepted form can no longer run, as the prompt cannot be filled in"
    for was, now in match_checks(_ungrouped(old.checks), _ungrouped(new.checks)):
        name = history.name_of(was)
        if now is None:
            yield f"Check {name} removed"
            continue
        if old.critical and history.is_check_edited(was, now, in_substance=True):
            files = edited_files(was.evaluator.own_code, now.evaluator.own_code, True)
            place = f" in {some(files)}" if files else ""
            yield f"Check {name} of a critical case edited{place}"
        # An accepted check that cannot read its limit cannot run either, which is reported.
        with suppress(InputError):
            limits = was.evaluator.limits(old.variables), now.evaluator.limits(new.variables)
            for change in _loosenings(*limits, with_values=not history.is_held_out):
                yield f"Check {name} {change}"


def _score_weakenings(before: Suite, after: Suite) -> Iterator[str]:
    for was, now in match_scores(before.scores, after.scores):
        if now is None:
            yield f"Score {was.name} removed"
            continue
        if round(now.tolerated_share - was.tolerated_share, 9) > 0:
            yield f"Score {was.name} has a looser tolerance, from {was.tolerance:g} to {now.tolerance:g}"
        # A limit that each case sets for itself is judged by running the accepted form.
        with suppress(InputError):
            limits = was.check.evaluator.limits(before.variables), now.check.evaluator.limits(after.variables)
            yield from (f"Score {was.name} {change}" for change in _loosenings(*limits, with_values=True))


def _ungrouped(checks: Sequence[Check]) -> list[Check]:
    """With the parts of each `all_of` in its place: to take one out is to remove a check."""
    found = []
    for check in checks:
        found += _ungrouped(check.evaluator.checks) if isinstance(check.evaluator, AllOf) else [check]
    return found


def _loosenings(accepted: list[Limit], edited: list[Limit], with_values: bool) -> Iterator[str]:
    unmatched = list(edited)
    for was in accepted:
        now = next((each for each in unmatched if each.name == was.name), None)
        if now is None:
            yield f"lost its {was.name}"
            continue
        unmatched.remove(now)
        is_looser = now.value > was.value if was.is_looser_when_higher else now.value < was.value
        if is_looser:
            values = f" from {was.value:g} to {now.value:g}" if with_values else ""
            yield f"has a looser {was.name}{values}"


def _new_known_failures(before: Suite, after: Suite, histories: list[CaseHistory]) -> Iterator[str]:
    was, now = before.known_failures, after.known_failures
    # A listed case may have another id now.
    listed = was.ids | {each.new.id for each in histories if each.new and each.old.id in was.ids}
    if added := sorted(now.ids - listed):
        yield f"Added to known_failures: {', '.join(added)}"
    if now.share > was.share:
        yield f"known_failures was raised from {was.share * 100:g}% to {now.share * 100:g}%"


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
    # An application is not a model: its code is under test, wherever its entry point lies.
    is_other_model = before.model.id != after.model.id and not (before.application and after.application)
    if is_other_model and before.prompt.content_id != after.prompt.content_id:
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
    name_is_untested = str(old) != str(new) and str(after.model) != str(new)
    if name_is_untested and str(before.model) == str(after.model):
        return True
    params_are_untested = old.params != new.params and after.model.params != new.params
    return params_are_untested and before.model.params == after.model.params


def dropped_values(baseline: Configuration, suite: Suite, before: Suite | None) -> list[Finding]:
    """The values that the baseline's template placed and the candidate's does not. A new name is no loss."""
    old, new = baseline.prompt, suite.configuration.prompt
    if new.reads_all_variables:
        return []
    # `{user}` still places what `{user.name}` did.
    lost = [
        path for path in old.value_paths if not any(path[: len(kept)] == kept for kept in new.value_paths)
    ]
    old_cases = {case.id: case for case in before.cases} if before else {}
    dropped = set()
    for case in suite.cases if lost else ():
        old_values = {**old.defaults, **old_cases.get(case.id, case).variables}
        values = {**new.defaults, **case.variables}
        still_placed = [look_up(_dotted(path), values) for path in new.value_paths]
        for name in map(_dotted, lost):
            value = look_up(name, old_values)
            if value is not ABSENT and value not in still_placed:
                dropped.add(name)
    return [
        Finding("dropped_value", f"{new.path} no longer places the value of {name}")
        for name in sorted(dropped)
    ]


def _dotted(path: ValuePath) -> str:
    return ".".join(map(str, path))
