"""Runs one suite on several models or prompts, and sets each beside the suite's own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from prompttest.core.nodes import show
from prompttest.explain.rivals import Rival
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
from prompttest.models.types import Model
from prompttest.prompts.prompt import as_written
from prompttest.stats.pooled import pools_of
from prompttest.stats.rule import Tally
from prompttest.stats.scores import ScoreSample
from prompttest.stats.significance import holm, sign_flip
from prompttest.suite.application import Application
from prompttest.suite.types import Case, Suite
from prompttest.suite.validation import model_identity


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
