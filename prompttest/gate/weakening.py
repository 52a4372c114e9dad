"""What a change does to the test itself. Anything that makes passing easier needs acceptance."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from prompttest.checks.judge import judge_id
from prompttest.core.ids import short_id
from prompttest.core.messages import without_media
from prompttest.core.nodes import show
from prompttest.core.text import clip
from prompttest.gate.findings import Finding
from prompttest.prompts.prompt import FileText
from prompttest.prompts.templates.substitution import ABSENT, look_up
from prompttest.prompts.templates.template import ValuePath
from prompttest.stats.rule import Rule
from prompttest.suite.agent_mistakes import offered_tools
from prompttest.suite.types import Case, Configuration, Suite


def weakenings(before: Suite, after: Suite) -> list[Finding]:
    successors = successors_of(before, after)
    affected = defaultdict(list)
    placed_before, placed_now = before.configuration.prompt.variables, after.configuration.prompt.variables
    new_tools = tools_added(before, after)
    for old in before.cases:
        new = successors.get(old.id)
        in_use = placed_before & placed_now
        if new and _code_sees_variables(after, new):
            # A variable may still come or go with the prompt that places it.
            in_use = frozenset({*old.variables, *new.variables} - (placed_before ^ placed_now) - {"expected"})
        for change in case_weakenings(old, new, in_use, new_tools):
            affected[change].append(old.id)
    messages = [f"{change}: {', '.join(ids)}" for change, ids in affected.items()]
    messages += [f"Pass rule loosened: {change}" for change in _rule_weakenings(before.rule, after.rule)]
    if before.uses_judge and before.judge and after.judge and judge_id(before.judge) != judge_id(after.judge):
        same_model = str(before.judge) == str(after.judge)
        change = "its parameters differ" if same_model else f"from {before.judge} to {after.judge}"
        messages.append(f"Judge changed: {change}")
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


def successors_of(before: Suite, after: Suite) -> dict[str, Case]:
    """What each case has become, by its id at the base commit. A removed case is left out."""
    by_id = {case.id: case for case in after.cases}
    found = {old.id: by_id[old.id] for old in before.cases if old.id in by_id}
    derived = [old for old in before.cases if old.origin.has_derived_id]
    if not derived and len(found) == len(before.cases):
        return found
    # A case that has a new id is still there.
    with_new_id = [case for case in after.cases if case.id not in found]
    for key in (attrgetter("content_id"), _input_of):
        by_key = {key(case): case for case in with_new_id}
        for old in before.cases:
            if old.id not in found and key(old) in by_key:
                found[old.id] = by_key[key(old)]
    # A derived id changes when the prompt starts to read another column, but the case is still there.
    by_content = {case.content_id: case for case in after.cases}
    by_input = {_input_of(case): case for case in after.cases}
    for old in derived:
        if new := by_content.get(old.content_id) or found.get(old.id) or by_input.get(_input_of(old)):
            found[old.id] = new
    return found


def _input_of(case: Case) -> str:
    return short_id(case.turns, sorted((name, show(value)) for name, value in case.variables.items()))


def _code_sees_variables(suite: Suite, case: Case) -> bool:
    return suite.configuration.application is not None or any(
        check.evaluator.reads_any_variable and not check.evaluator.criteria for check in case.checks
    )


def tools_added(before: Suite, after: Suite) -> frozenset[str]:
    return offered_tools(after.configuration) - offered_tools(before.configuration)


def case_weakenings(
    old: Case, new: Case | None, in_use: frozenset[str] = frozenset(), new_tools: frozenset[str] = frozenset()
) -> Iterator[str]:
    """Names each edit of a case that may make it easier to pass.

    `in_use` are the variables that both versions read, so that adding or removing one changes the test.
    `new_tools` are those that only the candidate has. They may bring their results with them.
    """
    if new is None:
        yield "Critical case removed" if old.critical else "Case removed"
        return
    hidden = old.held_out or new.held_out
    if old.critical and not new.critical:
        yield "No longer critical"
    if without_media(old.turns) != without_media(new.turns):
        yield "Input edited"
    if without_media(old.script.later_turns) != without_media(new.script.later_turns):
        yield "Conversation edited"
    if _attached(old) != _attached(new):
        yield "Attached files edited"
    yield from _tool_loop_edits(old, new, new_tools)
    for name in sorted(in_use & (old.variables.keys() ^ new.variables.keys())):
        yield f"Variable {name} {'added' if name in new.variables else 'removed'}"
    for name in old.variables:
        if name not in new.variables or (name == "input" and old.turns):
            continue
        # An edit of the file behind a suite's variable changes the prompt, and not the test.
        if isinstance(old.variables[name], FileText) and isinstance(new.variables[name], FileText):
            continue
        was, now = show(old.variables[name]), show(new.variables[name])
        if was != now:
            what = "Expected answer" if name == "expected" else f"Variable {name}"
            yield f"{what} edited" if hidden else f'{what} edited from "{clip(was, 40)}" to "{clip(now, 40)}"'
    meanings, names = {check.id for check in new.checks}, {check.name for check in new.checks}
    for check in old.checks:
        if check.id not in meanings:
            name = check.kind if hidden else check.name
            yield f"Check {name} {'edited' if check.name in names else 'removed'}"


def _attached(case: Case) -> list[tuple[int, str]]:
    """Each file's turn and content. A new name changes neither."""
    turns = enumerate((*case.turns, *case.script.later_turns))
    return [(index, media["sha256"]) for index, turn in turns for media in turn.get("media", [])]


def _tool_loop_edits(old: Case, new: Case, new_tools: frozenset[str]) -> Iterator[str]:
    was, now = old.script.rule_ids, new.script.rule_ids
    if bool(was) != bool(now):
        yield f"Tool results {'added' if now else 'removed'}"
        return
    for tool in sorted({*was, *now} - new_tools):
        if was.get(tool) != now.get(tool):
            yield f"Tool results of {tool} edited"
    if was and old.script.max_steps != new.script.max_steps:
        yield f"max_steps changed from {old.script.max_steps} to {new.script.max_steps}"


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
    if before.prompt.content_id != after.prompt.content_id and before.model.id != after.model.id:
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
