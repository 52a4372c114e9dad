"""How checks and groups did across cases, and what a suite cannot see."""

import math

from prompttest.core.text import plural
from prompttest.gate.result import PoolResult, SuiteResult, VersionResult

POOL_COLUMNS = ["Passed before", "Pass now", "Result"]
# A paired test needs this many to show anything.
FEWEST_CASES = 6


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


def pool_row(pool: PoolResult) -> list[str]:
    """The cells under POOL_COLUMNS."""
    return [
        f"{pool.baseline.passed:,}/{pool.baseline.runs:,}",
        f"{pool.candidate.passed:,}/{pool.answers:,}",
        pool_result(pool),
    ]


def group_table(suite: SuiteResult) -> tuple[list[str], list[list[str]]]:
    """The header and a row for each group, worst first. Classes of a classifier get their precision too."""
    groups = pools_worst_first(suite.groups)
    rows = [[group.name, *pool_row(group)] for group in groups]
    precisions = [_precision(suite, group.name) for group in groups]
    if not any(precisions):
        return ["Group", *POOL_COLUMNS], rows
    return ["Class", *POOL_COLUMNS, "Precision"], [
        [*row, each] for row, each in zip(rows, precisions, strict=True)
    ]


def _precision(suite: SuiteResult, name: str) -> str:
    def of(version: VersionResult | None) -> list[str]:
        classes = version.labels.classes if version and version.labels else []
        return [f"{each.precision:.0%}" for each in classes if each.name.casefold() == name.casefold()][:1]

    return " → ".join([*of(suite.baseline), *of(suite.candidate)])


def blind_spot(suite: SuiteResult) -> str:
    """What a green result cannot rule out."""
    if not suite.baseline or not suite.checks:
        return "There was no baseline to compare with."
    # A record has no measures of its runs.
    if suite.baseline.id == suite.candidate.id and suite.baseline.per_run:
        return "The prompt and the model did not change, so this only shows how they do today."
    fall = suite.overall.detectable if suite.overall else None
    if fall is None and suite.rule.decide_by == "checks":
        return "This suite is so small that it could have missed even a large fall."
    if fall is None or suite.rule.decide_by == "cases":
        seen = "clearly falls" if suite.rule.follow_up else "stops meeting the pass rule"
        return f"This suite sees only a case that {seen}, not a check that slips in a few answers."
    points = plural(math.ceil(round(fall * 100, 6)), "point")
    return f"This run could have missed a fall of under {points} in the share of answers that pass."
