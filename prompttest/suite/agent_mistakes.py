"""Finds the tools that a suite names and does not have, and the files that its models do not take."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prompttest.core.errors import InputError, Problem, suggest
from prompttest.core.tools import declarations
from prompttest.models.types import Model
from prompttest.suite.types import Case, Configuration, Suite

_LETTERS_AND_DASHES = r"[A-Za-z0-9_-]"
# The names of tools that each provider takes. Another server may take any.
_TOOL_NAMES = {
    **dict.fromkeys(("openai", "azure", "bedrock"), _LETTERS_AND_DASHES + "{1,64}"),
    "anthropic": _LETTERS_AND_DASHES + "{1,128}",
    **dict.fromkeys(("gemini", "google", "vertex"), r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
}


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
    for check in case.checks:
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
