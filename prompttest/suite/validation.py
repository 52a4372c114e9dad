"""What a candidate must meet. A baseline is spared this, so that its repair can be compared with it."""

from collections import defaultdict

from prompttest.core import documents
from prompttest.core.errors import InputError, Problem, Problems, merge_repeats, suggest
from prompttest.core.messages import Message
from prompttest.core.text import some
from prompttest.models.pinning import how_to_pin, pinned_name
from prompttest.models.types import Model
from prompttest.prompts.prompt import MissingVariableError, Prompt
from prompttest.suite.agent_mistakes import find_agent_mistakes, find_agent_notes
from prompttest.suite.application import ApplicationRequest
from prompttest.suite.cases.columns import has_variable
from prompttest.suite.cases.unread import find_unread
from prompttest.suite.types import Configuration, Suite

MAX_CASE_PROBLEMS = 20
# What `add` writes for a value or a check that only the user knows. No real label reads like this.
STAND_IN = "TODO (left by prompttest add)"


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
    return merge_repeats(left_out + find_unread(suite).notes + find_agent_notes(suite) + _bare_todos(suite))


def model_identity(model: Model) -> str:
    """The same model under another provider or another spelling is still the same model."""
    return pinned_name(model).rpartition("/")[2].rpartition("anthropic.")[2].lower()


def _model_mistakes(suite: Suite) -> list[Problem]:
    model, judge = suite.configuration.model, suite.judge
    found = []

    def add(key: str, message: str, remedy: str) -> None:
        line = suite.lines.get(key, suite.lines.get("prompt", 1))
        found.append(Problem(message, remedy, suite.path, line))

    for key, each in (("model", model), ("judge", judge)):
        remedy = how_to_pin(each) if isinstance(each, Model) else None
        if each and remedy:
            add(key, f'"{each.name}" is an alias that moves from one model to the next', remedy)
    if suite.uses_judge and "judge" not in suite.lines:
        add(
            "checks", "a check needs a judge, and the suite has none", "add judge: {provider: ..., name: ...}"
        )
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
        for check in case.checks:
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


def _bare_todos(suite: Suite) -> list[Problem]:
    """`add` in 0.2.0 wrote a bare TODO. That can also be a real label, so it is no mistake."""
    cases = [case for case in suite.cases if not case.origin.entry and "TODO" in case.variables.values()]
    if not cases or any("todo" in part.text.lower() for part in suite.configuration.prompt.parts):
        return []
    remedy = "write the right value, unless that is it"
    return [Problem(f'case "{case.id}" has the value TODO', remedy, case.path, case.line) for case in cases]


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
