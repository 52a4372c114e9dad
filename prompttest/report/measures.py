"""A suite's figures, before and after: cases, cost, speed, checks and groups."""

import math
from collections.abc import Callable
from functools import partial

from prompttest.core.nodes import show
from prompttest.core.text import plural
from prompttest.gate.result import OTHER, Calibration, PoolResult, Result, SuiteResult, VersionResult
from prompttest.report.spending import money
from prompttest.stats.rises import Measure

# A clear rise reaches the headline from this ratio on. Times must also differ by enough to be felt.
HEADLINE_RATIO = 1.2
HEADLINE_SECONDS = 0.1
MAX_MIX_UPS = 3

# A paired test needs this many to show anything.
FEWEST_CASES = 6
# A suite that could miss a larger fall in the share of passing answers is called small.
LARGE_FALL = 0.25


def passing(suite: SuiteResult) -> str:
    if undecided := _undecided(suite):
        return f"{undecided:,} of {plural(len(suite.cases), 'case')} could not be decided"
    verb = "give an answer" if suite.has_only_scores else "pass"
    now = f"{_passing_now(suite):,} of {plural(len(suite.cases), 'case')} {verb}"
    return f"{now}; {suite.baseline.passing:,} did before" if suite.baseline else now


def _undecided(suite: SuiteResult) -> int:
    return sum(case.outcome == "undecided" for case in suite.cases)


def _passing_now(suite: SuiteResult) -> int:
    """Counts by outcome, so that the figure agrees with the words: fresh runs overrule the first ones."""
    passing = suite.candidate.passing
    for case in suite.cases:
        if case.outcome == "regressed" and suite.rule.passes(case.candidate.tally, case.critical):
            passing -= 1
        elif case.outcome == "flaky" and not case.is_red:
            passing += 1
    return passing


def measures(suite: SuiteResult) -> list[tuple[str, str]]:
    """One row of names and values, each as before → after. What is unknown is left out."""
    before = f"{suite.baseline.passing:,} → " if suite.baseline else ""
    # A case with missing runs neither passes nor fails, so a count would mislead.
    cases = f"{before}{_passing_now(suite):,}" if not _undecided(suite) else ""
    verb = "give an answer" if suite.has_only_scores else "pass"
    row = [
        (f"Cases that {verb}, of {len(suite.cases):,}", cases),
        ("Tokens in", _both(suite, lambda version: _tokens(version, "input_tokens"))),
        ("Tokens out", _both(suite, lambda version: _tokens(version, "output_tokens"))),
        ("Cost of 1,000 runs", _both(suite, _cost)),
        ("Median time", _both(suite, _seconds)),
    ]
    return [(name, value) for name, value in row if value]


def label_scores(suite: SuiteResult) -> list[tuple[str, str]]:
    """The same for a classifier. Empty for any other suite."""
    names = ("Accuracy", "Precision", "Recall", "F1") if suite.candidate.labels else ()
    return [(name, _both(suite, partial(_share, score=name.lower()))) for name in names]


def _both(suite: SuiteResult, text_of: Callable[[VersionResult], str | None]) -> str:
    after = text_of(suite.candidate) or ""
    before = text_of(suite.baseline) if suite.baseline else None
    return f"{before} → {after}" if before and after else after


def _share(version: VersionResult, score: str) -> str | None:
    return f"{getattr(version.labels, score):.1%}" if version.labels else None


def _tokens(version: VersionResult, kind: str) -> str | None:
    tokens = getattr(version.per_run, kind) if version.per_run else None
    return None if tokens is None else f"{tokens:,.0f}"


def _cost(version: VersionResult) -> str | None:
    if not version.per_run or version.per_run.cost_usd is None:
        return None
    return money(1_000 * version.per_run.cost_usd)


def _seconds(version: VersionResult) -> str | None:
    if not version.per_run:
        return None
    digits = 1 if version.per_run.seconds >= 1 else 2
    return f"{version.per_run.seconds:.{digits}f} s{' (cached)' if version.per_run.cached else ''}"


def rises_text(result: Result) -> str:
    """The clear rises in cost and time, as in "a run costs 3.2 times as much". Empty where there are none."""
    found = []
    if cost := _largest_rise(result, "cost"):
        found.append(f"costs {cost - 1:.0%} more" if cost < 2 else f"costs {cost:.1f} times as much")
    if time := _largest_rise(result, "latency"):
        found.append(f"takes {time - 1:.0%} longer" if time < 2 else f"takes {time:.1f} times as long")
    return f"a run {' and '.join(found)}" if found else ""


def _largest_rise(result: Result, measure: Measure) -> float | None:
    ratios = []
    for suite in result.suites:
        seconds = suite.candidate.per_run.seconds if suite.candidate.per_run else 0
        for rise in suite.rises:
            if rise.measure != measure or not rise.is_clear or rise.ratio < HEADLINE_RATIO:
                continue
            if measure == "cost" or seconds - seconds / rise.ratio >= HEADLINE_SECONDS:
                ratios.append(rise.ratio)
    return max(ratios, default=None)


def mix_ups(suite: SuiteResult) -> list[tuple[str, str, int, int]]:
    """The mix-ups that grew most: the expected label, the one given, and the counts before and now."""
    before, after = suite.baseline and suite.baseline.labels, suite.candidate.labels
    if not before or not after:
        return []
    names = [score.name for score in after.classes]
    grown = [
        (expected, given, before.confusion[row][column], after.confusion[row][column])
        for row, expected in enumerate(names)
        for column, given in enumerate([*names, OTHER])
        if row != column and after.confusion[row][column] > before.confusion[row][column]
    ]
    return sorted(grown, key=lambda each: each[2] - each[3])[:MAX_MIX_UPS]


def changed_checks(suite: SuiteResult) -> list[PoolResult]:
    """The checks with any failure, worst first. One of a few cases says nothing that those cases do not."""
    pools = [*suite.checks, *suite.check_kinds]
    failing = [each for each in pools if each.baseline_failed or each.candidate_failed]
    return pools_worst_first([each for each in failing if each.worse or _is_large_enough(each)])


def _is_large_enough(pool: PoolResult) -> bool:
    return pool.cases >= FEWEST_CASES


def pools_worst_first(pools: list[PoolResult]) -> list[PoolResult]:
    return sorted(pools, key=lambda each: (not each.worse, each.change <= 0, each.p_value, -each.cases))


def pool_result(pool: PoolResult) -> str:
    if pool.worse:
        return "worse"
    if not pool.change:
        return "same"
    if pool.change < 0 and pool.p_adjusted <= 0.05:
        return "better"
    return "no clear difference" if _is_large_enough(pool) else "too few cases to tell"


def precision(suite: SuiteResult, name: str) -> str:
    def of(version: VersionResult | None) -> list[str]:
        classes = version.labels.classes if version and version.labels else []
        return [f"{each.precision:.0%}" for each in classes if each.name.casefold() == name.casefold()][:1]

    return " → ".join([*of(suite.baseline), *of(suite.candidate)])


def blind_spot(suite: SuiteResult) -> str:
    """Says why a green result proves little. Empty where the suite is large enough."""
    if not suite.baseline or not suite.checks:
        return "There was no baseline to compare with."
    # A record has no measures of its runs.
    if suite.baseline.id == suite.candidate.id and suite.baseline.per_run:
        return "The prompt and the model did not change, so this only shows how they do today."
    if suite.has_only_scores:
        return ""
    fall = suite.overall.detectable if suite.overall else None
    is_small = fall is None or fall > LARGE_FALL
    if is_small and suite.rule.decide_by == "checks":
        return "This suite is so small that it could have missed even a large fall."
    if is_small or suite.rule.decide_by == "cases":
        seen = "clearly falls" if suite.rule.follow_up else "stops meeting the pass rule"
        return f"This suite sees only a case that {seen}, not a check that slips in a few answers."
    return ""


def smallest_fall_text(suite: SuiteResult) -> str:
    if not suite.overall or suite.overall.detectable is None or suite.rule.decide_by == "cases":
        return ""
    if suite.has_only_scores:
        return ""
    points = plural(math.ceil(round(suite.overall.detectable * 100, 6)), "point")
    return f"This run could have missed a fall of under {points} in the share of answers that pass."


def version_name(version: VersionResult) -> str:
    return f"{version.version} ({version.id})" if version.version else version.id


def model_text(version: VersionResult) -> str:
    served = [name for name in version.served_models if not version.model.endswith(f"/{name}")]
    parts = [
        version.model,
        show(version.params) if version.params else "",
        f"served as {', '.join(served)}" if served else "",
    ]
    return " ".join(filter(None, parts))


def calibration_text(calibration: Calibration) -> str:
    if calibration.agreement is None:
        return "not calibrated for this judge"
    kappa = "" if calibration.kappa is None else f", kappa {calibration.kappa:.2f}"
    return f"calibrated on {calibration.answers:,} answers: {calibration.agreement:.1%} agreement{kappa}"


def rule_text(suite: SuiteResult) -> str:
    rule = suite.rule
    follow_up = f"up to {rule.follow_up} fresh runs" if rule.follow_up else "no fresh runs"
    decided = "" if rule.decide_by == "both" else f", decided by {rule.decide_by} alone"
    return f"{rule.required} of {rule.runs} runs to pass, all for a critical case, {follow_up}{decided}"
