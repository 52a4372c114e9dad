"""Runs one suite on several models or prompts, and sets each beside the suite's own."""

import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from prompttest.core import documents
from prompttest.core.errors import InputError, Problems, input_error
from prompttest.core.nodes import Fields, Text, as_fields, show
from prompttest.gate import labels, measures
from prompttest.gate.case_runs import CaseRuns, VersionRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.result import LabelScores, PerRun
from prompttest.gate.runner import Batch
from prompttest.gate.runs import Run, tally_of
from prompttest.gate.scores import sample_of, scores_of
from prompttest.gate.session import Session
from prompttest.models.cost import Usage
from prompttest.models.pinning import is_alias
from prompttest.models.providers.parameters import OPENAI_MAX_TOKENS, Api, json_output, parameter_name
from prompttest.models.types import Model
from prompttest.prompts.formats.wire import parameter_api
from prompttest.prompts.prompt import as_written
from prompttest.repo.files import Files
from prompttest.repo.trees import Tree
from prompttest.stats.pooled import pools_of
from prompttest.stats.rule import Tally
from prompttest.stats.scores import ScoreSample
from prompttest.stats.significance import holm, sign_flip
from prompttest.suite.application import Application
from prompttest.suite.loader import load_suite
from prompttest.suite.model_reader import read_model
from prompttest.suite.types import Case, Suite
from prompttest.suite.validation import find_mistakes, model_identity

# These mean the same at every provider. They are in the spelling of Chat Completions.
_PORTABLE = ("temperature", "top_p", "max_tokens", "stop")
# These pass as they are between servers that speak Chat Completions.
_CHAT_ONLY = ("response_format", "tools", "tool_choice", "frequency_penalty", "presence_penalty", "seed")
_OPTION = "--model"


@dataclass(frozen=True)
class Rival:
    # The suite with this model or prompt in the place of its own.
    suite: Suite
    # The suite's parameters that this model is not sent.
    params_left_out: list[str] = field(default_factory=list)


def read_rivals(suite: Suite, written: Sequence[str], files: Files) -> list[Rival]:
    """Reads each `PROVIDER/NAME`, a model as a suite writes it, or only other `params`. Raises InputError."""
    own = suite.configuration.model
    rivals: dict[str, Rival] = {}
    problems = Problems()
    for text in written:
        with problems.collect():
            rival = _read_rival(suite, text, files)
            rivals[rival.suite.configuration.model.id] = rival
    if problems.found:
        raise InputError(
            replace(each, path=_OPTION) if each.path == _origin(suite) else each for each in problems.found
        )
    rivals.pop(own.id, None)
    if not rivals:
        raise input_error(f"{own} is the suite's own model", "name another with --model")
    return list(rivals.values())


def read_prompt_rivals(suite: Suite, references: Sequence[str], tree: Tree) -> list[Rival]:
    """Reads the suite again with each prompt, named by its path from the root. Raises InputError."""
    own = suite.configuration
    if not own.prompt.parts:
        remedy = "change the application, and use prompttest run"
        raise input_error(
            "the suite names no prompt to replace", remedy, suite.path, suite.lines.get("model")
        )
    rivals = {}
    for reference in references:
        from_suite = posixpath.relpath(f"/{reference}", f"/{posixpath.dirname(suite.path)}")
        prompt = Text(from_suite, suite.path, suite.lines["prompt"])
        other = load_suite(tree, suite.path, suite.name, prompt=prompt).validated()
        # A derived id rests on the variables that the prompt places.
        cases = tuple(replace(case, id=same.id) for case, same in zip(other.cases, suite.cases, strict=True))
        if other.configuration.id == own.id:
            raise input_error(
                f"{reference} is the same as the suite's own prompt", "name another with --prompt"
            )
        rivals[other.configuration.id] = Rival(replace(other, cases=cases))
    return list(rivals.values())


def _read_rival(suite: Suite, text: str, files: Files) -> Rival:
    own = suite.configuration.model
    written = _as_fields(text, suite)
    left_out: list[str] = []
    if set(written) == {"params"}:
        written.update(provider=Text(own.provider), name=Text(own.name))
        model = replace(own, params=_read_model(written, files).params)
    elif isinstance(own, Application):
        raise input_error(
            "the suite tests an application, which chooses its model itself",
            "if it reads the model from params, use --model '{params: {model: NAME}}'; "
            "or change the model in the application, and use prompttest run",
            suite.path,
            suite.lines.get("model"),
        )
    else:
        model = _read_model(written, files)
        if isinstance(model, Application):
            raise input_error(f"{model} is an application, not a model", "give it a suite of its own")
        if "params" not in written:
            model, left_out = _with_settings_of(own, model)
    if isinstance(model, Model):
        # Nothing is accepted here, so a name that moves does no harm.
        model = replace(model, allow_alias=True)
    configuration = replace(suite.configuration, model=model)
    with_model = replace(suite, configuration=configuration)
    # Without the judge: that it is one of the models is said in the report, and is no mistake here.
    mistakes = find_mistakes(replace(with_model, judge=None))
    if mistakes:
        raise InputError(mistakes)
    return Rival(with_model, left_out)


def _read_model(written: Fields, files: Files) -> Model | Application:
    suite_keys = Fields(_OPTION, 0)
    suite_keys["model"] = written
    model = read_model(suite_keys, prompt=None, files=files)
    assert model
    return model


def _origin(suite: Suite) -> str:
    """The option is read as if it were a file beside the suite, so that `file://` paths run from there."""
    return posixpath.join(posixpath.dirname(suite.path), _OPTION)


def _as_fields(text: str, suite: Suite) -> Fields:
    if text.lstrip().startswith("{"):
        return as_fields(documents.parse_yaml(text, _origin(suite)), "a model")
    provider, _, name = text.partition("/")
    if not provider.strip() or not name.strip() or "," in text:
        remedy = "write one provider and name after each --model, as in --model openai/gpt-6-luna"
        raise input_error(f'"{text}" is not a model', remedy)
    node = Fields(_OPTION, 0)
    node.update(provider=Text(provider), name=Text(name))
    return node


def _with_settings_of(own: Model, other: Model) -> tuple[Model, list[str]]:
    """Gives the other model what it can take of the suite's settings, and names the parameters left out."""
    is_same_route = other.provider == own.provider and other.api in (None, own.api)
    if is_same_route and parameter_api(own.provider, own.name) is parameter_api(other.provider, other.name):
        return replace(other, params=own.params, api=own.api, headers=other.headers or own.headers), []

    api = _api_of(other)
    given = _flattened(own.params)
    params: dict[str, Any] = {}
    left_out = []
    for name, value in given.items():
        chat_name = parameter_name(name, Api.CHAT)
        json_params = _json_params(name, given, api)
        if chat_name == "stop" and isinstance(value, str):
            params[_spelled(chat_name, other)] = [value]
        elif chat_name in _PORTABLE:
            params[_spelled(chat_name, other)] = value
        elif name in _CHAT_ONLY and _api_of(own) is api is Api.CHAT:
            params[name] = value
        elif json_params:
            params |= json_params
        elif name == "tools":
            remedy = "move them from params to the suite's tools, which every provider takes"
            raise input_error(f"{other} cannot be sent the tools under params", remedy)
        else:
            left_out.append(name)
    return replace(other, params=params), left_out


def _api_of(model: Model) -> Api:
    if model.api:
        return Api(model.api)
    if model.provider == "bedrock":
        return Api.CONVERSE
    return parameter_api(model.provider, model.name)


def _spelled(chat_name: str, model: Model) -> str:
    api = _api_of(model)
    if chat_name == "max_tokens" and api is Api.CHAT and model.provider in ("openai", "azure"):
        return OPENAI_MAX_TOKENS
    # Bedrock chooses its API by the model and the credentials, and respells these names for Converse itself.
    if api is Api.CONVERSE:
        return chat_name
    return parameter_name(chat_name, api)


def _flattened(params: Mapping[str, Any]) -> dict[str, Any]:
    """Gemini and Converse also take their parameters inside a mapping."""
    flat: dict[str, Any] = {}
    for name, value in params.items():
        if name in ("generationConfig", "generation_config", "inferenceConfig") and isinstance(value, dict):
            flat |= value
        else:
            flat[name] = value
    return flat


def _json_params(name: str, params: Mapping[str, Any], api: Api) -> dict[str, Any]:
    """If this parameter asks for JSON, gives those that do so in another API."""
    if api is Api.CONVERSE:
        return {}
    match name, params[name]:
        case (
            ("response_format", {"json_schema": {"schema": dict(schema)}})
            | ("text" | "output_config", {"format": {"schema": dict(schema)}})
            | ("responseJsonSchema", dict(schema))
        ):
            return json_output(api, schema)
        case ("response_format", {"type": "json_object"}) | ("responseMimeType", "application/json"):
            return json_output(api, params.get("responseJsonSchema"))
    return {}


@dataclass
class Difference:
    """How one measure differs from the suite's own model, over the cases that both have run."""

    # For quality, the change in the share of runs that pass. For cost and latency, 0.2 is a fifth more.
    change: float
    # Two-sided, paired over cases, and corrected for the number of models.
    p_value: float
    is_clear: bool = False


@dataclass
class Mean:
    """One of the suite's scores."""

    name: str
    mean: float
    tolerance: float
    # On the score's scale. It is clear only where it is also larger than the tolerance.
    difference: Difference | None = None


@dataclass(frozen=True)
class CaseScore:
    id: str
    held_out: bool
    # None where a run is missing.
    passes: bool | None
    tally: Tally
    # One answer that passes or fails as the case does, and why it fails. A held-out case has neither.
    answer: str | None
    failures: dict[str, str]


@dataclass
class ModelScore:
    model: str
    params: dict[str, Any]
    params_left_out: list[str]
    served_models: list[str]
    is_alias: bool
    is_judge: bool
    passing: int
    # The cases that have all their runs.
    complete: int
    missing_runs: int
    error: str | None
    # How many answers were cut off, refused or empty.
    unusable_runs: int
    per_run: PerRun | None
    labels: LabelScores | None
    cases: list[CaseScore]
    prompt: str = ""
    scores: list[Mean] = field(default_factory=list)
    # The rest is against the suite's own model. A difference is None where it could not be measured.
    lost: list[str] = field(default_factory=list)
    won: list[str] = field(default_factory=list)
    quality: Difference | None = None
    cost: Difference | None = None
    latency: Difference | None = None

    @property
    def clear_changes(self) -> list[float]:
        """In quality and in the scores."""
        differences = [self.quality, *(each.difference for each in self.scores)]
        return [each.change for each in differences if each and each.is_clear]


@dataclass(frozen=True, kw_only=True)
class ModelComparison:
    """What `compare --json` writes."""

    schema: int = 1
    suite: str
    path: str
    date: str
    runs: int
    alpha: float
    held_out_skipped: int
    # The suite's own comes first.
    models: list[ModelScore]
    usage: Usage
    # By the id of each case that is not held out.
    inputs: dict[str, str] = field(default_factory=dict)
    # Then a case passes just by giving an answer.
    has_only_scores: bool = False


async def compare_models(
    suite: Suite, rivals: Sequence[Rival], with_held_out: bool, session: Session
) -> ModelComparison:
    """Raises InputError before the first call, and never after it."""
    everyone = [Rival(suite), *rivals]
    comparisons = [Comparison(each.suite, with_held_out=with_held_out) for each in everyone]
    session.prepare([each.suite for each in everyone], sum(each.calls for each in comparisons))
    cases_by_model = await _run(comparisons, session)

    classes = max((labels.classes_of(cases) for cases in cases_by_model), key=len)
    scores = [_score(each, cases, classes) for each, cases in zip(everyone, cases_by_model, strict=True)]
    for rival, cases, score in zip(rivals, cases_by_model[1:], scores[1:], strict=True):
        _count_flips(scores[0], score)
        _measure_differences(cases, Comparison(rival.suite, suite.configuration), score)
    _correct([score.quality for score in scores], suite.rule.alpha)
    _correct_scores([mean for score in scores for mean in score.scores], suite.rule.alpha)
    _correct([score.cost for score in scores], suite.rule.alpha)
    _correct([score.latency for score in scores], suite.rule.alpha)
    return ModelComparison(
        suite=suite.name,
        path=suite.path,
        date=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        runs=suite.rule.runs,
        alpha=suite.rule.alpha,
        held_out_skipped=len(suite.cases) - len(comparisons[0].pairs),
        models=scores,
        usage=session.client.usage(),
        inputs={case.id: _input_text(case) for case in suite.cases if not case.held_out},
        has_only_scores=suite.has_only_scores,
    )


async def _run(comparisons: Sequence[Comparison], session: Session) -> list[list[CaseRuns]]:
    """Gives each model's cases, with the first model's runs as their baseline."""
    suite = comparisons[0].suite
    runner = session.runner(suite)
    # Case by case, so that all the models are timed in the same minutes.
    rows = list(zip(*(each.pairs for each in comparisons), strict=True))
    batches = [Batch(pair.case, pair.candidate, suite.rule.runs) for row in rows for pair in row]
    answers = await runner.run(batches)
    while session.client.take_outdated():
        answers = await runner.run(batches)
    by_model = [answers[index :: len(comparisons)] for index in range(len(comparisons))]
    return [
        [
            CaseRuns(pair, VersionRuns(own), VersionRuns(runs))
            for pair, own, runs in zip(comparison.pairs, by_model[0], answered, strict=True)
        ]
        for comparison, answered in zip(comparisons, by_model, strict=True)
    ]


def _input_text(case: Case) -> str:
    if case.turns:
        return "\n".join(turn["content"] for turn in case.turns)
    return "\n".join(f"{name}: {show(as_written(value))}" for name, value in case.variables.items())


def _is_judge(model: Model | Application, suite: Suite) -> bool:
    if not isinstance(model, Model) or not suite.judge or not suite.uses_judge:
        return False
    return model_identity(suite.judge) == model_identity(model)


def _score(rival: Rival, cases: list[CaseRuns], classes: list[str]) -> ModelScore:
    suite = rival.suite
    model = suite.configuration.model
    runs = [run for each in cases for run in each.candidate.first]
    scores = [_case_score(suite, each.case, each.candidate.first) for each in cases]
    # An error may quote the request.
    open_runs = [run for each in cases if not each.case.held_out for run in each.candidate.first]
    errors = Counter(run.error for run in open_runs if run.error)
    return ModelScore(
        model=str(model),
        params=model.params,
        params_left_out=rival.params_left_out,
        served_models=sorted({run.served_model for run in runs if run.served_model}),
        is_alias=isinstance(model, Model) and is_alias(model),
        is_judge=_is_judge(model, suite),
        passing=sum(score.passes is True for score in scores),
        complete=sum(score.passes is not None for score in scores),
        missing_runs=sum(run.passed is None for run in runs),
        error=max(errors, key=errors.__getitem__, default=None),
        unusable_runs=sum(run.defect is not None for run in runs),
        per_run=measures.per_run(runs),
        labels=labels.label_scores(runs, classes),
        cases=scores,
        prompt=suite.configuration.prompt.reference,
        scores=[
            Mean(name, sample.candidate, tolerance) for name, tolerance, sample in _samples(suite, cases)
        ],
    )


def _samples(suite: Suite, cases: list[CaseRuns]) -> list[tuple[str, float, ScoreSample]]:
    """The name, the tolerance and the runs of each score that has any."""
    found = [(each.name, each.tolerance, sample_of(each, cases)) for each in scores_of(suite, cases)]
    return [(name, tolerance, sample) for name, tolerance, sample in found if sample.cases]


def _case_score(suite: Suite, case: Case, runs: list[Run]) -> CaseScore:
    tally = tally_of(runs)
    passes = suite.rule.passes(tally, case.critical) if tally.runs == len(runs) else None
    if case.held_out or not tally.runs:
        return CaseScore(case.id, case.held_out, passes, tally, answer=None, failures={})
    scored = [run for run in runs if run.passed is not None]
    example = next((run for run in scored if run.passed == passes), scored[0])
    calls = [f"{call.name} {call.arguments}" for call in example.tool_calls]
    return CaseScore(
        case.id, False, passes, tally, "\n".join([*calls, example.text]).strip(), example.failures
    )


def _count_flips(own: ModelScore, other: ModelScore) -> None:
    for before, after in zip(own.cases, other.cases, strict=True):
        if before.passes is True and after.passes is False:
            other.lost.append(after.id)
        elif before.passes is False and after.passes is True:
            other.won.append(after.id)


def _measure_differences(cases: list[CaseRuns], comparison: Comparison, score: ModelScore) -> None:
    samples = {index: sample for index, each in enumerate(cases) if (sample := each.sample())}
    for pool in pools_of(samples):
        if pool.scope == "suite":
            score.quality = Difference(pool.candidate.rate - pool.baseline.rate, sign_flip(pool.differences))
    for mean, (_, _, scored) in zip(score.scores, _samples(comparison.suite, cases), strict=True):
        change = scored.candidate - scored.baseline
        mean.difference = Difference(change, _two_sided(scored.p_value) if change else 1.0)
    for rise in measures.rises(cases, comparison):
        p_value = 1.0 if rise.ratio == 1 else _two_sided(rise.p_value)
        if rise.measure == "cost":
            score.cost = Difference(rise.ratio - 1, p_value)
        else:
            score.latency = Difference(rise.ratio - 1, p_value)


def _two_sided(p_value: float) -> float:
    """The gate asks only whether it got worse. Here getting better counts as much."""
    return 2 * min(p_value, 1 - p_value)


def _correct_scores(means: Sequence[Mean], alpha: float) -> None:
    _correct([each.difference for each in means], alpha)
    for each in means:
        if each.difference and round(abs(each.difference.change), 9) <= each.tolerance:
            each.difference.is_clear = False


def _correct(differences: Sequence[Difference | None], alpha: float) -> None:
    """Corrects the p-values for the number of models: among many, one will look different by chance."""
    measured = [each for each in differences if each]
    for difference, p_value in zip(measured, holm([each.p_value for each in measured]), strict=True):
        difference.p_value = p_value
        difference.is_clear = p_value < alpha
