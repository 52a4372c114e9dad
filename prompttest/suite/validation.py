"""What a candidate must meet. A baseline is spared this, so that its repair can be compared with it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prompttest.core import documents
from prompttest.core.errors import InputError, Problem, Problems, merge_repeats, suggest
from prompttest.core.messages import Message
from prompttest.core.text import some
from prompttest.core.tools import declarations
from prompttest.models.pinning import how_to_pin, pinned_name
from prompttest.models.types import Model
from prompttest.prompts.prompt import MissingVariableError, Prompt
from prompttest.suite.application import ApplicationRequest
from prompttest.suite.cases.columns import has_variable
from prompttest.suite.cases.unread import find_unread
from prompttest.suite.types import Case, Configuration, Suite

MAX_CASE_PROBLEMS = 20
# What `add` writes for a value or a check that only the user knows. No real label reads like this.
STAND_IN = "TODO (left by prompttest add)"
_LETTERS_AND_DASHES = r"[A-Za-z0-9_-]"
# The names of tools that each provider takes. Another server may take any.
_TOOL_NAMES = {
    **dict.fromkeys(("openai", "azure", "bedrock"), _LETTERS_AND_DASHES + "{1,64}"),
    "anthropic": _LETTERS_AND_DASHES + "{1,128}",
    **dict.fromkeys(("gemini", "google", "vertex"), r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
}


def find_mistakes(suite: Suite) -> list[Problem]:
    if suite.has_team_tests:
        return []
    tolerated = [mistake for case in suite.cases for mistake in case.origin.mistakes]
    tolerated += _yaml_mistakes(suite.configuration.prompt)
    of_cases = _check_mistakes(suite) + _request_mistakes(suite) + find_unread(suite).mistakes
    of_cases += _known_failure_mistakes(suite)
    return _model_mistakes(suite) + tolerated + of_cases + find_agent_mistakes(suite) + find_stand_ins(suite)


def find_notes(suite: Suite) -> list[Problem]:
    """What is written and has no effect, but does no harm."""
    left_out = [note for case in suite.cases for note in case.origin.notes]
    return merge_repeats(left_out + find_unread(suite).notes + find_agent_notes(suite))


def model_identity(model: Model) -> str:
    """The same model under another provider or another spelling is still the same model."""
    return pinned_name(model).rpartition("/")[2].rpartition("anthropic.")[2].lower()


def _model_mistakes(suite: Suite) -> list[Problem]:
    model, judge = suite.configuration.model, suite.judge
    found = []

    def add(key: str, message: str, remedy: str) -> None:
        line = suite.lines.get(key, suite.lines.get("prompt", 1))
        found.append(Problem(message, remedy, suite.path, line))

    for key, each in (
        ("model", model),
        ("judge", judge),
        ("simulator", suite.simulator if suite.simulator != judge else None),
    ):
        remedy = how_to_pin(each) if isinstance(each, Model) else None
        if each and remedy:
            add(key, f'"{each.name}" is an alias that moves from one model to the next', remedy)
    if suite.uses_judge and "judge" not in suite.lines:
        what = "score" if any(score.check.evaluator.criteria for score in suite.scores) else "check"
        remedy = "add judge: {provider: ..., name: ...}"
        add(f"{what}s", f"a {what} needs a judge, and the suite has none", remedy)
    if judge and isinstance(model, Model) and model_identity(judge) == model_identity(model):
        add("judge", "the judge is the model under test", "choose another model: one favours its own answers")
    return found


def _known_failure_mistakes(suite: Suite) -> list[Problem]:
    ids = [case.id for case in suite.cases]
    return [
        Problem(
            f'known_failures names "{unknown}", and no case has that id',
            suggest(unknown, ids, otherwise="take it off the list"),
            suite.path,
            suite.lines.get("known_failures", 1),
        )
        for unknown in sorted(suite.known_failures.ids.difference(ids))[:MAX_CASE_PROBLEMS]
    ]


def _yaml_mistakes(prompt: Prompt) -> list[Problem]:
    """Mistakes in a YAML prompt, such as `system: !include a.md`. The file's other keys do not count."""
    problems = Problems()
    for path, source in prompt.sources.items():
        if path.lower().endswith((".yaml", ".yml")):
            with problems.collect():
                documents.parse_yaml(source, path, problems=problems)
    places = {(part.path, part.line) for part in prompt.parts}
    return [each for each in problems.tolerated if (each.path, each.line) in places]


def _check_mistakes(suite: Suite) -> list[Problem]:
    """Checks that cannot work with a case's values. Names each mistake once, at its first case."""
    cases_by_mistake = defaultdict(list)
    for case in suite.cases:
        for check in case.checks_and_scores:
            # The case reader has named a variable that is missing altogether.
            if all(has_variable(case.variables, name) for name in check.evaluator.placeholders):
                for problem in check.evaluator.mistakes(case.variables):
                    cases_by_mistake[check.name, problem].append(case)
    found = []
    for (name, problem), cases in cases_by_mistake.items():
        message = f"{problem.message} ({name}, in {some([case.id for case in cases], 3)})"
        found.append(Problem(message, problem.help, cases[0].path, cases[0].line))
    return found[:MAX_CASE_PROBLEMS]


def find_stand_ins(suite: Suite) -> list[Problem]:
    """Finds the cases that `add` left unfinished. They fail on both versions, so they show no regression."""
    found = []
    for case in suite.cases:
        names = [name for name, value in case.variables.items() if value == STAND_IN]
        remedies = {f'"{name}"': "the right value" for name in names}
        if any(STAND_IN in check.name for check in case.checks):
            remedies["its check"] = "a check for what this answer must do"
        for what, remedy in remedies.items():
            message = f'case "{case.id}" still has a stand-in for {what}'
            help = f'replace "{STAND_IN}" with {remedy}'
            found.append(Problem(message, help, case.path, case.line, kind=f"stand-in for {what}"))
    return found


def _request_mistakes(suite: Suite) -> list[Problem]:
    """Fills the prompt in for each case."""
    configuration = suite.configuration
    found: list[Problem] = []
    for case in suite.cases:
        try:
            request = configuration.request(case.turns, case.variables)
            messages = request.messages
            if isinstance(request, ApplicationRequest) and request.model.is_endpoint:
                # For its errors: `params.body` may name a value that the case lacks.
                request.as_json()
        except InputError as error:
            found += [problem.in_case(case.id).at(case.path, case.line) for problem in error.problems]
            # A template that is past a limit would be so for every case, and take its time each time.
            if len(found) >= MAX_CASE_PROBLEMS or not isinstance(error, MissingVariableError):
                break
            continue
        if not _asks_something(messages, configuration):
            message, remedy = f'case "{case.id}" has no user message', "give it an input"
            if case.origin.entry:
                remedy += f", or name its column, as in {case.origin.entry.edited('input', 'COLUMN')}"
            found.append(Problem(message, remedy, case.path, case.line, kind="no user message"))
    return found


def _asks_something(messages: list[Message], configuration: Configuration) -> bool:
    if configuration.application:
        return True
    # A .prompty often puts the question in its system message.
    if configuration.prompt.engine == "prompty":
        return bool(messages)
    return any(message["role"] == "user" for message in messages)


def offered_tools(configuration: Configuration) -> frozenset[str]:
    """The names of the tools under `tools` and under the model's `params`."""
    names = [tool.name for tool in configuration.prompt.tools]
    # An application's params are its own business.
    if not configuration.application:
        names += _names_in_params(configuration.model.params)
    return frozenset(names)


def _names_in_params(params: dict[str, Any]) -> Iterator[str]:
    for key in ("tools", "functions", "toolConfig"):
        for declaration in declarations(params.get(key, [])):
            match declaration:
                case (
                    {"name": str(name)}
                    | {"function": {"name": str(name)}}
                    | {"custom": {"name": str(name)}}
                    | {"toolSpec": {"name": str(name)}}
                ):
                    yield name


def find_agent_mistakes(suite: Suite) -> list[Problem]:
    offered = offered_tools(suite.configuration)
    found = _rule_mistakes(suite, offered) + _refused_tool_names(suite)
    for case in suite.cases:
        # Where the suite declares none, an application or a gateway brings the tools.
        if offered:
            found += _unknown_in_checks(case, offered)
        found += _media_mistakes(case, suite)
    return found


def find_agent_notes(suite: Suite) -> list[Problem]:
    notes = []
    if "max_steps" in suite.lines and not any(case.script.rules for case in suite.cases):
        message = "max_steps has no effect without tool_results"
        notes.append(Problem(message, "add them, or remove it", suite.path, suite.lines["max_steps"]))
    if not suite.configuration.application and not offered_tools(suite.configuration):
        case = next((case for case in suite.cases if _named_in_checks(case)), None)
        if case:
            message = "a check names a tool, but the suite offers the model none"
            notes.append(Problem(message, "add tools: tools.json", case.path, case.line))
    return notes


def _refused_tool_names(suite: Suite) -> list[Problem]:
    """Finds the tools for which the provider would refuse every request. MCP allows more, such as dots."""
    provider, prompt = suite.configuration.model.provider, suite.configuration.prompt
    found = []
    for name, (path, line) in prompt.tool_places.items():
        if not re.fullmatch(_TOOL_NAMES.get(provider, ".*"), name):
            remedy = "give it the name that your application sends: up to 64 letters, digits, _ and -"
            found.append(Problem(f'{provider} takes no tool named "{name}"', remedy, path, line))
    return found


def _rule_mistakes(suite: Suite, offered: frozenset[str]) -> list[Problem]:
    places = {
        (rule.tool, rule.tool.path, rule.tool.line) for case in suite.cases for rule in case.script.rules
    }
    found = []
    for tool, path, line in sorted(places):
        if suite.configuration.application:
            message = "tool_results cannot answer for an application, which runs its own tools"
            found.append(Problem(message, "remove them, and let the application use stand-ins", path, line))
        elif tool not in offered:
            message = f'tool_results names "{tool}", and the suite has no such tool'
            remedy = suggest(tool, offered) if offered else "declare it, as in tools: tools.json"
            found.append(Problem(message, remedy, path, line))
    return found


def _named_in_checks(case: Case) -> list[str]:
    names = []
    for check in case.checks_and_scores:
        # A check that cannot be filled in is reported as that.
        with suppress(InputError):
            names += check.evaluator.tool_names(case.variables)
    return names


def _unknown_in_checks(case: Case, offered: frozenset[str]) -> Iterator[Problem]:
    for name in _named_in_checks(case):
        if name not in offered:
            message = f'a check names "{name}", and the suite has no such tool'
            path, line = getattr(name, "path", case.path), getattr(name, "line", case.line)
            yield Problem(message, suggest(name, offered), path, line)


def _media_mistakes(case: Case, suite: Suite) -> Iterator[Problem]:
    if not case.media:
        return
    from prompttest.models.providers.media_limits import find_media_mistake

    try:
        first_request = suite.configuration.request(case.turns, case.variables)
    except InputError:
        return
    model = suite.configuration.model
    messages = [*first_request.messages, *case.script.later_turns]
    mistake = find_media_mistake(model, messages) if isinstance(model, Model) else None
    if not mistake and suite.judge and case.criteria:
        mistake = find_media_mistake(suite.judge, [{"role": "user", "content": "?", "media": case.media}])
        mistake = mistake and (f"the judge is shown the files too, and {mistake[0]}", mistake[1])
    if mistake:
        yield Problem(*mistake, case.path, case.line).in_case(case.id)
