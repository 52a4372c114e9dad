"""What a candidate must meet. A baseline is spared this, so that its repair can be compared with it."""

from dataclasses import replace

from prompttest.errors import InputError, Problem
from prompttest.models.pinning import how_to_pin, pinned_name
from prompttest.models.types import Model
from prompttest.suite.prompt import MissingVariableError
from prompttest.suite.types import Suite

MOST_CASE_PROBLEMS = 20


def find_mistakes(suite: Suite) -> list[Problem]:
    return _model_mistakes(suite) + _case_mistakes(suite)


def _identity(model: Model) -> str:
    """The same model under another provider or another spelling is still the same model."""
    return pinned_name(model).rpartition("/")[2].rpartition("anthropic.")[2].lower()


def _model_mistakes(suite: Suite) -> list[Problem]:
    model, judge, found = suite.configuration.model, suite.judge, []

    def at(key: str, message: str, remedy: str) -> None:
        found.append(Problem(message, remedy, suite.path, suite.lines.get(key, suite.lines.get("prompt", 1))))

    for key, each in (("model", model), ("judge", judge)):
        if each and (remedy := how_to_pin(each)):
            at(key, f'"{each.name}" is an alias that moves from one model to the next', remedy)
    if suite.uses_judge and "judge" not in suite.lines:
        at("checks", "a check needs a judge, and the suite has none", "add judge: {provider: ..., name: ...}")
    if judge and _identity(judge) == _identity(model):
        at("judge", "the judge is the model under test", "choose another model: one favours its own answers")
    return found


def _case_mistakes(suite: Suite) -> list[Problem]:
    found: list[Problem] = []
    for case in suite.cases:
        try:
            messages = suite.configuration.request(case.turns, case.variables).messages
        except InputError as error:
            found += [
                replace(
                    problem,
                    message=f'case "{case.id}": {problem.message}',
                    path=problem.path or case.path,
                    line=problem.line if problem.path else case.line,
                )
                for problem in error.problems
            ]
            # A template that is past a limit would be so for every case, and take its time each time.
            if len(found) >= MOST_CASE_PROBLEMS or not isinstance(error, MissingVariableError):
                break
            continue
        # A .prompty often puts the question in its system message.
        is_whole = suite.configuration.prompt.engine == "prompty" and bool(messages)
        is_whole = is_whole or suite.configuration.model.is_application
        if not is_whole and not any(message["role"] == "user" for message in messages):
            found.append(
                Problem(f'case "{case.id}" has no user message', "give it an input", case.path, case.line)
            )
    return found
