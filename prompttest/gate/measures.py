"""What each version's runs cost and how long they take, and whether that is within the budget. Pure."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

from prompttest.gate.case_runs import CaseRuns
from prompttest.gate.comparison import Comparison
from prompttest.gate.findings import Finding
from prompttest.gate.result import PerRun
from prompttest.gate.runs import Run
from prompttest.stats.rises import Measure, Rise, Values, measure_rise


def per_run(runs: Sequence[Run]) -> PerRun | None:
    answered = [run for run in runs if run.passed is not None]
    if not answered:
        return None
    seconds = sorted(run.seconds for run in answered)
    return PerRun(
        input_tokens=_mean([run.input_tokens for run in answered]),
        output_tokens=_mean([run.output_tokens for run in answered]),
        cost_usd=_mean([run.cost_usd for run in answered]),
        seconds=round(median(seconds), 3),
        seconds_p95=round(seconds[math.ceil(0.95 * len(seconds)) - 1], 3),
        cached=any(run.cached for run in answered),
    )


def _mean(values: Sequence[float | None]) -> float | None:
    """Of the values that are known. A refused request has none."""
    known = [value for value in values if value is not None]
    return round(fmean(known), 10) if known else None


def rises(cases: Sequence[CaseRuns], comparison: Comparison) -> list[Rise]:
    """The rise in each measure that can be compared."""
    if not comparison.baseline:
        return []
    # Cases that send the same request on either version share its answers, so they count once.
    by_candidate = {each.pair.key_of(each.pair.candidate): each for each in cases}
    by_baseline = {each.pair.key_of(each.pair.requests[0]): each for each in by_candidate.values()}
    distinct = list(by_baseline.values())
    costs = _values(distinct, lambda run: run.cost_usd)
    if not any(any(baseline) for baseline, _ in costs) and _is_same_model(cases, comparison):
        # Without a price, the same model's tokens stand in for it.
        costs = _values(distinct, _tokens)
    # Times from the cache were measured on another day.
    seconds = _values(distinct, lambda run: None if run.cached or run.passed is None else run.seconds)
    by_measure: dict[Measure, list[Values]] = {"cost": costs, "latency": seconds}
    budget = comparison.suite.budget
    found = (measure_rise(name, values, budget.get(name)) for name, values in by_measure.items() if values)
    return [rise for rise in found if rise]


def _is_same_model(cases: Sequence[CaseRuns], comparison: Comparison) -> bool:
    assert comparison.baseline
    if not comparison.suite.configuration.application:
        return str(comparison.baseline.model) == str(comparison.suite.configuration.model)
    before = _models_called([run for each in cases if each.baseline for run in each.baseline.first])
    return before == _models_called([run for each in cases for run in each.candidate.first])


def _models_called(runs: Sequence[Run]) -> set[str]:
    return {name for run in runs if run.application for name, _ in run.application.served_models}


def _tokens(run: Run) -> float | None:
    if run.input_tokens is None or run.output_tokens is None:
        return None
    return run.input_tokens + run.output_tokens


def _values(cases: Sequence[CaseRuns], value_of: Callable[[Run], float | None]) -> list[Values]:
    """For each case that has values on both versions."""
    found: list[Values] = []
    for each in cases:
        baseline = [
            value
            for value in map(value_of, each.baseline.first if each.baseline else [])
            if value is not None
        ]
        candidate = [value for value in map(value_of, each.candidate.first) if value is not None]
        if baseline and candidate:
            found.append((baseline, candidate))
    return found


def budget_findings(
    found: Sequence[Rise], cases: Sequence[CaseRuns], comparison: Comparison
) -> list[Finding]:
    findings = [Finding("budget", rise=rise) for rise in found if rise.is_over_budget]
    is_compared = any(each.pair.baseline and not each.pair.is_shared and each.baseline for each in cases)
    if is_compared and "cost" in comparison.suite.budget and all(rise.measure != "cost" for rise in found):
        findings.append(
            Finding("blind", "The cost budget cannot be checked, because the cost of a run is unknown")
        )
    return findings
