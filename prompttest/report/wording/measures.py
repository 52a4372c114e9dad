"""Quality, cost and speed, before and after."""

from collections.abc import Callable
from functools import partial

from prompttest.core.text import plural
from prompttest.gate.result import OTHER, Result, SuiteResult, VersionResult
from prompttest.models.cost import Spend, Usage
from prompttest.stats.rises import Measure

# A clear rise reaches the headline from this ratio on. Times must also differ by enough to be felt.
HEADLINE_RATIO = 1.2
HEADLINE_SECONDS = 0.1
MAX_MIX_UPS = 3


def passing(suite: SuiteResult) -> str:
    if undecided := _undecided(suite):
        return f"{undecided:,} of {plural(len(suite.cases), 'case')} could not be decided"
    now = f"{_passing_now(suite):,} of {plural(len(suite.cases), 'case')} pass"
    return f"{now}; {suite.baseline.passing:,} did before" if suite.baseline else now


def _undecided(suite: SuiteResult) -> int:
    return sum(case.outcome == "undecided" for case in suite.cases)


def _passing_now(suite: SuiteResult) -> int:
    """A case whose first runs passed does not count once fresh runs have shown it to regress."""
    confirmed = [case for case in suite.cases if case.outcome == "regressed" and not case.critical]
    return suite.candidate.passing - sum(suite.rule.passes(case.candidate.tally) for case in confirmed)


def measures(suite: SuiteResult, with_cases: bool = True) -> list[tuple[str, str]]:
    """One row of names and values, each as before → after. What is unknown is left out."""
    before = f"{suite.baseline.passing:,} → " if suite.baseline else ""
    # A case with missing runs neither passes nor fails, so a count would mislead.
    cases = f"{before}{_passing_now(suite):,}" if with_cases and not _undecided(suite) else ""
    row = [
        (f"Cases that pass, of {len(suite.cases):,}", cases),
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


def money(dollars: float | None) -> str:
    if dollars is None:
        return "cost unknown"
    if dollars >= 0.1 or not dollars:
        return f"${dollars:,.2f}"
    return f"${dollars:.3f}" if dollars >= 0.01 else f"${max(dollars, 0.0001):.4f}"


def usage_text(usage: Usage) -> str:
    def part(name: str, spend: Spend) -> str:
        cached = f" and {spend.cached:,} from the cache" if spend.cached else ""
        tokens = f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out"
        return f"{name}: {plural(spend.calls, 'call')}{cached}, {tokens}, {money(spend.cost_usd)}."

    return " ".join(
        [part("Model", usage.model), *([part("Judge", usage.judge)] if usage.judge != Spend() else [])]
    )
