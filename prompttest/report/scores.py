"""A suite's scores in a report: a row for each, how it is spread, and the answers that show a fall."""

from collections import Counter
from statistics import fmean

from prompttest.gate.result import CaseSide, CaseValues, ScoreResult, SuiteResult
from prompttest.report.blocks import Alert, Distribution, Name, ScoredAnswer, ScoreExample, Span

COLUMNS = ["Score", "Scale", "Mean before", "Mean now", "Result"]
# A scale of whole numbers has a bar for each, up to so many steps. Any other is cut into as many parts.
MAX_STEPS = 10


def scale_text(scale: tuple[float, float]) -> str:
    return f"{scale[0]:g} to {scale[1]:g}"


def mean_text(mean: float | None) -> str:
    return "–" if mean is None else f"{mean:.2f}"


def worst_first(scores: list[ScoreResult]) -> list[ScoreResult]:
    return sorted(scores, key=lambda score: not score.worse)


def row(score: ScoreResult) -> list[Span]:
    means = mean_text(score.baseline), mean_text(score.candidate)
    return [
        Name(score.name),
        scale_text(score.scale),
        *means,
        Alert("worse") if score.worse else _result(score),
    ]


def is_unsettled(score: ScoreResult) -> bool:
    """It fell by more than its tolerance, and no fresh runs proved or cleared that."""
    is_cleared = score.follow_up is not None and score.follow_up.conclusion == "noise"
    return not score.worse and not is_cleared and round(score.fall, 9) > score.tolerance


def _result(score: ScoreResult) -> str:
    if score.baseline is None:
        return "nothing to compare with"
    if mean_text(score.baseline) == mean_text(score.candidate):
        return "same"
    if is_unsettled(score):
        return "lower, but not proved"
    if score.follow_up:
        return f"fresh runs brought the fall within {score.tolerance:g}"
    if score.fall > 0:
        return f"within its tolerance of {score.tolerance:g}"
    return "higher"


def distribution(score: ScoreResult) -> Distribution:
    before = [value for case in score.cases for value in case.baseline]
    after = [value for case in score.cases for value in case.candidate]
    low, high = score.scale
    is_whole = all(float(value).is_integer() for value in (low, high, *before, *after))
    steps = int(high - low) if is_whole and high - low <= MAX_STEPS else MAX_STEPS
    step = (high - low) / steps
    counts = [Counter(round((value - low) / step) for value in values) for values in (before, after)]
    bars = [(f"{low + each * step:g}", counts[0][each], counts[1][each]) for each in range(steps + 1)]
    return Distribution(score.name, bars, len(before), len(after))


def example(score: ScoreResult, suite: SuiteResult) -> ScoreExample | None:
    """The best answer before and the worst one now, of the case that fell most. None if none can be shown."""
    cases = {case.id: case for case in suite.cases if not case.withheld}
    fallen = [each for each in score.cases if each.fall > 0 and each.id in cases]
    for values in sorted(fallen, key=lambda each: -each.fall):
        case = cases[values.id]
        before = _answers(case.baseline, values)
        after = _answers(case.candidate, values)
        if after:
            best = max(before, key=lambda each: each.score, default=None)
            return ScoreExample(score.name, case, best, min(after, key=lambda each: each.score))
    return None


def _answers(side: CaseSide | None, case: CaseValues) -> list[ScoredAnswer]:
    """A record keeps no answers."""
    found = []
    for run in side.answers if side else []:
        keys = [key for key in case.keys if key in run.scores]
        if keys and (run.text or run.tool_calls or run.defect):
            reason = run.score_reasons.get(keys[0]) or run.failures.get(keys[0], "")
            found.append(ScoredAnswer(run, fmean(run.scores[key] for key in keys), reason))
    return found


def smallest_fall_text(score: ScoreResult) -> str:
    return f" could have fallen by up to about {score.detectable:.2g} without this run showing it."
