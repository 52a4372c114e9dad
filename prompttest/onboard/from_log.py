"""Takes a suite's first cases, and its model, from a log of requests."""

import json
import random
import re
from collections import Counter
from dataclasses import asdict
from typing import Any

from prompttest.core.errors import InputError, Problem, input_error
from prompttest.core.messages import Message, media_in
from prompttest.core.nodes import Text, show
from prompttest.core.secrets import Secrets
from prompttest.core.text import plural, some
from prompttest.explain.changes.words import TOKEN
from prompttest.models.providers.parameters import Api, folded, parameter_name
from prompttest.models.types import Model
from prompttest.onboard.add_case import case_for
from prompttest.onboard.drafts import Draft, DraftCase, Notes
from prompttest.onboard.request_log import Log, Logged
from prompttest.onboard.usage import ModelCall
from prompttest.prompts.formats import wire
from prompttest.prompts.prompt import Prompt
from prompttest.suite.types import Configuration, Suite

CASES = 30
# Of a longer log, a random sample is read.
MAX_REQUESTS = 1_000
MAX_COMPARED_CHARACTERS = 2_000
MIN_PASSAGE_CHARACTERS = 12
# What shapes an answer. The rest of a logged call, such as its headers and the user's id, is left out.
_PARAMETERS = (
    "temperature top_p top_k max_tokens stop frequency_penalty presence_penalty reasoning_effort reasoning "
    "thinking thinkingConfig verbosity response_format text output_config responseMimeType responseSchema "
    "responseJsonSchema tool_choice toolConfig parallel_tool_calls"
)
_FOLDED_PARAMETERS = frozenset(folded(_PARAMETERS).split())
# A template's syntax, and the ends of sentences and lines.
_BETWEEN_PASSAGES = re.compile(r"\{[^{}]*\}+|[{}\n]|[.!?]\s")


def fill_from_log(draft: Draft, prompt: Prompt, log: Log, notes: Notes) -> list[ModelCall]:
    """Gives the draft its cases and tools, and returns the calls that the log shows. Raises InputError."""
    place = Text("", log.name, 1)
    requests = _with_this_prompt(log.requests, prompt)
    if others := len(log.requests) - len(requests):
        reason, remedy = "the prompt is another one", "run prompttest init for that prompt too"
        notes.leave_out(place, f"a part of the log ({plural(others, 'request')})", reason, remedy)
    if len(requests) > MAX_REQUESTS:
        requests = random.Random(0).sample(requests, MAX_REQUESTS)
    draft.cases = _varied(_distinct_cases(requests, prompt, log, notes))
    draft.awaits_checks = True

    usual_model, _ = Counter(each.model_name for each in requests).most_common(1)[0]
    usual = [each for each in requests if each.model_name == usual_model]
    if not prompt.tools:
        draft.tools = _tools_of(usual[-1], log)
    return [_as_call(each, log) for each in usual] if isinstance(usual_model, str) else []


def _with_this_prompt(requests: list[Logged], prompt: Prompt) -> list[Logged]:
    """Keeps those that hold at least half as much of the prompt as the best one. A log may leave it out."""
    passages = {" ".join(each.split()) for each in _BETWEEN_PASSAGES.split(prompt.text)}
    passages = {each for each in passages if len(each) >= MIN_PASSAGE_CHARACTERS}
    held = []
    for request in requests:
        sent = " ".join(word for message in request.messages for word in message["content"].split())
        held.append(sum(len(each) for each in passages if each in sent))
    enough = max(held) / 2
    return [request for request, amount in zip(requests, held, strict=True) if amount >= enough]


def _distinct_cases(requests: list[Logged], prompt: Prompt, log: Log, notes: Notes) -> list[DraftCase]:
    """Turns each request into a case, and notes why some could not be."""
    suite = Suite("", "", Configuration(prompt, Model("", "")), ())
    cases: dict[str, DraftCase] = {}
    refusals = Counter[Problem]()
    for request in requests:
        try:
            case = _as_case(request, suite, log)
            cases.setdefault(show([case.input, case.variables]), case)
        except InputError as error:
            refusals[Problem(error.problems[0].message, error.problems[0].help, log.name)] += 1
    if not cases:
        raise InputError(
            [Problem("no request in the log makes a case", "nothing was written", log.name), *refusals]
        )
    for problem, count in refusals.items():
        what = f"a part of the log ({plural(count, 'request')})"
        notes.leave_out(Text("", log.name, 1), what, problem.message, problem.help)
    return list(cases.values())


def _as_case(request: Logged, suite: Suite, log: Log) -> DraftCase:
    if media_in(request.messages):
        raise input_error("the request has a file", "add one such request with prompttest add")
    secrets = log.secrets_of(request)
    if missing := [what for what in request.left_out if not what.startswith("the tool ")]:
        raise input_error(f"a case cannot hold {secrets.hide(missing[0])}", "log requests that are whole")
    written = case_for(suite, request, secrets).written
    case = DraftCase(written["id"], written.get("vars", {}), input=written.get("input"))
    variables = dict(case.variables)
    turns: tuple[Message, ...] = ()
    if case.input:
        variables["input"] = show(case.input)
        turns = ({"role": "user", "content": variables["input"]},)
    try:
        suite.configuration.request(turns, variables)
    except InputError:
        names = some(sorted(suite.configuration.prompt.variables - variables.keys()))
        remedy = "use a log of the prompt as it is now, or run init without --from and write the cases"
        raise input_error(
            f"the request does not plainly show the prompt's {names or 'variables'}", remedy
        ) from None
    return case


def _varied(cases: list[DraftCase]) -> list[DraftCase]:
    """Picks, one by one, the case that is most like the requests which have no like among those picked.

    So each common kind of request gets a case before any oddity does, and no kind gets many.
    """
    if len(cases) <= CASES:
        return cases
    import numpy as np

    vocabularies = [_vocabulary(case) for case in cases]
    # A word that only one request has makes it like no other, so it needs no column.
    counts = Counter(word for words in vocabularies for word in words)
    shared_words = sorted(word for word, count in counts.items() if count > 1)
    columns = {word: column for column, word in enumerate(shared_words)}
    has_word = np.zeros((len(cases), len(columns)), np.float32)
    for row, words in zip(has_word, vocabularies, strict=True):
        row[[columns[word] for word in words if word in columns]] = 1
    shared = has_word @ has_word.T
    sizes = np.array([max(1, len(words)) for words in vocabularies])
    likeness = shared / (sizes[:, None] + sizes - shared)
    np.fill_diagonal(likeness, 1)

    picked: list[int] = []
    nearest = np.zeros(len(cases))
    for _ in range(CASES):
        gains = np.maximum(likeness - nearest, 0).sum(axis=1)
        gains[picked] = -1
        picked.append(int(gains.argmax()))
        nearest = np.maximum(nearest, likeness[picked[-1]])
    return [cases[index] for index in sorted(picked)]


def _vocabulary(case: DraftCase) -> set[str]:
    """Two requests that differ only in a number are of one kind."""
    texts = [show(value)[-MAX_COMPARED_CHARACTERS:] for value in (case.input or "", *case.variables.values())]
    return set(TOKEN.findall(re.sub(r"\d+", "0", " ".join(texts).lower())))


def _as_call(request: Logged, log: Log) -> ModelCall:
    given, secrets = dict(request.params), log.secrets_of(request)
    # Gemini nests what the other APIs have at the top.
    if isinstance(given.get("generationConfig"), dict):
        given |= given.pop("generationConfig")
    params, unread = {}, []
    for key, value in given.items():
        if value is not None and folded(parameter_name(key, Api.CHAT)) in _FOLDED_PARAMETERS:
            try:
                params[key] = _without_keys(value, secrets)
            except TypeError:
                # The log did not print it in full.
                unread.append(key)
    name = request.model_name or ""
    function = Text("responses.create" if request.api is Api.RESPONSES else "", log.name, 1)
    return ModelCall(function, wire.provider_of(name), name, params, tuple(unread))


def _tools_of(request: Logged, log: Log) -> Any:
    tools = []
    for tool in map(asdict, request.tools):
        tool |= tool.pop("anthropic_fields")
        tools.append({key: value for key, value in tool.items() if value not in (None, "")})
    try:
        return _without_keys(tools, log.secrets_of(request))
    except TypeError:
        raise input_error(
            "the log does not show the tools in full", "log the requests as JSON", log.name
        ) from None


def _without_keys(value: Any, secrets: Secrets) -> Any:
    """Hides keys in texts only. In a tool or a parameter, a plain word or a number is no password."""
    secrets = secrets.without_plain_keys()
    hidden = re.sub(
        r'"(\\.|[^"\\])*"', lambda text: json.dumps(secrets.hide(json.loads(text[0]))), json.dumps(value)
    )
    return json.loads(hidden)
